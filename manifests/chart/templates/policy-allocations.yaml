{{- if and (include "hwlabel.hasPolicy" .) (.Values.plugin).enabled -}}
{{ include "hwlabel.policyHead" (dict "root" . "component" "plugin" "name" "allocations" "resource" "nodes" "operations" "UPDATE") }}
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    - name: oldAnnotations
      expression: oldObject.metadata.?annotations.orValue({})
  validations:
    {{- include "hwlabel.ownNodeValidations" . | nindent 4 }}
    - expression: object.metadata.?labels.orValue({}) == oldObject.metadata.?labels.orValue({})
      message: the hwlabel plugin may change no label
      reason: Forbidden
    - expression: >-
        [variables.annotations, variables.oldAnnotations].all(side, side.all(key,
        key == 'hwlabel/allocations' || variables.annotations[?key] == variables.oldAnnotations[?key]))
      message: the hwlabel plugin may change no annotation but hwlabel/allocations
      reason: Forbidden
{{- end }}
