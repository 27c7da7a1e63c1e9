{{- if and (include "hwlabel.hasPolicy" .) (include "hwlabel.hasPlugin" .) -}}
{{ include "hwlabel.policyHead" (dict "root" . "component" "plugin" "name" "allocations" "resource" "nodes, nodes/status" "operations" "UPDATE") }}
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    - name: oldAnnotations
      expression: oldObject.metadata.?annotations.orValue({})
    - name: status
      expression: object.?status.orValue({})
    - name: oldStatus
      expression: oldObject.?status.orValue({})
    - name: allocatable
      expression: variables.status.?allocatable.orValue({})
    - name: oldAllocatable
      expression: variables.oldStatus.?allocatable.orValue({})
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
    - expression: >-
        [variables.status, variables.oldStatus].all(side, side.all(key,
        key == 'allocatable' || variables.status[?key] == variables.oldStatus[?key])) &&
        [variables.allocatable, variables.oldAllocatable].all(side, side.all(key,
        variables.allocatable[?key] == variables.oldAllocatable[?key] ||
        key.startsWith('{{ trimSuffix "/" .Values.prefix }}/') && variables.allocatable[?key].orValue('') == '0'))
      message: the hwlabel plugin may change nothing in the status but to set its own allocatable resources to 0
      reason: Forbidden
{{- end }}
