# Frigate with a Coral and an Intel GPU. docs/recipes/frigate.md has the chart's values.
# Frigate's image starts as root, so this passes the baseline profile and not the restricted one.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: frigate
spec:
  strategy:
    type: Recreate
  selector:
    matchLabels: {app: frigate}
  template:
    metadata:
      labels: {app: frigate}
    spec:
      containers:
        - name: frigate
          image: ghcr.io/blakeblackshear/frigate:stable
          resources:
            limits: {hwlabel/coral: 1, hwlabel/gpu-intel: 1}
          volumeMounts:
            - {name: data, mountPath: /config, subPath: config}
            - {name: data, mountPath: /media/frigate, subPath: media}
            - {name: frames, mountPath: /dev/shm}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: frigate}
        - name: frames
          emptyDir: {medium: Memory, sizeLimit: 512Mi}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: frigate
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 100Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: frigate
spec:
  selector: {app: frigate}
  ports: [{port: 8971}]
