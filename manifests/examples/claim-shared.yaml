# One named claim for every pod of a Deployment, so that a rolling update needs no second device. The old and the new pod
# both have it for a moment: the app must bear that, or wait until it can lock the port. The chart's values need:
#   plugin: {api: dra}
#   offer: [gps]
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata:
  name: gps
spec:
  devices:
    requests:
      - name: receiver
        exactly:
          deviceClassName: gps.hwlabel
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tracker
spec:
  selector:
    matchLabels: {app: tracker}
  template:
    metadata:
      labels: {app: tracker}
    spec:
      resourceClaims:
        - {name: gps, resourceClaimName: gps}
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: app # opens /dev/hwlabel/gps
          image: registry.k8s.io/pause:3.10
          resources:
            claims: [{name: gps}]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
