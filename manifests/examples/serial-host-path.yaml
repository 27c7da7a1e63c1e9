# The label places the pod; the volume hands it the device.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: meter
spec:
  # The old pod must close the port before the new one opens it.
  strategy:
    type: Recreate
  selector:
    matchLabels: {app: meter}
  template:
    metadata:
      labels: {app: meter}
    spec:
      nodeSelector:
        hwlabel/usb.0403.6001: "true"
      containers:
        - name: app
          image: registry.k8s.io/pause:3.10
          # Without this even root gets EPERM from a mounted device. A device plugin avoids it.
          securityContext:
            privileged: true
          volumeMounts:
            - {name: stick, mountPath: /dev/meter}
      volumes:
        - name: stick
          hostPath:
            # Unlike /dev/ttyUSB0, this name is the same on any node and port. `hwlabel devices -o yaml` shows yours.
            path: /dev/serial/by-id/usb-FTDI_FT232R_USB_UART_A50285BI-if00-port0
            type: CharDevice
