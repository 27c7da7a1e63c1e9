# Needs at least two RTL-SDR receivers on one node. Gt is strict, so the value is 1.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: receiver
spec:
  selector:
    matchLabels: {app: receiver}
  template:
    metadata:
      labels: {app: receiver}
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: hwlabel/rtl-sdr.count, operator: Gt, values: ["1"]}
      containers:
        - name: app
          image: registry.k8s.io/pause:3.10
