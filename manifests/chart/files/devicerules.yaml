# The API server checks a DeviceRule as the agent would, so that a mistake fails `kubectl apply`. The tests in
# test/core/config/device-rules hold this file to the schemas in agent/core/config.
#
# - The API server refuses a CEL rule whose cost it cannot bound, so every string, list and map has a limit.
# - Most patterns are CEL rules, because a failed `pattern` is reported with its regular expression as the message.
# - A pattern of the form ^[,\s\xa0]*((ITEM)[\s\xa0]*(,[,\s\xa0]*|$))+$ takes one ITEM, or several with commas.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: devicerules.devices.hwlabel
  annotations:
    # Deleting a definition deletes every object of its kind.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
spec:
  group: devices.hwlabel
  scope: Cluster
  names: {kind: DeviceRule, plural: devicerules, singular: devicerule}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Match, type: string, jsonPath: .spec.match}
        - {name: Extend, type: boolean, jsonPath: .spec.extend}
        - {name: Expect, type: integer, jsonPath: .spec.expect.atLeast}
        - {name: Shares, type: integer, jsonPath: .spec.offer.shares}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Gives its name to the devices that it matches. A Node that has one gets the label hwlabel/NAME.
          type: object
          required: [spec]
          x-kubernetes-validations:
            - rule: self.metadata.name.matches(r'^[A-Za-z0-9](?:[\w-]{0,55}[A-Za-z0-9])?$')
              message: "expected a name such as zigbee: up to 57 letters, digits, - and _, with no dot"
            # A name that joined the catalog after v1alpha1 is not listed here, since objects may have it already.
            - rule: >-
                has(self.spec.extend) && self.spec.extend || !(self.metadata.name in [
                'airspy', 'audio', 'bluetooth', 'camera', 'cec', 'coral', 'dvb', 'fuse', 'gps', 'gpu-amd', 'gpu-intel',
                'gpu-nvidia', 'hackrf', 'hailo', 'kfd', 'kvm', 'movidius', 'npu-intel', 'printer', 'rtl-sdr', 'sdrplay',
                'tun', 'ups', 'yubihsm', 'zigbee', 'zwave'])
              message: "the catalog has this name; set spec.extend: true, or choose another name"
            - rule: >-
                !has(self.spec.extend) || !self.spec.extend || self.metadata.name in [
                'airspy', 'audio', 'bluetooth', 'camera', 'cec', 'coral', 'dvb', 'fuse', 'gps', 'gpu-amd', 'gpu-intel',
                'gpu-nvidia', 'hackrf', 'hailo', 'kfd', 'kvm', 'movidius', 'npu-amd', 'npu-intel', 'printer', 'rtl-sdr',
                'sdrplay', 'tun', 'ups', 'yubihsm', 'zigbee', 'zwave']
              message: the catalog has no such name to extend; leave out spec.extend
            - rule: has(self.spec.extend) && self.spec.extend || has(self.spec.match)
              message: 'a rule needs spec.match, such as [{usb: "10c4:ea60"}]'
            - rule: "!has(self.spec.expect) || size(self.metadata.name) <= 55"
              message: the label NAME.missing has room for a name of 55 characters; shorten the name
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: Which devices have the name, and whether they are expected on Nodes or offered to pods.
              type: object
              properties:
                extend:
                  description: Adds to the catalog's entry of this name. A catalog name needs it.
                  type: boolean

                expect:
                  description: Nodes that lack the device get the label hwlabel/NAME.missing.
                  type: object
                  properties:
                    atLeast:
                      description: How many each of those Nodes should have.
                      type: integer
                      minimum: 1
                      maximum: 10000
                      default: 1
                    nodes:
                      description: Only on the Nodes that have all these labels.
                      type: object
                      maxProperties: 32
                      additionalProperties:
                        type: string
                        maxLength: 256
                        pattern: ^[\s\xa0]*([A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?[\s\xa0]*)?$
                      x-kubernetes-validations:
                        - rule: self.all(key, key.matches(r'^([a-z0-9]+((-+|\.)[a-z0-9]+)*/)?[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$'))
                          message: a key is not valid

                offer:
                  description: "Lets pods ask for the devices, if hwlabel runs with deviceRules: offers. {} gives the defaults."
                  type: object
                  properties:
                    shares:
                      description: How many may hold each device at once.
                      type: integer
                      minimum: 1
                      maximum: 1000
                      default: 1
                    path:
                      description: &aboutPath A further path in the container, below /dev, such as /dev/ttyUSB0.
                      type: string
                      maxLength: 255
                      x-kubernetes-validations:
                        - rule: self.matches(r'^/dev(/\w[\w.:,+@=#-]*)+$')
                          message: *aboutPath
                      # The paths that the runtime or hwlabel needs.
                      not:
                        pattern: ^/dev/(?:(?:null|zero|full|random|urandom|tty|console|ptmx|core|stdin|stdout|stderr|termination-log|pts|shm|mqueue|fd|hwlabel|bus/usb)(?:/|$)|(?:bus|serial|serial/by-id|dri|dri/by-path|snd|dvb|accel|input)$)
                    files:
                      description: Only these kinds of file.
                      type: array
                      minItems: 1
                      maxItems: 32
                      items:
                        type: string
                        enum: [serial, video, usb, drm, render, accel, sound, hidraw, dvb, other]
                    with:
                      description: Names whose devices every holder gets too.
                      type: array
                      maxItems: 32
                      items:
                        type: string
                        maxLength: 256
                        x-kubernetes-validations:
                          - rule: self.matches(r'(?i)^[,\s\xa0]*(([a-z0-9]([\w-]{0,55}[a-z0-9])?)[\s\xa0]*(,[,\s\xa0]*|$))+$')
                            message: A name such as kfd, with no dot.

                match:
                  description: Alternatives. A device matches if it meets every field of any one of them.
                  type: array
                  minItems: 1
                  maxItems: 64
                  items:
                    type: object
                    minProperties: 1
                    properties:
                      usb: &usb
                        description: &aboutUsb A USB ID as vendor:product in hex, such as "10c4:ea60". Either half may be *.
                        type: string
                        maxLength: 256
                        x-kubernetes-validations:
                          - rule: &isId self.matches(r'(?i)^[,\s\xa0]*((\*|(0x)?([0-9a-f]{4}|\*)[\s\xa0]*:[\s\xa0]*(0x)?([0-9a-f]{4}|\*))[\s\xa0]*(,[,\s\xa0]*|$))+$')
                            message: *aboutUsb
                      pci: &pci
                        description: &aboutPci A PCI ID as vendor:product in hex, such as "10de:2204". Either half may be *.
                        type: string
                        maxLength: 256
                        x-kubernetes-validations:
                          - rule: *isId
                            message: *aboutPci
                      subsystem: &subsystem
                        description: &aboutSubsystem The name of a folder in /sys/class or /sys/bus, such as drm.
                        type: string
                        maxLength: 256
                        x-kubernetes-validations:
                          - rule: self.matches(r'^[,\s\xa0]*((\w[\w.:+@-]*)[\s\xa0]*(,[,\s\xa0]*|$))+$')
                            message: *aboutSubsystem
                      class: &class
                        description: For USB, two hex digits such as "0e", or a name such as video. For PCI, 2, 4 or 6 hex digits such as "0300".
                        type: string
                        maxLength: 256
                        x-kubernetes-validations:
                          - rule: >-
                              self.matches(r'(?i)^[,\s\xa0]*(((0x)?([0-9a-f]{2}){1,3})[\s\xa0]*(,[,\s\xa0]*|$))+$') ||
                              self.matches(r'(?i)^[,\s\xa0]*(((0x)?[0-9a-f]{2}|audio|communications|hid|imaging|printer|storage|smartcard|video|wireless)[\s\xa0]*(,[,\s\xa0]*|$))+$')
                            message: &aboutClass 'class: For USB, two hex digits such as "0e", or a name such as video. For PCI, 2, 4 or 6 hex digits such as "0300".'
                      subclass: &subclass
                        description: Two hex digits such as "42", of the same USB device or interface as class.
                        type: string
                        maxLength: 256
                        x-kubernetes-validations: &isByte
                          - rule: self.matches(r'(?i)^[,\s\xa0]*(((0x)?[0-9a-f]{2})[\s\xa0]*(,[,\s\xa0]*|$))+$')
                            message: Two hex digits, such as "01".
                      protocol: &protocol
                        description: Two hex digits such as "01", of the same USB device or interface as class and subclass.
                        type: string
                        maxLength: 256
                        x-kubernetes-validations: *isByte
                      interface: &interface
                        description: &aboutInterface The number of one interface of a USB device, from 0 to 255. An offer gives only that interface's files.
                        x-kubernetes-int-or-string: true
                        minimum: 0
                        maximum: 255
                        maxLength: 256
                        x-kubernetes-validations:
                          - rule: type(self) == int || self.matches(r'(?i)^[,\s\xa0]*(([01]?\d?\d|2[0-4]\d|25[0-5]|0x[0-9a-f]{1,2})[\s\xa0]*(,[,\s\xa0]*|$))+$')
                            message: *aboutInterface
                      manufacturer: &manufacturer
                        description: A USB device's manufacturer string, with * and ? as wildcards.
                        type: string
                        maxLength: 256
                        pattern: &notBlank '[^\s\xa0]'
                        not: &inCurlyQuotes
                          pattern: ^\s*[“”„‘’][\s\S]*[“”‘’]\s*$
                      product: &product
                        description: A USB device's product string, with * and ? as wildcards.
                        type: string
                        maxLength: 256
                        pattern: *notBlank
                        not: *inCurlyQuotes
                      serial: &serial
                        description: A USB device's serial number, with * and ? as wildcards.
                        type: string
                        maxLength: 256
                        pattern: *notBlank
                        not: *inCurlyQuotes
                      port: &port
                        description: A USB port such as 1-1.2, or a PCI address, with * and ? as wildcards.
                        type: string
                        maxLength: 256
                        pattern: *notBlank
                        not: *inCurlyQuotes
                      driver: &driver
                        description: A driver that is bound to the device, with * and ? as wildcards.
                        type: string
                        maxLength: 256
                        pattern: *notBlank
                        not: *inCurlyQuotes
                      name: &name
                        description: The kernel's name of a device of that subsystem, with * and ? as wildcards.
                        type: string
                        maxLength: 256
                        pattern: *notBlank
                        not: *inCurlyQuotes
                      # CEL cannot see a map whose values have no one type, so the chart's admission policy checks the rest.
                      attributes: &attributes
                        description: "Files below the device's folder in sysfs: text to match, or atLeast and atMost for a number."
                        type: object
                        maxProperties: 32
                        additionalProperties:
                          x-kubernetes-preserve-unknown-fields: true
                          maxLength: 256
                          pattern: *notBlank
                          properties:
                            atLeast: &quantity
                              x-kubernetes-int-or-string: true
                              maxLength: 64
                              pattern: ^[+-]?(\d+\.?\d*|\.\d+)([KMGTPE]i|[eE][+-]?\d{1,2}|[numkMGTPE])?$
                            atMost: *quantity
                          # Such a value keeps its unknown fields, so only these counts refuse a misspelt one.
                          anyOf:
                            - {required: [atLeast], maxProperties: 1}
                            - {required: [atMost], maxProperties: 1}
                            - {required: [atLeast, atMost], maxProperties: 2}
                      not:
                        description: A match that the device must not meet.
                        type: object
                        minProperties: 1
                        properties:
                          usb: *usb
                          pci: *pci
                          subsystem: *subsystem
                          class: *class
                          subclass: *subclass
                          protocol: *protocol
                          interface: *interface
                          manufacturer: *manufacturer
                          product: *product
                          serial: *serial
                          port: *port
                          driver: *driver
                          name: *name
                          attributes: *attributes
                        # A device is on USB, on PCI or in a subsystem, and a match has only the fields of one of those.
                        # A subclass, a protocol or a class's name means USB. Only a name has a letter that hex lacks.
                        x-kubernetes-validations:
                          - &usbFields
                            rule: "!has(self.usb) || !(has(self.pci) || has(self.subsystem) || has(self.name))"
                            message: &usbTakes a usb match takes only usb, class, subclass, protocol, interface, manufacturer, product, serial, port, driver, attributes
                          - &pciFields
                            rule: >-
                              !has(self.pci) || !(has(self.subsystem) || has(self.name) || has(self.subclass) || has(self.protocol) ||
                              has(self.interface) || has(self.manufacturer) || has(self.product) || has(self.serial))
                            message: &pciTakes a pci match takes only pci, class, port, driver, attributes
                          - &subsystemFields
                            rule: >-
                              !has(self.subsystem) || !(has(self.class) || has(self.subclass) || has(self.protocol) || has(self.port) ||
                              has(self.interface) || has(self.manufacturer) || has(self.product) || has(self.serial))
                            message: &subsystemTakes a subsystem match takes only subsystem, name, driver, attributes
                          - &usbClass
                            rule: >-
                              !(has(self.usb) || has(self.subclass) || has(self.protocol)) ||
                              !has(self.class) || !self.class.matches('(?i)[0-9a-f]{4}')
                            message: *aboutClass
                          - &pciClass
                            rule: "!has(self.pci) || !has(self.class) || !self.class.matches('(?i)[g-wyz]')"
                            message: *aboutClass

                    x-kubernetes-validations:
                      - *usbFields
                      - *pciFields
                      - *subsystemFields
                      - *usbClass
                      - *pciClass
                      - rule: "!has(self.name) || has(self.subsystem)"
                        message: &needsSubsystem a match without usb, pci or subsystem takes only class, subclass, protocol, interface, manufacturer, product, serial, port, driver
                      # A `not` is about the same kind of device as its match, if that names one.
                      - rule: "!has(self.not) || !has(self.not.name) || has(self.subsystem) || has(self.not.subsystem)"
                        message: *needsSubsystem
                        fieldPath: .not
                      - rule: >-
                          !has(self.not) ||
                          !(has(self.usb) || has(self.subclass) || has(self.protocol) || has(self.class) && self.class.matches('(?i)[g-wyz]')) ||
                          !(has(self.not.pci) || has(self.not.subsystem) || has(self.not.class) && self.not.class.matches('(?i)[0-9a-f]{4}'))
                        message: *usbTakes
                        fieldPath: .not
                      - rule: >-
                          !has(self.not) || !has(self.pci) ||
                          !(has(self.not.usb) || has(self.not.subsystem) || has(self.not.subclass) || has(self.not.protocol) ||
                          has(self.not.interface) || has(self.not.manufacturer) || has(self.not.product) || has(self.not.serial) ||
                          has(self.not.class) && self.not.class.matches('(?i)[g-wyz]'))
                        message: *pciTakes
                        fieldPath: .not
                      - rule: >-
                          !has(self.not) || !has(self.subsystem) ||
                          !(has(self.not.usb) || has(self.not.pci) || has(self.not.class) || has(self.not.subclass) || has(self.not.protocol) ||
                          has(self.not.port) || has(self.not.interface) || has(self.not.manufacturer) || has(self.not.product) || has(self.not.serial))
                        message: *subsystemTakes
                        fieldPath: .not

                    # `attributes` needs a match that names its kind of device. In a `not`, either match may name it.
                    anyOf:
                      - &namesItsKind
                        anyOf:
                          - required: [usb]
                          - required: [pci]
                          - required: [subsystem]
                          - required: [subclass]
                          - required: [protocol]
                          - required: [class]
                            properties: {class: {pattern: "[g-wyzG-WYZ]"}}
                      - not: {required: [attributes]}
                        properties:
                          not:
                            anyOf:
                              - *namesItsKind
                              - not: {required: [attributes]}
