# One of several like adapters, chosen by its serial. The chart's values need:
#   plugin: {api: dra}
#   rules: [{name: meter, match: {usb: "0403:6001"}}]
#   offer: [meter]
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: heat-meter
spec:
  spec:
    devices:
      requests:
        - name: stick
          exactly:
            deviceClassName: meter.hwlabel
            selectors:
              # `kubectl get resourceslices -o yaml` shows each device's attributes.
              - cel:
                  expression: device.attributes["hwlabel"].serial == "A50285BI"
---
apiVersion: v1
kind: Pod
metadata:
  name: heat-meter
spec:
  resourceClaims:
    - {name: meter, resourceClaimTemplateName: heat-meter}
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: app # opens /dev/hwlabel/meter
      image: registry.k8s.io/pause:3.10
      resources:
        claims: [{name: meter}]
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
