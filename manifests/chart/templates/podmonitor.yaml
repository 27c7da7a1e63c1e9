{{- if .Values.podMonitor.enabled -}}
{{- $labels := include "hwlabel.labels" (list . "agent") -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "hwlabel.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (fromYaml $labels) (.Values.podMonitor.labels | default dict) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- $labels | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.podMonitor.interval }}
      relabelings:
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: node
{{- end }}
