# Three transcoders on one Intel GPU, each with its render node under /dev/dri. The chart's values need:
#   offer: [{name: gpu-intel, shares: 4, files: [render]}]
apiVersion: apps/v1
kind: Deployment
metadata:
  name: transcoder
spec:
  # The fourth share is what lets a rolling update start a new pod. With none to spare, use strategy: {type: Recreate}.
  replicas: 3
  selector:
    matchLabels: {app: transcoder}
  template:
    metadata:
      labels: {app: transcoder}
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: transcoder
          image: busybox:1.37 # your image here
          command: [sleep, "86400"]
          resources:
            limits: {hwlabel/gpu-intel: 1}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
