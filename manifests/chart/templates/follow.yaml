{{- define "hwlabel.followPod" -}}
token: true
container:
  args:
    - follow
    - --prefix={{ .Values.prefix }}
    {{- if .Values.follow.dryRun }}
    - --dry-run
    {{- end }}
  securityContext:
    {{- include "hwlabel.restricted" . | nindent 4 }}
{{- end -}}

{{- if .Values.follow.enabled -}}
{{- $follow := dict "root" . "component" "follow" -}}
{{- $rules := dict "pods/eviction" "create" "events" "create" -}}
{{- /* What decides whether a pod could run on another node, and whether it would be replaced. */ -}}
{{- range list "nodes" "pods" "namespaces" "persistentvolumes" "persistentvolumeclaims" "csinodes.storage.k8s.io" "jobs.batch"
      "statefulsets.apps" "devicetaintrules.resource.k8s.io"
      "deviceclasses.resource.k8s.io" "resourceclaims.resource.k8s.io" "resourceclaimtemplates.resource.k8s.io" "resourceslices.resource.k8s.io" -}}
  {{- $_ := set $rules . "list, watch" -}}
{{- end -}}
{{ include "hwlabel.serviceAccount" $follow }}
{{- include "hwlabel.grant" (list $follow "" $rules) }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "hwlabel.metadata" $follow }}
spec:
  # There is no leader election, and a second replica would double the rate of evictions.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      {{- include "hwlabel.selector" (list . "follow") | nindent 6 }}
  template:
    {{- include "hwlabel.podTemplate" (set $follow "pod" (include "hwlabel.followPod" . | fromYaml)) | nindent 4 }}
{{- end }}
