{{- if (.Values.dashboard).enabled -}}
{{- if not .Values.podMonitor.enabled }}{{ fail "dashboard.enabled: the dashboard reads the PodMonitor's series; set podMonitor.enabled=true too" }}{{ end -}}
{{- $name := include "hwlabel.name" . -}}
{{- /* The operator names a PodMonitor's job namespace/name. */ -}}
{{- $job := printf "%s/%s" .Release.Namespace $name -}}
{{- $uid := printf "hwlabel-%s" (sha256sum $job | trunc 12) -}}
{{- /* Grafana's sidecar loads the ConfigMaps that have this label. */ -}}
{{- $labels := .Values.dashboard.labels | default (dict "grafana_dashboard" "1") -}}
apiVersion: v1
kind: ConfigMap
{{ include "hwlabel.metadata" (dict "root" . "component" "agent" "name" (printf "%s-dashboard" $name) "labels" $labels) }}
data:
  {{ $name }}.json: |
    {{- .Files.Get "dashboards/hwlabel.json" | replace "AGENT_JOB" $job | replace "PLUGIN_JOB" (printf "%s-plugin" $job) | replace "DASHBOARD_UID" $uid | nindent 4 }}
{{- end }}
