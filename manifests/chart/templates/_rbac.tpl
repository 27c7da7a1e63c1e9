{{/* A role and its binding to the ServiceAccount of the same name. Takes (dict root name component rules [namespace]). */}}
{{- define "hwlabel.grant" -}}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" -}}
{{- $metadata := pick . "name" "namespace" -}}
{{- $_ := set $metadata "labels" (include "hwlabel.labels" (list .root .component) | fromYaml) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- range $resource, $verbs := .rules }}
  - apiGroups: [""]
    resources: [{{ $resource }}]
    verbs: [{{ $verbs }}]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ .name }}
subjects:
  - kind: ServiceAccount
    name: {{ .name }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end -}}

{{/* Takes (dict root name component). */}}
{{- define "hwlabel.serviceAccount" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .name }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels:
    {{- include "hwlabel.labels" (list .root .component) | nindent 4 }}
{{- end -}}
