{{- define "hwlabel.pluginPod" -}}
{{- $dra := include "hwlabel.hasDra" . -}}
{{- $live := .Values.plugin.liveReplug -}}
{{- $kubelet := include "hwlabel.kubeletDir" . -}}
{{- $cdi := .Values.cdiDir | default "/var/run/cdi" | clean -}}
{{- /* The plugin tells the kubelet and the runtime of paths, so each folder has the same one in the pod. */ -}}
{{- /* With a wrong kubeletDir the plugin must still start, as it is the one that says so. */ -}}
{{- $folders := list
      (dict "name" "registry" "path" (print $kubelet "/plugins_registry/hwlabel") "type" "DirectoryOrCreate")
      (dict "name" "pod-resources" "path" (print $kubelet "/pod-resources") "type" "DirectoryOrCreate" "readOnly" true)
      (dict "name" "run" "path" "/run/hwlabel" "type" "DirectoryOrCreate") -}}
{{- if $dra }}{{ $folders = append $folders (dict "name" "cdi" "path" $cdi "type" "DirectoryOrCreate") }}{{ end -}}
token: true
hostPID: {{ not (empty $live) }}
container:
  args:
    - plugin
    - --api={{ .Values.plugin.api | default "device-plugin" }}
    - {{ print "--kubelet-dir=" $kubelet | quote }}
    # Whatever the agent reads, a device's files are found only there.
    - --usb-source=sysfs
  {{- if $dra }}
    - {{ print "--cdi-dir=" $cdi | quote }}
  {{- end }}
  {{- if $live }}
    - --live-replug
    - --cgroup-dir=/host/cgroup
  {{- end }}
  env:
    - {{ include "hwlabel.nodeNameVariable" . }}
  securityContext:
    runAsUser: 0
    runAsNonRoot: false
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities:
      drop: [ALL]
      add: [MKNOD{{ if $live }}, SYS_ADMIN, NET_ADMIN, SYS_PTRACE{{ end }}]
    seccompProfile:
      type: RuntimeDefault
    # Where SELinux is enforced, a container of the usual type cannot write to the host's folders.
    seLinuxOptions:
      type: spc_t
      level: s0
  volumeMounts:
    {{- range $folders }}
    - {{ set (pick . "name" "readOnly") "mountPath" .path | toJson }}
    {{- end }}
    {{- if $live }}
    - {name: cgroup, mountPath: /host/cgroup, readOnly: true}
    {{- end }}
volumes:
  {{- if $live }}
  - {name: cgroup, hostPath: {path: /sys/fs/cgroup, type: Directory}}
  {{- end }}
  {{- range $folders }}
  - {{ dict "name" .name "hostPath" (pick . "path" "type") | toJson }}
  {{- end }}
{{- end -}}

{{- if (.Values.plugin).enabled -}}
{{- $plugin := dict "root" . "component" "plugin" -}}
{{ include "hwlabel.serviceAccount" $plugin }}
{{- include "hwlabel.grantHostAccess" $plugin }}
{{- /* With deviceAnnotation: off it needs these too, to remove an annotation that it wrote earlier. */}}
{{- $rules := dict "nodes" "list, watch, patch" }}
{{- if include "hwlabel.hasDra" . }}
{{- $rules = dict "nodes" "get, list, watch, patch" "resourceslices.resource.k8s.io" "list, watch, create, update, delete" "resourceclaims.resource.k8s.io" "get" }}
{{- end }}
{{- include "hwlabel.grant" (list $plugin "" $rules) }}
---
{{ include "hwlabel.daemonSet" (set $plugin "pod" (include "hwlabel.pluginPod" . | fromYaml)) }}
{{- end }}
