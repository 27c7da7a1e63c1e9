# Tailscale with kernel networking, and without privileged. docs/recipes/tailscale.md has the chart's values. First run:
#   kubectl create secret generic tailscale --from-literal=TS_AUTHKEY=YOUR-KEY
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tailscale
spec:
  strategy:
    type: Recreate
  selector:
    matchLabels: {app: tailscale}
  template:
    metadata:
      labels: {app: tailscale}
    spec:
      containers:
        - name: tailscale
          image: ghcr.io/tailscale/tailscale:stable
          envFrom:
            - secretRef: {name: tailscale}
          env:
            - {name: TS_USERSPACE, value: "false"}
            # Keep the state in the volume, and not in a Secret.
            - {name: TS_KUBE_SECRET, value: ""}
            - {name: TS_STATE_DIR, value: /state}
          resources:
            limits: {hwlabel/tun: 1}
          volumeMounts:
            - {name: state, mountPath: /state}
          securityContext:
            capabilities: {add: [NET_ADMIN]}
      volumes:
        - name: state
          persistentVolumeClaim: {claimName: tailscale}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: tailscale
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 100Mi}
