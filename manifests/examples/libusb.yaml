# A libusb program, such as rtl_433, finds its receiver under /dev/bus/usb and can open no other. The chart's values need:
#   plugin: {enabled: true}
#   offer: [rtl-sdr]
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
          image: registry.k8s.io/pause:3.10 # your image here
          resources:
            limits: {hwlabel/rtl-sdr: 1}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
