image:
  # A placeholder: build the image, push it to your registry and name it here.
  repository: localhost/hwlabel
  # Empty: the chart's appVersion.
  tag: ""
  # sha256:...; beats the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # What the image was built for; pods go to no other node. []: any.
  architectures: [amd64, arm64]
imagePullSecrets: []

# The agent's config. A change reaches running agents without a rollout.
# Quote IDs, classes and serials: Helm reads 0200 as the number 128.
prefix: hwlabel
serials: false
# Any of hwlabel, usb-labeler, nudl and nfd.
formats: [hwlabel]
nudlPrefix: nudl.devic.es
catalog: true
# null: the agent's own list.
pciClasses: null
# sysfs or libusb. libusb reads a device's strings only with `privileged`.
usbSource: sysfs
# - name: meter
#   match: {usb: "0403:6001", serial: "A50285BI"}
rules: []
# - usb: "0627:0001"
exclude: []
# What the plugin hands to pods. An entry turns the plugin on.
# - zigbee
# - {name: gpu-intel, shares: 4}
offer: []
# Which Nodes should have how many of a name.
# - {name: gpu-nvidia, atLeast: 8, nodes: {pool: a3}}
expect: []
# Also read DeviceRule objects: off, names, or offers. With offers, whoever may create one can give a host device to a
# pod. See docs/guides/device-rules.md.
deviceRules: "off"
# NodeFeatureRules: a file's text (--set-file nfdRules=rules.yaml), or a list of objects.
nfdRules: null
# full, no-serials or off.
deviceAnnotation: full
events: true
removalGrace: 15s
bootGrace: 2m
pollSchedule: "*/5 * * * * *"
logLevel: info

# Runs as root with the host's /sys and /dev: for libusb, and for runtimes that hide sysfs.
privileged: false

# Holds each agent to its own Node and labels, and each DRA plugin to its own slices. Left out before Kubernetes 1.30.
admissionPolicy:
  enabled: true
  # For keys that the chart cannot foresee: a NodeFeatureRule template that computes the part before the slash.
  extraPrefixes: []

# For every workload.
rbac:
  create: true
  # A ClusterRole with just the rights that `hwlabel status`, `why` and `devices` need. It is bound to nobody.
  viewerRole: false
# A ResourceQuota that limits nothing. Without it GKE refuses the system priority classes.
priorityQuota: true
# On every object and pod, and in no selector.
commonLabels: {}
podLabels: {}
podAnnotations: {}
fullnameOverride: ""

# For the agent, and for the plugin unless it has its own.
# Serves /healthz, /readyz and /metrics.
port: 8080
resources:
  requests:
    cpu: 5m
    memory: 64Mi
  limits:
    memory: 128Mi
priorityClassName: system-node-critical
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - operator: Exists
affinity: {}
maxUnavailable: 10%

# For the agent alone.
serviceAccount:
  # false: use one that exists.
  create: true
  # Empty: the workload's name.
  name: ""
  annotations: {}
# Each field replaces the chart's own, and null removes it.
securityContext: {}
podSecurityContext: {}
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# Hands the devices in `offer` to pods. It runs as root with the host's processes, so the namespace must allow privileged pods.
plugin:
  # Empty: on if `offer` has an entry, or `deviceRules` is offers.
  enabled:
  # device-plugin, or dra. dra needs Kubernetes 1.34.2, and CDI on every node: containerd 2, containerd 1.7 with
  # enable_cdi = true, or CRI-O. See docs/guides/claims.md, also before you change this.
  api: device-plugin
  # With dra: also serve `limits: {hwlabel/NAME: 1}`, so that such pods survive a reboot. Empty: on from Kubernetes 1.36.
  # Before that it needs the feature gate DRAExtendedResource.
  extendedResources:
  # It also takes resources, priorityClassName, nodeSelector, tolerations, affinity and maxUnavailable.
  serviceAccount:
    create: true
    name: ""
    annotations: {}
  securityContext: {}
  podSecurityContext: {}
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
# The kubelet's --root-dir. Empty: /var/lib/kubelet. On k0s, set /var/lib/k0s/kubelet: the chart finds that by itself only
# where Helm is told the cluster's full version, which Argo CD and `helm template` may not be.
kubeletDir: ""
# For dra: a folder in which the runtime looks for CDI specs. Empty: /var/run/cdi.
cdiDir: ""

# These need the Prometheus Operator. The alerts and the dashboard need the PodMonitor.
podMonitor:
  enabled: false
  interval: 60s
  labels: {}
alerts:
  enabled: false
  labels: {}
# A ConfigMap for Grafana's sidecar.
dashboard:
  enabled: false
  # What the sidecar looks for. Empty: grafana_dashboard: "1".
  labels: {}

# Evicts a pod whose device has moved to another node.
follow:
  enabled: false
  dryRun: false
  # Further flags of `hwlabel follow`, such as --interval=1m.
  extraArgs: []
  resources:
    requests:
      cpu: 5m
      memory: 128Mi
    limits:
      memory: 256Mi
  priorityClassName: ""
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  affinity: {}
  serviceAccount:
    create: true
    name: ""
    annotations: {}
  securityContext: {}
  podSecurityContext: {}
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
