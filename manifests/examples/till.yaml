# One shop's app, which reads its bar code scanner under /dev/input. docs/recipes/fleet.md has the chart's values.
# It is a Deployment, since follow never evicts a DaemonSet's pod.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: till
spec:
  strategy:
    type: Recreate
  selector:
    matchLabels: {app: till}
  template:
    metadata:
      labels: {app: till}
    spec:
      nodeSelector: {kubernetes.io/hostname: shop-17}
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: till
          image: registry.k8s.io/pause:3.10 # your image here
          resources:
            limits: {hwlabel/scanner: 1}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
