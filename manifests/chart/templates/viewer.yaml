{{- if and (.Values.rbac).viewerRole (include "hwlabel.notOff" (.Values.rbac).create) -}}
{{- $name := include "hwlabel.name" . -}}
# All that `hwlabel status`, `why` and `devices` read. Bind it to those who run them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "hwlabel.metadata" (dict "root" . "component" "agent" "name" (print $name "-viewer") "namespace" "") }}
rules:
  - apiGroups: [""]
    resources: [nodes, events, namespaces, persistentvolumeclaims, persistentvolumes]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list]
  - apiGroups: [apps]
    resources: [daemonsets, statefulsets]
    verbs: [get, list]
  - apiGroups: [apps]
    resources: [deployments, replicasets]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes]
    verbs: [list]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list]
  - apiGroups: [devices.hwlabel]
    resources: [devicerules]
    verbs: [list]
  # The agents' config, against which DeviceRules are checked.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ quote $name }}]
    verbs: [get]
{{- end }}
