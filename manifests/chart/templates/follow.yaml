{{- if .Values.follow.enabled -}}
{{- $name := printf "%s-follow" (include "hwlabel.name" .) -}}
{{- $labels := include "hwlabel.labels" (list . "follow") -}}
{{- $follow := dict "root" . "name" $name "component" "follow" -}}
{{- $rules := dict "nodes" "list, watch" "pods" "list, watch" "pods/eviction" "create" "events" "create" -}}
{{ include "hwlabel.serviceAccount" $follow }}
---
{{ include "hwlabel.grant" (set $follow "rules" $rules) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  # There is no leader election, and a second replica would double the rate of evictions.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      {{- $labels | nindent 6 }}
  template:
    metadata:
      {{- include "hwlabel.podMetadata" (list . "follow") | nindent 6 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "hwlabel.podSettings" (list . .Values.follow) | nindent 6 }}
      containers:
        - name: follow
          {{- include "hwlabel.image" . | nindent 10 }}
          args:
            - follow
            - --prefix={{ .Values.prefix }}
            {{- if .Values.follow.dryRun }}
            - --dry-run
            {{- end }}
            {{- range .Values.follow.extraArgs }}
            - {{ quote . }}
            {{- end }}
          resources:
            {{- toYaml .Values.follow.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            {{- include "hwlabel.restricted" . | nindent 12 }}
{{- end }}
