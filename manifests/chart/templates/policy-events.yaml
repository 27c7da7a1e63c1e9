{{- if and (include "hwlabel.hasPolicy" .) .Values.events -}}
{{ include "hwlabel.policyHead" (list . "events" "CREATE") }}
  validations:
    # dyn: the type checker also tries events.k8s.io, which calls this field `regarding`.
    - expression: >-
        variables.ownNode != '' &&
        dyn(object).involvedObject.?kind.orValue('') == 'Node' &&
        dyn(object).involvedObject.?name.orValue('') == variables.ownNode
      message: hwlabel may record Events only about the Node that its pod runs on
      reason: Forbidden
    - expression: object.?reason.orValue('') in ['DeviceAdded', 'DeviceRemoved']
      message: hwlabel may record only DeviceAdded and DeviceRemoved
      reason: Forbidden
{{- end }}
