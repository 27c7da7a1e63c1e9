# Runs on a node that has a Zigbee stick. Label values are text, hence the quotes.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: zigbee
spec:
  selector:
    matchLabels: {app: zigbee}
  template:
    metadata:
      labels: {app: zigbee}
    spec:
      nodeSelector:
        hwlabel/zigbee: "true"
      containers:
        - name: app
          image: registry.k8s.io/pause:3.10
