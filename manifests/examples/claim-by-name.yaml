# Any one Zigbee stick, through a claim for each pod. The chart's values need:
#   plugin: {api: dra}
#   offer: [zigbee]
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: zigbee
spec:
  spec:
    devices:
      requests:
        - name: stick
          exactly:
            deviceClassName: zigbee.hwlabel
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: zigbee-by-name
spec:
  # Each pod has a claim of its own, so in a rolling update the new pod would wait for the old pod's stick.
  strategy:
    type: Recreate
  selector:
    matchLabels: {app: zigbee-by-name}
  template:
    metadata:
      labels: {app: zigbee-by-name}
    spec:
      resourceClaims:
        - {name: zigbee, resourceClaimTemplateName: zigbee}
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: app # opens /dev/hwlabel/zigbee
          image: registry.k8s.io/pause:3.10
          resources:
            claims: [{name: zigbee}]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
