{{- define "hwlabel.pluginPod" -}}
{{- $dra := include "hwlabel.hasDra" . -}}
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
# The guard finds each holder by its cgroup, and reaches its files through /proc.
hostPID: true
{{- $hasAppArmorField := semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- if not $hasAppArmorField }}
annotations:
  container.apparmor.security.beta.kubernetes.io/plugin: unconfined
{{- end }}
container:
  args:
    - plugin
    - --api={{ (.Values.plugin).api | default "device-plugin" }}
    - {{ print "--kubelet-dir=" $kubelet | quote }}
  {{- if $dra }}
    - {{ print "--cdi-dir=" $cdi | quote }}
  {{- end }}
    - --cgroup-dir=/host/cgroup
    - --bpf-dir=/host/bpf
  env:
    - {{ include "hwlabel.nodeNameVariable" . }}
  securityContext:
    runAsUser: 0
    runAsNonRoot: false
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities:
      drop: [ALL]
      # docs/guides/security.md says what each is for.
      add: [MKNOD, SYS_ADMIN, NET_ADMIN, SYS_PTRACE, SYS_CHROOT, DAC_OVERRIDE, KILL]
  {{- if $hasAppArmorField }}
    # The default profile keeps the guard out of a holder that has another one.
    appArmorProfile:
      type: Unconfined
  {{- end }}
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
    - {name: cgroup, mountPath: /host/cgroup, readOnly: true}
    - {name: bpf, mountPath: /host/bpf}
volumes:
  - {name: cgroup, hostPath: {path: /sys/fs/cgroup, type: Directory}}
  - {name: bpf, hostPath: {path: /sys/fs/bpf, type: Directory}}
  {{- range $folders }}
  - {{ dict "name" .name "hostPath" (pick . "path" "type") | toJson }}
  {{- end }}
{{- end -}}

{{- if include "hwlabel.hasPlugin" . -}}
{{- $plugin := dict "root" . "component" "plugin" -}}
{{ include "hwlabel.serviceAccount" $plugin }}
{{- include "hwlabel.grantHostAccess" $plugin }}
{{- /* With deviceAnnotation: off it needs these too, to remove an annotation that it wrote earlier. */}}
{{- /* As it stops, it sets its resources to 0 in the Node's status, so that the scheduler sends no pod that would fail. */}}
{{- $rules := dict "nodes" "list, watch, patch" "nodes/status" "patch" }}
{{- if include "hwlabel.hasDra" . }}
{{- $rules = dict "nodes" "get, list, watch, patch" "resourceslices.resource.k8s.io" "list, watch, create, update, delete" "resourceclaims.resource.k8s.io" "get" }}
{{- end }}
{{- include "hwlabel.grant" (list $plugin "" $rules) }}
---
{{ include "hwlabel.daemonSet" (set $plugin "pod" (include "hwlabel.pluginPod" . | fromYaml)) }}
{{- end }}
