# NUT's driver and server, under the restricted profile. docs/recipes/nut.md has the chart's values.
# Build this Dockerfile, push it to your registry, and name it in both containers:
#   FROM debian:12-slim
#   RUN apt-get update && apt-get install --yes --no-install-recommends nut-server
apiVersion: v1
kind: ConfigMap
metadata:
  name: nut
data:
  ups.conf: |
    [ups]
    driver = usbhid-ups
    port = auto
  upsd.conf: |
    LISTEN 0.0.0.0 3493
  # Reading needs no user. Add one for upsmon if it is to shut machines down.
  upsd.users: ""
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nut
spec:
  strategy:
    type: Recreate
  selector:
    matchLabels: {app: nut}
  template:
    metadata:
      labels: {app: nut}
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: driver
          image: registry.example.com/nut
          command: [/lib/nut/usbhid-ups, -a, ups, -F]
          resources:
            limits: {hwlabel/ups: 1}
          volumeMounts:
            - {name: config, mountPath: /etc/nut}
            - {name: state, mountPath: /run/nut}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
        - name: server
          image: registry.example.com/nut
          command: [/lib/nut/upsd, -F]
          volumeMounts:
            - {name: config, mountPath: /etc/nut}
            - {name: state, mountPath: /run/nut}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      volumes:
        - name: config
          configMap: {name: nut}
        - name: state
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: nut
spec:
  selector: {app: nut}
  ports: [{port: 3493}]
