# rtl_433 finds its receiver under /dev/bus/usb, and can open no other. docs/recipes/sdr.md has the chart's values.
# Build this Dockerfile, push it to your registry, and name it below:
#   FROM debian:12-slim
#   RUN apt-get update && apt-get install --yes --no-install-recommends rtl-433
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rtl-433
spec:
  # The old pod must give the receiver up before the new one can have it.
  strategy:
    type: Recreate
  selector:
    matchLabels: {app: rtl-433}
  template:
    metadata:
      labels: {app: rtl-433}
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: rtl-433
          image: registry.example.com/rtl-433
          command: [rtl_433, -F, json]
          resources:
            limits: {hwlabel/rtl-sdr: 1}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
