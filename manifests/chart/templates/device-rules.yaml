{{- if include "hwlabel.deviceRules" . -}}
{{- $agent := dict "root" . "component" "agent" -}}
{{- $definition := .Files.Get "files/devicerules.yaml" | fromYaml -}}
{{- $_ := set $definition.metadata "labels" (include "hwlabel.labels" $agent | fromYaml) -}}
{{ toYaml $definition }}

{{- $read := dict "devicerules.devices.hwlabel" "list, watch" }}
{{- $name := include "hwlabel.name" . }}
{{- include "hwlabel.grant" (list (dict "root" . "component" "agent" "name" (print $name "-rules")) "" $read) }}
{{- if include "hwlabel.pluginReadsRules" . }}
{{- include "hwlabel.grant" (list (dict "root" . "component" "plugin" "name" (print $name "-plugin-rules")) "" $read) }}
{{- end }}

{{- if include "hwlabel.notOff" (.Values.rbac).create }}
---
# Bind it to those who may write DeviceRules. It is not aggregated into admin or edit.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "hwlabel.metadata" (dict "root" . "component" "agent" "name" (print $name "-rule-editor") "namespace" "") }}
rules:
  - apiGroups: [devices.hwlabel]
    resources: [devicerules]
    verbs: [get, list, watch, create, update, patch, delete]
{{- end }}
{{- end }}
