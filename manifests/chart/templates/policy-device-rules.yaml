{{- /* An attribute's value is text or a map, and a definition's own CEL rules cannot see a field that has no single type. */ -}}
{{- if and (include "hwlabel.hasPolicy" .) (include "hwlabel.deviceRules" .) -}}
{{- $name := printf "%s-devicerules" (include "hwlabel.name" .) -}}
{{- $metadata := include "hwlabel.metadata" (dict "root" . "component" "agent" "name" $name "namespace" "") -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ $metadata }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ $metadata }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [devices.hwlabel]
        apiVersions: [v1alpha1]
        resources: [devicerules]
        operations: [CREATE, UPDATE]
  # An object from before the policy can still be labelled, or lose a finalizer.
  matchConditions:
    - name: spec-changes
      expression: oldObject == null || dyn(object).spec != dyn(oldObject).spec
  variables:
    - name: matches
      expression: dyn(object).spec.?match.orValue([])
    - name: maps
      expression: >-
        variables.matches.map(match, match.?attributes.orValue({})) +
        variables.matches.map(match, match.?not.?attributes.orValue({}))
  validations:
    - expression: >-
        variables.maps.all(tests, tests.all(key, key.matches({{ include "hwlabel.attributePatterns" . }}[0])))
      message: an attribute is a file below the device's folder, such as status or device/vendor
    - expression: >-
        variables.maps.all(tests, tests.all(key, type(tests[key]) == map ||
        type(tests[key]) == string && !tests[key].matches(r'(?s)^\s*[“”„‘’].*[“”‘’]\s*$')))
      message: an attribute takes text in straight quotes, such as "0200", or a map with atLeast or atMost
    - expression: >-
        variables.maps.all(tests, tests.all(key, type(tests[key]) != map || size(tests[key]) < 2 ||
        quantity(string(tests[key].atLeast)).compareTo(quantity(string(tests[key].atMost))) <= 0))
      message: an attribute's atLeast is above its atMost
{{- end }}
