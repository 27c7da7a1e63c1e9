{{/* Non-empty if the policies are installed. `helm template` knows a version, but no kinds. */}}
{{- define "hwlabel.hasPolicy" -}}
{{- $served := .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy" -}}
{{- if and .Values.admissionPolicy.enabled (or $served (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version)) }}true{{ end -}}
{{- end -}}

{{/* Takes (list $ resource operation). A binding, and its policy up to the variable `ownNode`. */}}
{{- define "hwlabel.policyHead" -}}
{{- $root := first . -}}
{{- $agent := include "hwlabel.name" $root -}}
{{- $name := printf "%s-%s" $agent (index . 1) -}}
{{- $labels := include "hwlabel.labels" (list $root "agent") -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [{{ index . 1 }}]
        operations: [{{ last . }}]
  matchConditions:
    - name: from-the-agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ $root.Release.Namespace }}:{{ $agent }}'
  variables:
    # Empty for a token that is not bound to a pod on a node.
    - name: ownNode
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
{{- end -}}
