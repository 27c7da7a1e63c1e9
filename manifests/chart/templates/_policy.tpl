{{/* Non-empty if the policies are installed. `helm template` knows a version, but no kinds. */}}
{{- define "hwlabel.hasPolicy" -}}
{{- $served := .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy" -}}
{{- if and .Values.admissionPolicy.enabled (or $served (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version)) }}true{{ end -}}
{{- end -}}

{{/* Takes (dict root component [name] [group] resource operations). A binding, and its policy up to the variable `ownNode`. */}}
{{- define "hwlabel.policyHead" -}}
{{- $name := printf "%s-%s" (include "hwlabel.name" .root) (.name | default .resource) -}}
{{- $metadata := include "hwlabel.metadata" (dict "root" .root "component" .component "name" $name "namespace" "") -}}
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
      - apiGroups: [{{ .group | default "" | quote }}]
        apiVersions: [v1]
        resources: [{{ .resource }}]
        operations: [{{ .operations }}]
  matchConditions:
    - name: from-the-{{ .component }}
      expression: request.userInfo.username == 'system:serviceaccount:{{ .root.Release.Namespace }}:{{ include "hwlabel.accountName" (list .root .component) }}'
  variables:
    # Empty for a token that is not bound to a pod on a node.
    - name: ownNode
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
{{- end -}}

{{/* What holds for everyone who patches a Node. */}}
{{- define "hwlabel.ownNodeValidations" -}}
- expression: variables.ownNode == object.metadata.name
  message: hwlabel may change only the Node that its pod runs on
  reason: Forbidden
- expression: >-
    object.?spec == oldObject.?spec &&
    object.metadata.?finalizers == oldObject.metadata.?finalizers &&
    object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
    object.metadata.?generateName == oldObject.metadata.?generateName
  message: hwlabel may change only labels and annotations
  reason: Forbidden
{{- end -}}
