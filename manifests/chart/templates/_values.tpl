{{/*
`helm upgrade --reuse-values` puts the installed chart's values.yaml in place of this one's.
So any value may be absent, and one whose default is not empty has that default here too.
*/}}

{{/* Takes (list $ component), and gives that workload's own values as JSON. */}}
{{- define "hwlabel.workload" -}}
{{- $values := (first .).Values -}}
{{- $shared := pick $values "resources" "priorityClassName" "nodeSelector" "tolerations" "affinity" "maxUnavailable" -}}
{{- $layers := dict
      "agent" (list $shared (pick $values "securityContext" "podSecurityContext" "extraArgs" "extraEnv" "extraVolumes" "extraVolumeMounts" "serviceAccount"))
      "plugin" (list $shared $values.plugin)
      "follow" (list $values.follow) -}}
{{- $workload := dict "serviceAccount" dict -}}
{{- range get $layers (last .) -}}
  {{- range $key, $value := . }}{{ if not (kindIs "invalid" $value) }}{{ $_ := set $workload $key $value }}{{ end }}{{ end -}}
{{- end -}}
{{- toJson $workload -}}
{{- end -}}

{{/* Non-empty if the plugin runs. Unless plugin.enabled says, it does when there is something to offer. */}}
{{- define "hwlabel.hasPlugin" -}}
{{- $enabled := (.Values.plugin).enabled -}}
{{- if not (kindIs "bool" $enabled) }}{{ $enabled = or .Values.offer (eq (include "hwlabel.deviceRules" .) "offers") }}{{ end -}}
{{- if $enabled }}true{{ end -}}
{{- end -}}

{{/* The components that are turned on, with spaces between. */}}
{{- define "hwlabel.components" -}}
agent{{ if include "hwlabel.hasPlugin" . }} plugin{{ end }}{{ if .Values.follow.enabled }} follow{{ end }}
{{- end -}}

{{/* Takes a switch that is on by default. Non-empty unless it is false. */}}
{{- define "hwlabel.notOff" -}}
{{- if ne (toString .) "false" }}true{{ end -}}
{{- end -}}

{{/* Non-empty if the plugin runs, and serves Dynamic Resource Allocation. */}}
{{- define "hwlabel.hasDra" -}}
{{- if and (include "hwlabel.hasPlugin" .) (eq (toString (.Values.plugin).api) "dra") }}true{{ end -}}
{{- end -}}

{{/* "names" or "offers", and empty for off, which Helm reads as false if it is not quoted. */}}
{{- define "hwlabel.deviceRules" -}}
{{- if has .Values.deviceRules (list "names" "offers") }}{{ .Values.deviceRules }}{{ end -}}
{{- end -}}

{{/* Non-empty if the plugin runs and takes offers from DeviceRules. With names alone it has no use for them. */}}
{{- define "hwlabel.pluginReadsRules" -}}
{{- if and (include "hwlabel.hasPlugin" .) (eq (include "hwlabel.deviceRules" .) "offers") }}true{{ end -}}
{{- end -}}

{{/* Takes `offer` or `expect`: a name, a map with one, or a list of those. Gives the names as a JSON list. */}}
{{- define "hwlabel.namesIn" -}}
{{- $names := list -}}
{{- range kindIs "slice" . | ternary . (list .) | compact -}}
  {{- $name := . }}{{ if kindIs "map" . }}{{ $name = .name }}{{ end -}}
  {{- $names = append $names (toString $name) -}}
{{- end -}}
{{- toJson $names -}}
{{- end -}}

{{/* k0s says so in its version, as in v1.34.1+k0s. */}}
{{- define "hwlabel.kubeletDir" -}}
{{- $usual := contains "+k0s" .Capabilities.KubeVersion.Version | ternary "/var/lib/k0s/kubelet" "/var/lib/kubelet" -}}
{{- .Values.kubeletDir | default $usual | clean -}}
{{- end -}}
