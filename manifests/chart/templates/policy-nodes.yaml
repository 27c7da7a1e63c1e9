{{- $allowed := include "hwlabel.allowedLabels" . | fromJson -}}
{{- if include "hwlabel.hasPolicy" . -}}
{{ include "hwlabel.policyHead" (dict "root" . "component" "agent" "resource" "nodes" "operations" "UPDATE") }}
    # The labels that the config can give: keys that start with one of these, and then whole keys.
    - name: allowedStarts
      expression: >-
        {{ toJson $allowed.starts }}
    - name: allowedKeys
      expression: >-
        {{ toJson $allowed.keys }}
    - name: labels
      expression: object.metadata.?labels.orValue({})
    - name: oldLabels
      expression: oldObject.metadata.?labels.orValue({})
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    - name: oldAnnotations
      expression: oldObject.metadata.?annotations.orValue({})
    # hwlabel/owned lets the agent remove keys of an earlier config, so it may list a new key only if it may write it.
    # CEL cannot parse JSON: the agent is held to one spelling with no escapes, and damaged text lists nothing.
    - name: owned
      expression: variables.annotations[?'hwlabel/owned'].orValue('')
    - name: oldOwned
      expression: variables.oldAnnotations[?'hwlabel/owned'].orValue('')
    - name: oldListed
      expression: >-
        variables.oldOwned.matches(r'^\s*\{[\w\s":,]*"labels"\s*:\s*\[(\s*"[\w./-]+"\s*,?)*\s*\][\w\s":,]*\}\s*$')
        ? variables.oldOwned.split('[')[1].split(']')[0].findAll(r'[\w./-]+') : []
    - name: newlyListed
      expression: >-
        variables.owned == variables.oldOwned ? [] :
        variables.owned.find(r'\[[^\]]*').findAll(r'[\w./-]+').filter(key, !(key in variables.oldListed))
    - name: written
      expression: variables.labels.filter(key, variables.labels[?key] != variables.oldLabels[?key])
    # A kubelet can edit its Node's annotations, so a listing never unlocks the labels that are kept from kubelets.
    - name: removedUnlisted
      expression: >-
        variables.oldLabels.filter(key, !(key in variables.labels) &&
        (!(key in variables.oldListed) || key.contains('node-restriction.kubernetes.io/')))
    - name: onlyListed
      expression: variables.newlyListed.filter(key, variables.labels[?key] == variables.oldLabels[?key])
    - name: foreign
      expression: >-
        (variables.written + variables.removedUnlisted + variables.onlyListed).filter(key,
        !(key in variables.allowedKeys) &&
        {{- if $allowed.nfdSubdomains }}
        !('.' + key).contains('.feature.node.kubernetes.io/') &&
        {{- end }}
        !variables.allowedStarts.exists(start, key.startsWith(start)))
    # The agent reads from a denial which keys to set aside. The API server drops a message of more than 5 KiB.
    - name: allNamed
      expression: variables.foreign.join(', ')
    - name: named
      expression: >-
        size(variables.allNamed) <= 4800 ? variables.allNamed :
        variables.allNamed.substring(0, variables.allNamed.lastIndexOf(', ', 4800)) + ' and more'
  validations:
    {{- include "hwlabel.ownNodeValidations" . | nindent 4 }}
    - expression: >-
        [variables.annotations, variables.oldAnnotations].all(side, side.all(key,
        key in ['hwlabel/owned', 'hwlabel/devices', 'hwlabel/health'] ||
        variables.annotations[?key] == variables.oldAnnotations[?key]))
      message: hwlabel may change no annotation but hwlabel/owned, hwlabel/devices and hwlabel/health
      reason: Forbidden
    - expression: >-
        variables.owned in ['', variables.oldOwned] ||
        variables.owned.matches(r'^\{"version":1,"labels":\[("[\w./-]+"(,"[\w./-]+")*)?\]\}$')
      message: hwlabel/owned must be compact JSON with a version and a list of label keys
      reason: Forbidden
    - expression: size(variables.foreign) == 0
      messageExpression: >-
        'hwlabel may not set, remove or own the label' + (size(variables.foreign) == 1 ? ' ' : 's ') + variables.named +
        '; see admissionPolicy.extraPrefixes in the chart'
      reason: Forbidden
{{- end }}
