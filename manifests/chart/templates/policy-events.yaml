{{- if and (include "hwlabel.hasPolicy" .) .Values.events -}}
{{ include "hwlabel.policyHead" (list . "events" "CREATE") }}
  validations:
    - expression: >-
        variables.ownNode != '' &&
        object.involvedObject.?kind.orValue('') == 'Node' &&
        object.involvedObject.?name.orValue('') == variables.ownNode
      message: hwlabel may record Events only about the Node that its pod runs on
      reason: Forbidden
    - expression: object.?reason.orValue('') in ['DeviceAdded', 'DeviceRemoved']
      message: hwlabel may record only DeviceAdded and DeviceRemoved
      reason: Forbidden
{{- end }}
