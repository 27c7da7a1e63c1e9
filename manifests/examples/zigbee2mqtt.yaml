# Zigbee2MQTT with its stick, under the restricted profile. docs/recipes/zigbee2mqtt.md has the chart's values.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: zigbee2mqtt
spec:
  # A rolling update would wait for ever: the new pod needs the stick, which the old pod holds until the new one is ready.
  strategy:
    type: Recreate
  selector:
    matchLabels: {app: zigbee2mqtt}
  template:
    metadata:
      labels: {app: zigbee2mqtt}
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000 # for the volume; the stick needs no group
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: zigbee2mqtt
          image: ghcr.io/koenkk/zigbee2mqtt:2
          env:
            # Zigbee2MQTT finds the stick, its type and its speed by itself. Without this it would wait at a setup page.
            - {name: Z2M_ONBOARD_NO_SERVER, value: "1"}
            - {name: ZIGBEE2MQTT_CONFIG_MQTT_SERVER, value: "mqtt://mosquitto"}
          resources:
            limits: {hwlabel/zigbee: 1}
          volumeMounts:
            - {name: data, mountPath: /app/data}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: zigbee2mqtt}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: zigbee2mqtt
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
