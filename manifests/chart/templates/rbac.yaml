{{- $agent := dict "root" . "name" (include "hwlabel.name" .) "component" "agent" -}}
{{ include "hwlabel.serviceAccount" $agent }}
---
{{ include "hwlabel.grant" (merge (dict "rules" (dict "nodes" "list, watch, patch")) $agent) }}
{{- if .Values.events }}
---
{{/* Kubernetes keeps the Events of a Node in the default namespace. */ -}}
{{ include "hwlabel.grant" (merge (dict "namespace" "default" "rules" (dict "events" "create")) $agent) }}
{{- end }}
