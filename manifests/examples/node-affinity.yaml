# Needs a Coral or an NVIDIA GPU, and prefers a node that also has a camera.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: detector
spec:
  selector:
    matchLabels: {app: detector}
  template:
    metadata:
      labels: {app: detector}
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            # A node must meet any one term, and every expression of that term.
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: hwlabel/coral, operator: Exists}
              - matchExpressions:
                  - {key: hwlabel/gpu-nvidia, operator: Exists}
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 50
              preference:
                matchExpressions:
                  - {key: hwlabel/usb.class.video, operator: Exists}
      containers:
        - name: app
          image: registry.k8s.io/pause:3.10
