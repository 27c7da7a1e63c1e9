# Jellyfin with an Intel GPU, under the restricted profile. docs/recipes/jellyfin.md has the chart's values.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jellyfin
spec:
  strategy:
    type: Recreate
  selector:
    matchLabels: {app: jellyfin}
  template:
    metadata:
      labels: {app: jellyfin}
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000 # for the volume; the GPU needs no group
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: jellyfin
          image: docker.io/jellyfin/jellyfin:10
          resources:
            limits: {hwlabel/gpu-intel: 1}
          volumeMounts:
            - {name: config, mountPath: /config}
            - {name: cache, mountPath: /cache}
            # Mount your media here too.
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      volumes:
        - name: config
          persistentVolumeClaim: {claimName: jellyfin}
        - name: cache
          emptyDir: {}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: jellyfin
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: jellyfin
spec:
  selector: {app: jellyfin}
  ports: [{port: 8096}]
