{{- define "hwlabel.name" -}}
{{- $release := contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) -}}
{{- .Values.fullnameOverride | default $release | trunc 56 | trimSuffix "-" -}}
{{- end -}}

{{/* Takes (list $ component). These are selectors too, so they hold nothing that an upgrade changes. */}}
{{- define "hwlabel.labels" -}}
app.kubernetes.io/name: hwlabel
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{/* Takes (list $ component). */}}
{{- define "hwlabel.podMetadata" -}}
{{- $values := (first .).Values -}}
labels:
  {{- merge (include "hwlabel.labels" . | fromYaml) ($values.podLabels | default dict) | toYaml | nindent 2 }}
{{- with $values.podAnnotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{/* Takes (list $ values), where values holds the workload's own scheduling keys. */}}
{{- define "hwlabel.podSettings" -}}
enableServiceLinks: false
{{- $settings := pick (last .) "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- range $key, $value := set $settings "imagePullSecrets" (first .).Values.imagePullSecrets }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "hwlabel.image" -}}
{{- $image := .Values.image -}}
{{- $version := $image.digest | empty | ternary (printf ":%s" ($image.tag | default .Chart.AppVersion)) (printf "@%s" $image.digest) -}}
image: {{ print $image.repository $version | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
{{- end -}}

{{- define "hwlabel.restricted" -}}
runAsNonRoot: true
runAsUser: 65532
runAsGroup: 65532
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities:
  drop: [ALL]
seccompProfile:
  type: RuntimeDefault
{{- end -}}
