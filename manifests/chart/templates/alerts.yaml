{{- if .Values.alerts.enabled -}}
{{- if not .Values.podMonitor.enabled }}{{ fail "alerts.enabled: the alerts read the PodMonitor's series; set podMonitor.enabled=true too" }}{{ end -}}
{{- $name := include "hwlabel.name" . -}}
{{- /* The operator names a PodMonitor's job namespace/name. */ -}}
{{- $job := printf `job="%s/%s"` .Release.Namespace $name -}}
{{- $node := "{{ $labels.node }}" -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "hwlabel.labels" (list . "agent") | fromYaml) (.Values.alerts.labels | default dict) | toYaml | nindent 4 }}
spec:
  groups:
    - name: hwlabel
      rules:
        - alert: HwlabelDown
          expr: up{ {{- $job -}} } == 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: The agent on {{ $node }} does not answer, so its labels may be out of date.
        - alert: HwlabelStale
          expr: time() - hwlabel_last_success_timestamp_seconds{ {{- $job -}} } > 900
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The agent on {{ $node }} is not publishing complete scans. Its log says why.
        - alert: HwlabelConfigInvalid
          expr: hwlabel_config_valid{ {{- $job -}} } == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The agent on {{ $node }} refused its new config and still runs on the last good one.
        - alert: HwlabelLabelsDenied
          expr: hwlabel_denied_labels{ {{- $job -}} } > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: The API server denies some labels of the agent on {{ $node }}. Its log names them.
        - alert: HwlabelPollingOnly
          expr: hwlabel_hotplug_active{ {{- $job -}} } == 0
          for: 30m
          labels: {severity: info}
          annotations:
            summary: The agent on {{ $node }} hears no kernel events, so it notices devices only when it polls.
{{- end }}
