{{- if .Values.alerts.enabled -}}
{{- if not .Values.podMonitor.enabled }}{{ fail "alerts.enabled: the alerts read the PodMonitor's series; set podMonitor.enabled=true too" }}{{ end -}}
{{- $name := include "hwlabel.name" . -}}
{{- /* The operator names a PodMonitor's job namespace/name. */ -}}
{{- $job := printf `job="%s/%s"` .Release.Namespace $name -}}
{{- $pluginJob := printf `job="%s/%s-plugin"` .Release.Namespace $name -}}
{{- $node := "{{ $labels.node }}" -}}
{{- $device := "{{ $labels.name }}" -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "hwlabel.metadata" (dict "root" . "component" "agent" "labels" .Values.alerts.labels) }}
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
        - alert: HwlabelDeviceMissing
          expr: hwlabel_missing_devices{ {{- $job -}} } > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The node {{ $node }} lacks {{ "{{ $value }}" }} of its expected {{ $device }}. `hwlabel devices --missing` says what was there.
        - alert: HwlabelDeviceFlapping
          {{- $arrivals := printf "increase(hwlabel_device_arrivals_total{%s}[15m])" $job }}
          # A hub that is plugged in once brings many devices of one name, each of them once.
          expr: {{ $arrivals }} > 4 unless {{ $arrivals }} < 1.5 * max_over_time(hwlabel_named_devices{ {{- $job -}} }[15m])
          labels: {severity: warning}
          annotations:
            summary: A {{ $device }} on {{ $node }} keeps dropping off its bus and coming back. Check its cable and power.
    {{- if include "hwlabel.hasPlugin" . }}
    - name: hwlabel-plugin
      rules:
        - alert: HwlabelPluginDown
          expr: up{ {{- $pluginJob -}} } == 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: The plugin on {{ $node }} does not answer, so containers that ask for its devices cannot start there.
        - alert: HwlabelPluginNotRegistered
          expr: hwlabel_plugin_registered{ {{- $pluginJob -}} } == 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: The kubelet on {{ $node }} has not taken up the offer of {{ $device }}. Check the chart's kubeletDir.
        - alert: HwlabelHeldDeviceAway
          expr: hwlabel_plugin_stranded_holders{ {{- $pluginJob -}} } > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: A pod on {{ $node }} holds a {{ $device }} that is gone or cannot be used.
        - alert: HwlabelUnguardedHolder
          expr: hwlabel_plugin_unguarded_holders{ {{- $pluginJob -}} } > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: A container on {{ $node }} could reach another device if its {{ $device }} is unplugged. `hwlabel status` names it.
    {{- end }}
{{- end }}
