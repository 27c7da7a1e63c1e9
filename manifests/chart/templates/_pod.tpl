{{/*
A workload's pod template. Takes (dict root component pod), where pod holds what is particular to the workload:
{token, hostPID, annotations, container: {args, env, securityContext, volumeMounts, ...}, volumes}. The user's values are laid over that.
*/}}
{{- define "hwlabel.podTemplate" -}}
{{- $values := .root.Values -}}
{{- $own := include "hwlabel.workload" (list .root .component) | fromJson -}}
{{- $container := .pod.container -}}
{{- range $field, $extra := dict "args" $own.extraArgs "env" $own.extraEnv "volumeMounts" $own.extraVolumeMounts -}}
  {{- $_ := set $container $field (concat (get $container $field | default list) ($extra | default list)) -}}
{{- end -}}
{{- range $field, $value := $own.securityContext -}}
  {{- $_ := set $container.securityContext $field $value -}}
  {{- if kindIs "invalid" $value }}{{ $_ := unset $container.securityContext $field }}{{ end -}}
{{- end -}}
{{- $_ := set $container "resources" $own.resources -}}
{{- $spec := pick $own "priorityClassName" "nodeSelector" "tolerations" -}}
{{- $_ := set $spec "affinity" (include "hwlabel.affinity" (list .root .component $own.affinity) | fromJson) -}}
{{- $_ := set $spec "hostPID" .pod.hostPID -}}
{{- $_ := set $spec "imagePullSecrets" $values.imagePullSecrets -}}
{{- $_ := set $spec "securityContext" $own.podSecurityContext -}}
{{- $_ := set $spec "volumes" (concat (.pod.volumes | default list) ($own.extraVolumes | default list)) -}}
metadata:
  labels:
    {{- include "hwlabel.labels" (dict "root" .root "component" .component "labels" $values.podLabels) | nindent 4 }}
  {{- with merge (dict) ($values.podAnnotations | default dict) (.pod.annotations | default dict) }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  serviceAccountName: {{ include "hwlabel.accountName" (list .root .component) | toYaml }}
  automountServiceAccountToken: {{ .pod.token }}
  enableServiceLinks: false
  {{- include "hwlabel.withoutEmpty" $spec | nindent 2 }}
  containers:
    - name: {{ .component }}
      {{- include "hwlabel.image" .root | nindent 6 }}
      terminationMessagePolicy: FallbackToLogsOnError
      {{- include "hwlabel.withoutEmpty" $container | nindent 6 }}
{{- end -}}

{{/* A map as YAML. */}}
{{- define "hwlabel.withoutEmpty" -}}
{{- $kept := dict -}}
{{- range $key, $value := . }}{{ if $value }}{{ $_ := set $kept $key $value }}{{ end }}{{ end -}}
{{- if $kept }}{{ toYaml $kept }}{{ end -}}
{{- end -}}

{{- define "hwlabel.image" -}}
{{- $image := .Values.image -}}
{{- $version := $image.digest | empty | ternary (printf ":%s" ($image.tag | default .Chart.AppVersion)) (printf "@%s" $image.digest) -}}
image: {{ print $image.repository $version | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
{{- end -}}

{{/* No user ID: the image has a numeric one, and OpenShift refuses any but the one that it assigns. */}}
{{- define "hwlabel.restricted" -}}
runAsNonRoot: true
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities:
  drop: [ALL]
seccompProfile:
  type: RuntimeDefault
{{- end -}}
