# Written by `npm run manifests` from agent/core/config.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: devicerules.devices.hwlabel
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
spec:
  group: devices.hwlabel
  scope: Cluster
  names:
    kind: DeviceRule
    plural: devicerules
    singular: devicerule
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - name: Match
          type: string
          jsonPath: .spec.match
        - name: Extend
          type: boolean
          jsonPath: .spec.extend
        - name: Expect
          type: integer
          jsonPath: .spec.expect.atLeast
        - name: Shares
          type: integer
          jsonPath: .spec.offer.shares
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          description: Gives its name to the devices that it matches. A Node that has one gets the label hwlabel/NAME.
          type: object
          required:
            - spec
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              description: Which devices have the name, and whether they are expected on Nodes or offered to pods.
              type: object
              properties:
                match:
                  description: Alternatives. A device matches if it meets every field of any one of them.
                  type: array
                  minItems: 1
                  maxItems: 64
                  items:
                    type: object
                    minProperties: 1
                    properties:
                      usb:
                        description: A USB ID as vendor:product in hex, such as "10c4:ea60". Either half may be *.
                        type: string
                        maxLength: 256
                        x-kubernetes-validations:
                          - rule: self.matches("^(?:,|[\\s ])*(?:(?:\\*|(?:0[xX])?(?:[0-9a-fA-F]{4}|\\*)[\\s ]*:[\\s ]*(?:0[xX])?(?:[0-9a-fA-F]{4}|\\*))[\\s ]*(?:,(?:,|[\\s ])*|$))+$")
                            message: A USB ID as vendor:product in hex, such as "10c4:ea60". Either half may be *.
                      class:
                        description: For USB, two hex digits such as "0e", or a name such as video. For PCI, 2, 4 or 6 hex digits such as "0300".
                        type: string
                        maxLength: 256
                      manufacturer:
                        description: A USB device's manufacturer string, with * and ? as wildcards.
                        type: string
                        maxLength: 256
                        not:
                          pattern: ^\s*[“”„‘’][\s\S]*[“”‘’]\s*$
                        pattern: "[^\\s ]"
                      product:
                        description: A USB device's product string, with * and ? as wildcards.
                        type: string
                        maxLength: 256
                        not:
                          pattern: ^\s*[“”„‘’][\s\S]*[“”‘’]\s*$
                        pattern: "[^\\s ]"
                      serial:
                        description: A USB device's serial number, with * and ? as wildcards.
                        type: string
                        maxLength: 256
                        not:
                          pattern: ^\s*[“”„‘’][\s\S]*[“”‘’]\s*$
                        pattern: "[^\\s ]"
                      port:
                        description: A USB port such as 1-1.2, or a PCI address, with * and ? as wildcards.
                        type: string
                        maxLength: 256
                        not:
                          pattern: ^\s*[“”„‘’][\s\S]*[“”‘’]\s*$
                        pattern: "[^\\s ]"
                      driver:
                        description: A driver that is bound to the device, with * and ? as wildcards.
                        type: string
                        maxLength: 256
                        not:
                          pattern: ^\s*[“”„‘’][\s\S]*[“”‘’]\s*$
                        pattern: "[^\\s ]"
                      interface:
                        description: The number of one interface of a USB device, from 0 to 255. An offer gives only that interface's files.
                        x-kubernetes-int-or-string: true
                        minimum: 0
                        maximum: 255
                        maxLength: 256
                        x-kubernetes-validations:
                          - rule: type(self) == int || self.matches("^(?:,|[\\s ])*(?:(?:[01]?\\d?\\d|2[0-4]\\d|25[0-5]|0[xX][0-9a-fA-F]{1,2})[\\s ]*(?:,(?:,|[\\s ])*|$))+$")
                            message: The number of one interface of a USB device, from 0 to 255. An offer gives only that interface's files.
                      attributes:
                        description: "Files below the device's folder in sysfs: text to match, or atLeast and atMost for a number."
                        type: object
                        maxProperties: 32
                        additionalProperties:
                          x-kubernetes-preserve-unknown-fields: true
                          maxLength: 256
                          pattern: "[^\\s ]"
                          properties:
                            atLeast:
                              x-kubernetes-int-or-string: true
                              maxLength: 64
                              pattern: ^(?:[+-]?(?:\d+\.?\d*|\.\d+)(?:[KMGTPE]i|[eE][+-]?\d{1,2}|[numkMGTPE])?)$
                            atMost:
                              x-kubernetes-int-or-string: true
                              maxLength: 64
                              pattern: ^(?:[+-]?(?:\d+\.?\d*|\.\d+)(?:[KMGTPE]i|[eE][+-]?\d{1,2}|[numkMGTPE])?)$
                          anyOf:
                            - required:
                                - atLeast
                              maxProperties: 1
                            - required:
                                - atMost
                              maxProperties: 1
                            - required:
                                - atLeast
                                - atMost
                              maxProperties: 2
                      pci:
                        description: A PCI ID as vendor:product in hex, such as "10de:2204". Either half may be *.
                        type: string
                        maxLength: 256
                        x-kubernetes-validations:
                          - rule: self.matches("^(?:,|[\\s ])*(?:(?:\\*|(?:0[xX])?(?:[0-9a-fA-F]{4}|\\*)[\\s ]*:[\\s ]*(?:0[xX])?(?:[0-9a-fA-F]{4}|\\*))[\\s ]*(?:,(?:,|[\\s ])*|$))+$")
                            message: A PCI ID as vendor:product in hex, such as "10de:2204". Either half may be *.
                      subsystem:
                        description: The name of a folder in /sys/class or /sys/bus, such as drm.
                        type: string
                        maxLength: 256
                        x-kubernetes-validations:
                          - rule: self.matches("^(?:,|[\\s ])*(?:(?:\\w[\\w.:+@-]*)[\\s ]*(?:,(?:,|[\\s ])*|$))+$")
                            message: The name of a folder in /sys/class or /sys/bus, such as drm.
                      name:
                        description: The kernel's name of a device of that subsystem, with * and ? as wildcards.
                        type: string
                        maxLength: 256
                        not:
                          pattern: ^\s*[“”„‘’][\s\S]*[“”‘’]\s*$
                        pattern: "[^\\s ]"
                      not:
                        description: A match that the device must not meet.
                        type: object
                        minProperties: 1
                        properties:
                          usb:
                            description: A USB ID as vendor:product in hex, such as "10c4:ea60". Either half may be *.
                            type: string
                            maxLength: 256
                            x-kubernetes-validations:
                              - rule: self.matches("^(?:,|[\\s ])*(?:(?:\\*|(?:0[xX])?(?:[0-9a-fA-F]{4}|\\*)[\\s ]*:[\\s ]*(?:0[xX])?(?:[0-9a-fA-F]{4}|\\*))[\\s ]*(?:,(?:,|[\\s ])*|$))+$")
                                message: A USB ID as vendor:product in hex, such as "10c4:ea60". Either half may be *.
                          class:
                            description: For USB, two hex digits such as "0e", or a name such as video. For PCI, 2, 4 or 6 hex digits such as "0300".
                            type: string
                            maxLength: 256
                          manufacturer:
                            description: A USB device's manufacturer string, with * and ? as wildcards.
                            type: string
                            maxLength: 256
                            not:
                              pattern: ^\s*[“”„‘’][\s\S]*[“”‘’]\s*$
                            pattern: "[^\\s ]"
                          product:
                            description: A USB device's product string, with * and ? as wildcards.
                            type: string
                            maxLength: 256
                            not:
                              pattern: ^\s*[“”„‘’][\s\S]*[“”‘’]\s*$
                            pattern: "[^\\s ]"
                          serial:
                            description: A USB device's serial number, with * and ? as wildcards.
                            type: string
                            maxLength: 256
                            not:
                              pattern: ^\s*[“”„‘’][\s\S]*[“”‘’]\s*$
                            pattern: "[^\\s ]"
                          port:
                            description: A USB port such as 1-1.2, or a PCI address, with * and ? as wildcards.
                            type: string
                            maxLength: 256
                            not:
                              pattern: ^\s*[“”„‘’][\s\S]*[“”‘’]\s*$
                            pattern: "[^\\s ]"
                          driver:
                            description: A driver that is bound to the device, with * and ? as wildcards.
                            type: string
                            maxLength: 256
                            not:
                              pattern: ^\s*[“”„‘’][\s\S]*[“”‘’]\s*$
                            pattern: "[^\\s ]"
                          interface:
                            description: The number of one interface of a USB device, from 0 to 255. An offer gives only that interface's files.
                            x-kubernetes-int-or-string: true
                            minimum: 0
                            maximum: 255
                            maxLength: 256
                            x-kubernetes-validations:
                              - rule: type(self) == int || self.matches("^(?:,|[\\s ])*(?:(?:[01]?\\d?\\d|2[0-4]\\d|25[0-5]|0[xX][0-9a-fA-F]{1,2})[\\s ]*(?:,(?:,|[\\s ])*|$))+$")
                                message: The number of one interface of a USB device, from 0 to 255. An offer gives only that interface's files.
                          attributes:
                            description: "Files below the device's folder in sysfs: text to match, or atLeast and atMost for a number."
                            type: object
                            maxProperties: 32
                            additionalProperties:
                              x-kubernetes-preserve-unknown-fields: true
                              maxLength: 256
                              pattern: "[^\\s ]"
                              properties:
                                atLeast:
                                  x-kubernetes-int-or-string: true
                                  maxLength: 64
                                  pattern: ^(?:[+-]?(?:\d+\.?\d*|\.\d+)(?:[KMGTPE]i|[eE][+-]?\d{1,2}|[numkMGTPE])?)$
                                atMost:
                                  x-kubernetes-int-or-string: true
                                  maxLength: 64
                                  pattern: ^(?:[+-]?(?:\d+\.?\d*|\.\d+)(?:[KMGTPE]i|[eE][+-]?\d{1,2}|[numkMGTPE])?)$
                              anyOf:
                                - required:
                                    - atLeast
                                  maxProperties: 1
                                - required:
                                    - atMost
                                  maxProperties: 1
                                - required:
                                    - atLeast
                                    - atMost
                                  maxProperties: 2
                          pci:
                            description: A PCI ID as vendor:product in hex, such as "10de:2204". Either half may be *.
                            type: string
                            maxLength: 256
                            x-kubernetes-validations:
                              - rule: self.matches("^(?:,|[\\s ])*(?:(?:\\*|(?:0[xX])?(?:[0-9a-fA-F]{4}|\\*)[\\s ]*:[\\s ]*(?:0[xX])?(?:[0-9a-fA-F]{4}|\\*))[\\s ]*(?:,(?:,|[\\s ])*|$))+$")
                                message: A PCI ID as vendor:product in hex, such as "10de:2204". Either half may be *.
                          subsystem:
                            description: The name of a folder in /sys/class or /sys/bus, such as drm.
                            type: string
                            maxLength: 256
                            x-kubernetes-validations:
                              - rule: self.matches("^(?:,|[\\s ])*(?:(?:\\w[\\w.:+@-]*)[\\s ]*(?:,(?:,|[\\s ])*|$))+$")
                                message: The name of a folder in /sys/class or /sys/bus, such as drm.
                          name:
                            description: The kernel's name of a device of that subsystem, with * and ? as wildcards.
                            type: string
                            maxLength: 256
                            not:
                              pattern: ^\s*[“”„‘’][\s\S]*[“”‘’]\s*$
                            pattern: "[^\\s ]"
                    allOf:
                      - anyOf:
                          - required:
                              - usb
                          - required:
                              - pci
                          - required:
                              - subsystem
                          - required:
                              - class
                            properties:
                              class:
                                pattern: "[aA][uU][dD][iI][oO]|[cC][oO][mM][mM][uU][nN][iI][cC][aA][tT][iI][oO][nN][sS]|[hH][iI][dD]|[iI][mM][aA][gG][iI][nN][gG]|[pP][rR][iI][nN][tT][eE][rR]|[sS][tT][oO][rR][aA][gG][eE]|[sS][mM][aA][rR][tT][cC][aA][rR][dD]|[vV][iI][dD][eE][oO]|[wW][iI][rR][eE][lL][eE][sS][sS]"
                          - not:
                              required:
                                - attributes
                      - anyOf:
                          - required:
                              - usb
                          - required:
                              - pci
                          - required:
                              - subsystem
                          - required:
                              - class
                            properties:
                              class:
                                pattern: "[aA][uU][dD][iI][oO]|[cC][oO][mM][mM][uU][nN][iI][cC][aA][tT][iI][oO][nN][sS]|[hH][iI][dD]|[iI][mM][aA][gG][iI][nN][gG]|[pP][rR][iI][nN][tT][eE][rR]|[sS][tT][oO][rR][aA][gG][eE]|[sS][mM][aA][rR][tT][cC][aA][rR][dD]|[vV][iI][dD][eE][oO]|[wW][iI][rR][eE][lL][eE][sS][sS]"
                          - not:
                              required:
                                - not
                          - required:
                              - not
                            properties:
                              not:
                                required:
                                  - usb
                          - required:
                              - not
                            properties:
                              not:
                                required:
                                  - pci
                          - required:
                              - not
                            properties:
                              not:
                                required:
                                  - subsystem
                          - required:
                              - not
                            properties:
                              not:
                                required:
                                  - class
                                properties:
                                  class:
                                    pattern: "[aA][uU][dD][iI][oO]|[cC][oO][mM][mM][uU][nN][iI][cC][aA][tT][iI][oO][nN][sS]|[hH][iI][dD]|[iI][mM][aA][gG][iI][nN][gG]|[pP][rR][iI][nN][tT][eE][rR]|[sS][tT][oO][rR][aA][gG][eE]|[sS][mM][aA][rR][tT][cC][aA][rR][dD]|[vV][iI][dD][eE][oO]|[wW][iI][rR][eE][lL][eE][sS][sS]"
                          - not:
                              required:
                                - not
                              properties:
                                not:
                                  required:
                                    - attributes
                    x-kubernetes-validations:
                      - rule: '!(has(self.usb)) || (!has(self.class) || self.class.matches("^(?:,|[\\s ])*(?:(?:(?:0[xX])?[0-9a-fA-F]{2}|[aA][uU][dD][iI][oO]|[cC][oO][mM][mM][uU][nN][iI][cC][aA][tT][iI][oO][nN][sS]|[hH][iI][dD]|[iI][mM][aA][gG][iI][nN][gG]|[pP][rR][iI][nN][tT][eE][rR]|[sS][tT][oO][rR][aA][gG][eE]|[sS][mM][aA][rR][tT][cC][aA][rR][dD]|[vV][iI][dD][eE][oO]|[wW][iI][rR][eE][lL][eE][sS][sS])[\\s ]*(?:,(?:,|[\\s ])*|$))+$"))'
                        message: 'class: For USB, two hex digits such as "0e", or a name such as video. For PCI, 2, 4 or 6 hex digits such as "0300".'
                      - rule: '!(has(self.usb) && has(self.not)) || (!has(self.not.class) || self.not.class.matches("^(?:,|[\\s ])*(?:(?:(?:0[xX])?[0-9a-fA-F]{2}|[aA][uU][dD][iI][oO]|[cC][oO][mM][mM][uU][nN][iI][cC][aA][tT][iI][oO][nN][sS]|[hH][iI][dD]|[iI][mM][aA][gG][iI][nN][gG]|[pP][rR][iI][nN][tT][eE][rR]|[sS][tT][oO][rR][aA][gG][eE]|[sS][mM][aA][rR][tT][cC][aA][rR][dD]|[vV][iI][dD][eE][oO]|[wW][iI][rR][eE][lL][eE][sS][sS])[\\s ]*(?:,(?:,|[\\s ])*|$))+$"))'
                        message: 'class: For USB, two hex digits such as "0e", or a name such as video. For PCI, 2, 4 or 6 hex digits such as "0300".'
                        fieldPath: .not
                      - rule: '!(!has(self.usb) && has(self.pci)) || (!has(self.class) || self.class.matches("^(?:,|[\\s ])*(?:(?:(?:0[xX])?(?:[0-9a-fA-F]{2}){1,3})[\\s ]*(?:,(?:,|[\\s ])*|$))+$"))'
                        message: 'class: For USB, two hex digits such as "0e", or a name such as video. For PCI, 2, 4 or 6 hex digits such as "0300".'
                      - rule: '!(!has(self.usb) && has(self.pci) && has(self.not)) || (!has(self.not.class) || self.not.class.matches("^(?:,|[\\s ])*(?:(?:(?:0[xX])?(?:[0-9a-fA-F]{2}){1,3})[\\s ]*(?:,(?:,|[\\s ])*|$))+$"))'
                        message: 'class: For USB, two hex digits such as "0e", or a name such as video. For PCI, 2, 4 or 6 hex digits such as "0300".'
                        fieldPath: .not
                      - rule: '!(!has(self.usb) && !has(self.pci) && !has(self.subsystem) && (has(self.class) && self.class.matches("[aA][uU][dD][iI][oO]|[cC][oO][mM][mM][uU][nN][iI][cC][aA][tT][iI][oO][nN][sS]|[hH][iI][dD]|[iI][mM][aA][gG][iI][nN][gG]|[pP][rR][iI][nN][tT][eE][rR]|[sS][tT][oO][rR][aA][gG][eE]|[sS][mM][aA][rR][tT][cC][aA][rR][dD]|[vV][iI][dD][eE][oO]|[wW][iI][rR][eE][lL][eE][sS][sS]"))) || (!has(self.class) || self.class.matches("^(?:,|[\\s ])*(?:(?:(?:0[xX])?[0-9a-fA-F]{2}|[aA][uU][dD][iI][oO]|[cC][oO][mM][mM][uU][nN][iI][cC][aA][tT][iI][oO][nN][sS]|[hH][iI][dD]|[iI][mM][aA][gG][iI][nN][gG]|[pP][rR][iI][nN][tT][eE][rR]|[sS][tT][oO][rR][aA][gG][eE]|[sS][mM][aA][rR][tT][cC][aA][rR][dD]|[vV][iI][dD][eE][oO]|[wW][iI][rR][eE][lL][eE][sS][sS])[\\s ]*(?:,(?:,|[\\s ])*|$))+$"))'
                        message: 'class: For USB, two hex digits such as "0e", or a name such as video. For PCI, 2, 4 or 6 hex digits such as "0300".'
                      - rule: '!(!has(self.usb) && !has(self.pci) && !has(self.subsystem) && (has(self.class) && self.class.matches("[aA][uU][dD][iI][oO]|[cC][oO][mM][mM][uU][nN][iI][cC][aA][tT][iI][oO][nN][sS]|[hH][iI][dD]|[iI][mM][aA][gG][iI][nN][gG]|[pP][rR][iI][nN][tT][eE][rR]|[sS][tT][oO][rR][aA][gG][eE]|[sS][mM][aA][rR][tT][cC][aA][rR][dD]|[vV][iI][dD][eE][oO]|[wW][iI][rR][eE][lL][eE][sS][sS]")) && has(self.not)) || (!has(self.not.class) || self.not.class.matches("^(?:,|[\\s ])*(?:(?:(?:0[xX])?[0-9a-fA-F]{2}|[aA][uU][dD][iI][oO]|[cC][oO][mM][mM][uU][nN][iI][cC][aA][tT][iI][oO][nN][sS]|[hH][iI][dD]|[iI][mM][aA][gG][iI][nN][gG]|[pP][rR][iI][nN][tT][eE][rR]|[sS][tT][oO][rR][aA][gG][eE]|[sS][mM][aA][rR][tT][cC][aA][rR][dD]|[vV][iI][dD][eE][oO]|[wW][iI][rR][eE][lL][eE][sS][sS])[\\s ]*(?:,(?:,|[\\s ])*|$))+$"))'
                        message: 'class: For USB, two hex digits such as "0e", or a name such as video. For PCI, 2, 4 or 6 hex digits such as "0300".'
                        fieldPath: .not
                      - rule: '!(!has(self.usb) && !has(self.pci) && !has(self.subsystem) && !(has(self.class) && self.class.matches("[aA][uU][dD][iI][oO]|[cC][oO][mM][mM][uU][nN][iI][cC][aA][tT][iI][oO][nN][sS]|[hH][iI][dD]|[iI][mM][aA][gG][iI][nN][gG]|[pP][rR][iI][nN][tT][eE][rR]|[sS][tT][oO][rR][aA][gG][eE]|[sS][mM][aA][rR][tT][cC][aA][rR][dD]|[vV][iI][dD][eE][oO]|[wW][iI][rR][eE][lL][eE][sS][sS]"))) || (!has(self.class) || self.class.matches("^(?:,|[\\s ])*(?:(?:(?:0[xX])?(?:[0-9a-fA-F]{2}){1,3})[\\s ]*(?:,(?:,|[\\s ])*|$))+$"))'
                        message: 'class: For USB, two hex digits such as "0e", or a name such as video. For PCI, 2, 4 or 6 hex digits such as "0300".'
                      - rule: '!(!has(self.usb) && !has(self.pci) && !has(self.subsystem) && !(has(self.class) && self.class.matches("[aA][uU][dD][iI][oO]|[cC][oO][mM][mM][uU][nN][iI][cC][aA][tT][iI][oO][nN][sS]|[hH][iI][dD]|[iI][mM][aA][gG][iI][nN][gG]|[pP][rR][iI][nN][tT][eE][rR]|[sS][tT][oO][rR][aA][gG][eE]|[sS][mM][aA][rR][tT][cC][aA][rR][dD]|[vV][iI][dD][eE][oO]|[wW][iI][rR][eE][lL][eE][sS][sS]")) && has(self.not) && has(self.not.usb)) || (!has(self.not.class) || self.not.class.matches("^(?:,|[\\s ])*(?:(?:(?:0[xX])?[0-9a-fA-F]{2}|[aA][uU][dD][iI][oO]|[cC][oO][mM][mM][uU][nN][iI][cC][aA][tT][iI][oO][nN][sS]|[hH][iI][dD]|[iI][mM][aA][gG][iI][nN][gG]|[pP][rR][iI][nN][tT][eE][rR]|[sS][tT][oO][rR][aA][gG][eE]|[sS][mM][aA][rR][tT][cC][aA][rR][dD]|[vV][iI][dD][eE][oO]|[wW][iI][rR][eE][lL][eE][sS][sS])[\\s ]*(?:,(?:,|[\\s ])*|$))+$"))'
                        message: 'class: For USB, two hex digits such as "0e", or a name such as video. For PCI, 2, 4 or 6 hex digits such as "0300".'
                        fieldPath: .not
                      - rule: '!(!has(self.usb) && !has(self.pci) && !has(self.subsystem) && !(has(self.class) && self.class.matches("[aA][uU][dD][iI][oO]|[cC][oO][mM][mM][uU][nN][iI][cC][aA][tT][iI][oO][nN][sS]|[hH][iI][dD]|[iI][mM][aA][gG][iI][nN][gG]|[pP][rR][iI][nN][tT][eE][rR]|[sS][tT][oO][rR][aA][gG][eE]|[sS][mM][aA][rR][tT][cC][aA][rR][dD]|[vV][iI][dD][eE][oO]|[wW][iI][rR][eE][lL][eE][sS][sS]")) && has(self.not) && !has(self.not.usb) && has(self.not.pci)) || (!has(self.not.class) || self.not.class.matches("^(?:,|[\\s ])*(?:(?:(?:0[xX])?(?:[0-9a-fA-F]{2}){1,3})[\\s ]*(?:,(?:,|[\\s ])*|$))+$"))'
                        message: 'class: For USB, two hex digits such as "0e", or a name such as video. For PCI, 2, 4 or 6 hex digits such as "0300".'
                        fieldPath: .not
                      - rule: '!(!has(self.usb) && !has(self.pci) && !has(self.subsystem) && !(has(self.class) && self.class.matches("[aA][uU][dD][iI][oO]|[cC][oO][mM][mM][uU][nN][iI][cC][aA][tT][iI][oO][nN][sS]|[hH][iI][dD]|[iI][mM][aA][gG][iI][nN][gG]|[pP][rR][iI][nN][tT][eE][rR]|[sS][tT][oO][rR][aA][gG][eE]|[sS][mM][aA][rR][tT][cC][aA][rR][dD]|[vV][iI][dD][eE][oO]|[wW][iI][rR][eE][lL][eE][sS][sS]")) && has(self.not) && !has(self.not.usb) && !has(self.not.pci) && !has(self.not.subsystem) && (has(self.not.class) && self.not.class.matches("[aA][uU][dD][iI][oO]|[cC][oO][mM][mM][uU][nN][iI][cC][aA][tT][iI][oO][nN][sS]|[hH][iI][dD]|[iI][mM][aA][gG][iI][nN][gG]|[pP][rR][iI][nN][tT][eE][rR]|[sS][tT][oO][rR][aA][gG][eE]|[sS][mM][aA][rR][tT][cC][aA][rR][dD]|[vV][iI][dD][eE][oO]|[wW][iI][rR][eE][lL][eE][sS][sS]"))) || (!has(self.not.class) || self.not.class.matches("^(?:,|[\\s ])*(?:(?:(?:0[xX])?[0-9a-fA-F]{2}|[aA][uU][dD][iI][oO]|[cC][oO][mM][mM][uU][nN][iI][cC][aA][tT][iI][oO][nN][sS]|[hH][iI][dD]|[iI][mM][aA][gG][iI][nN][gG]|[pP][rR][iI][nN][tT][eE][rR]|[sS][tT][oO][rR][aA][gG][eE]|[sS][mM][aA][rR][tT][cC][aA][rR][dD]|[vV][iI][dD][eE][oO]|[wW][iI][rR][eE][lL][eE][sS][sS])[\\s ]*(?:,(?:,|[\\s ])*|$))+$"))'
                        message: 'class: For USB, two hex digits such as "0e", or a name such as video. For PCI, 2, 4 or 6 hex digits such as "0300".'
                        fieldPath: .not
                      - rule: '!(!has(self.usb) && !has(self.pci) && !has(self.subsystem) && !(has(self.class) && self.class.matches("[aA][uU][dD][iI][oO]|[cC][oO][mM][mM][uU][nN][iI][cC][aA][tT][iI][oO][nN][sS]|[hH][iI][dD]|[iI][mM][aA][gG][iI][nN][gG]|[pP][rR][iI][nN][tT][eE][rR]|[sS][tT][oO][rR][aA][gG][eE]|[sS][mM][aA][rR][tT][cC][aA][rR][dD]|[vV][iI][dD][eE][oO]|[wW][iI][rR][eE][lL][eE][sS][sS]")) && has(self.not) && !has(self.not.usb) && !has(self.not.pci) && !has(self.not.subsystem) && !(has(self.not.class) && self.not.class.matches("[aA][uU][dD][iI][oO]|[cC][oO][mM][mM][uU][nN][iI][cC][aA][tT][iI][oO][nN][sS]|[hH][iI][dD]|[iI][mM][aA][gG][iI][nN][gG]|[pP][rR][iI][nN][tT][eE][rR]|[sS][tT][oO][rR][aA][gG][eE]|[sS][mM][aA][rR][tT][cC][aA][rR][dD]|[vV][iI][dD][eE][oO]|[wW][iI][rR][eE][lL][eE][sS][sS]"))) || (!has(self.not.class) || self.not.class.matches("^(?:,|[\\s ])*(?:(?:(?:0[xX])?(?:[0-9a-fA-F]{2}){1,3})[\\s ]*(?:,(?:,|[\\s ])*|$))+$"))'
                        message: 'class: For USB, two hex digits such as "0e", or a name such as video. For PCI, 2, 4 or 6 hex digits such as "0300".'
                        fieldPath: .not
                      - rule: "!(has(self.usb)) || (!has(self.pci) && !has(self.subsystem) && !has(self.name))"
                        message: a usb match takes only usb, class, manufacturer, product, serial, port, driver, interface, attributes
                      - rule: "!(has(self.usb) && has(self.not)) || (!has(self.not.pci) && !has(self.not.subsystem) && !has(self.not.name))"
                        message: a usb match takes only usb, class, manufacturer, product, serial, port, driver, interface, attributes
                        fieldPath: .not
                      - rule: "!(!has(self.usb) && has(self.pci)) || (!has(self.usb) && !has(self.manufacturer) && !has(self.product) && !has(self.serial) && !has(self.interface) && !has(self.subsystem) && !has(self.name))"
                        message: a pci match takes only class, port, driver, attributes, pci
                      - rule: "!(!has(self.usb) && has(self.pci) && has(self.not)) || (!has(self.not.usb) && !has(self.not.manufacturer) && !has(self.not.product) && !has(self.not.serial) && !has(self.not.interface) && !has(self.not.subsystem) && !has(self.not.name))"
                        message: a pci match takes only class, port, driver, attributes, pci
                        fieldPath: .not
                      - rule: "!(!has(self.usb) && !has(self.pci) && has(self.subsystem)) || (!has(self.usb) && !has(self.class) && !has(self.manufacturer) && !has(self.product) && !has(self.serial) && !has(self.port) && !has(self.interface) && !has(self.pci))"
                        message: a subsystem match takes only driver, attributes, subsystem, name
                      - rule: "!(!has(self.usb) && !has(self.pci) && has(self.subsystem) && has(self.not)) || (!has(self.not.usb) && !has(self.not.class) && !has(self.not.manufacturer) && !has(self.not.product) && !has(self.not.serial) && !has(self.not.port) && !has(self.not.interface) && !has(self.not.pci))"
                        message: a subsystem match takes only driver, attributes, subsystem, name
                        fieldPath: .not
                      - rule: '!(!has(self.usb) && !has(self.pci) && !has(self.subsystem) && (has(self.class) && self.class.matches("[aA][uU][dD][iI][oO]|[cC][oO][mM][mM][uU][nN][iI][cC][aA][tT][iI][oO][nN][sS]|[hH][iI][dD]|[iI][mM][aA][gG][iI][nN][gG]|[pP][rR][iI][nN][tT][eE][rR]|[sS][tT][oO][rR][aA][gG][eE]|[sS][mM][aA][rR][tT][cC][aA][rR][dD]|[vV][iI][dD][eE][oO]|[wW][iI][rR][eE][lL][eE][sS][sS]"))) || (!has(self.pci) && !has(self.subsystem) && !has(self.name))'
                        message: a usb match takes only usb, class, manufacturer, product, serial, port, driver, interface, attributes
                      - rule: '!(!has(self.usb) && !has(self.pci) && !has(self.subsystem) && (has(self.class) && self.class.matches("[aA][uU][dD][iI][oO]|[cC][oO][mM][mM][uU][nN][iI][cC][aA][tT][iI][oO][nN][sS]|[hH][iI][dD]|[iI][mM][aA][gG][iI][nN][gG]|[pP][rR][iI][nN][tT][eE][rR]|[sS][tT][oO][rR][aA][gG][eE]|[sS][mM][aA][rR][tT][cC][aA][rR][dD]|[vV][iI][dD][eE][oO]|[wW][iI][rR][eE][lL][eE][sS][sS]")) && has(self.not)) || (!has(self.not.pci) && !has(self.not.subsystem) && !has(self.not.name))'
                        message: a usb match takes only usb, class, manufacturer, product, serial, port, driver, interface, attributes
                        fieldPath: .not
                      - rule: '!(!has(self.usb) && !has(self.pci) && !has(self.subsystem) && !(has(self.class) && self.class.matches("[aA][uU][dD][iI][oO]|[cC][oO][mM][mM][uU][nN][iI][cC][aA][tT][iI][oO][nN][sS]|[hH][iI][dD]|[iI][mM][aA][gG][iI][nN][gG]|[pP][rR][iI][nN][tT][eE][rR]|[sS][tT][oO][rR][aA][gG][eE]|[sS][mM][aA][rR][tT][cC][aA][rR][dD]|[vV][iI][dD][eE][oO]|[wW][iI][rR][eE][lL][eE][sS][sS]"))) || (!has(self.usb) && !has(self.pci) && !has(self.subsystem) && !has(self.name))'
                        message: a match without usb, pci or subsystem takes only class, manufacturer, product, serial, port, driver, interface
                      - rule: '!(!has(self.usb) && !has(self.pci) && !has(self.subsystem) && !(has(self.class) && self.class.matches("[aA][uU][dD][iI][oO]|[cC][oO][mM][mM][uU][nN][iI][cC][aA][tT][iI][oO][nN][sS]|[hH][iI][dD]|[iI][mM][aA][gG][iI][nN][gG]|[pP][rR][iI][nN][tT][eE][rR]|[sS][tT][oO][rR][aA][gG][eE]|[sS][mM][aA][rR][tT][cC][aA][rR][dD]|[vV][iI][dD][eE][oO]|[wW][iI][rR][eE][lL][eE][sS][sS]")) && has(self.not) && has(self.not.usb)) || (!has(self.not.pci) && !has(self.not.subsystem) && !has(self.not.name))'
                        message: a usb match takes only usb, class, manufacturer, product, serial, port, driver, interface, attributes
                        fieldPath: .not
                      - rule: '!(!has(self.usb) && !has(self.pci) && !has(self.subsystem) && !(has(self.class) && self.class.matches("[aA][uU][dD][iI][oO]|[cC][oO][mM][mM][uU][nN][iI][cC][aA][tT][iI][oO][nN][sS]|[hH][iI][dD]|[iI][mM][aA][gG][iI][nN][gG]|[pP][rR][iI][nN][tT][eE][rR]|[sS][tT][oO][rR][aA][gG][eE]|[sS][mM][aA][rR][tT][cC][aA][rR][dD]|[vV][iI][dD][eE][oO]|[wW][iI][rR][eE][lL][eE][sS][sS]")) && has(self.not) && !has(self.not.usb) && has(self.not.pci)) || (!has(self.not.usb) && !has(self.not.manufacturer) && !has(self.not.product) && !has(self.not.serial) && !has(self.not.interface) && !has(self.not.subsystem) && !has(self.not.name))'
                        message: a pci match takes only class, port, driver, attributes, pci
                        fieldPath: .not
                      - rule: '!(!has(self.usb) && !has(self.pci) && !has(self.subsystem) && !(has(self.class) && self.class.matches("[aA][uU][dD][iI][oO]|[cC][oO][mM][mM][uU][nN][iI][cC][aA][tT][iI][oO][nN][sS]|[hH][iI][dD]|[iI][mM][aA][gG][iI][nN][gG]|[pP][rR][iI][nN][tT][eE][rR]|[sS][tT][oO][rR][aA][gG][eE]|[sS][mM][aA][rR][tT][cC][aA][rR][dD]|[vV][iI][dD][eE][oO]|[wW][iI][rR][eE][lL][eE][sS][sS]")) && has(self.not) && !has(self.not.usb) && !has(self.not.pci) && has(self.not.subsystem)) || (!has(self.not.usb) && !has(self.not.class) && !has(self.not.manufacturer) && !has(self.not.product) && !has(self.not.serial) && !has(self.not.port) && !has(self.not.interface) && !has(self.not.pci))'
                        message: a subsystem match takes only driver, attributes, subsystem, name
                        fieldPath: .not
                      - rule: '!(!has(self.usb) && !has(self.pci) && !has(self.subsystem) && !(has(self.class) && self.class.matches("[aA][uU][dD][iI][oO]|[cC][oO][mM][mM][uU][nN][iI][cC][aA][tT][iI][oO][nN][sS]|[hH][iI][dD]|[iI][mM][aA][gG][iI][nN][gG]|[pP][rR][iI][nN][tT][eE][rR]|[sS][tT][oO][rR][aA][gG][eE]|[sS][mM][aA][rR][tT][cC][aA][rR][dD]|[vV][iI][dD][eE][oO]|[wW][iI][rR][eE][lL][eE][sS][sS]")) && has(self.not) && !has(self.not.usb) && !has(self.not.pci) && !has(self.not.subsystem) && (has(self.not.class) && self.not.class.matches("[aA][uU][dD][iI][oO]|[cC][oO][mM][mM][uU][nN][iI][cC][aA][tT][iI][oO][nN][sS]|[hH][iI][dD]|[iI][mM][aA][gG][iI][nN][gG]|[pP][rR][iI][nN][tT][eE][rR]|[sS][tT][oO][rR][aA][gG][eE]|[sS][mM][aA][rR][tT][cC][aA][rR][dD]|[vV][iI][dD][eE][oO]|[wW][iI][rR][eE][lL][eE][sS][sS]"))) || (!has(self.not.pci) && !has(self.not.subsystem) && !has(self.not.name))'
                        message: a usb match takes only usb, class, manufacturer, product, serial, port, driver, interface, attributes
                        fieldPath: .not
                      - rule: '!(!has(self.usb) && !has(self.pci) && !has(self.subsystem) && !(has(self.class) && self.class.matches("[aA][uU][dD][iI][oO]|[cC][oO][mM][mM][uU][nN][iI][cC][aA][tT][iI][oO][nN][sS]|[hH][iI][dD]|[iI][mM][aA][gG][iI][nN][gG]|[pP][rR][iI][nN][tT][eE][rR]|[sS][tT][oO][rR][aA][gG][eE]|[sS][mM][aA][rR][tT][cC][aA][rR][dD]|[vV][iI][dD][eE][oO]|[wW][iI][rR][eE][lL][eE][sS][sS]")) && has(self.not) && !has(self.not.usb) && !has(self.not.pci) && !has(self.not.subsystem) && !(has(self.not.class) && self.not.class.matches("[aA][uU][dD][iI][oO]|[cC][oO][mM][mM][uU][nN][iI][cC][aA][tT][iI][oO][nN][sS]|[hH][iI][dD]|[iI][mM][aA][gG][iI][nN][gG]|[pP][rR][iI][nN][tT][eE][rR]|[sS][tT][oO][rR][aA][gG][eE]|[sS][mM][aA][rR][tT][cC][aA][rR][dD]|[vV][iI][dD][eE][oO]|[wW][iI][rR][eE][lL][eE][sS][sS]"))) || (!has(self.not.usb) && !has(self.not.pci) && !has(self.not.subsystem) && !has(self.not.name))'
                        message: a match without usb, pci or subsystem takes only class, manufacturer, product, serial, port, driver, interface
                        fieldPath: .not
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
                        pattern: ^(?:[\s ]*(?:[A-Za-z0-9](?:[\w.-]{0,61}[A-Za-z0-9])?[\s ]*)?)$
                      x-kubernetes-validations:
                        - rule: self.all(key, key.matches("^(?:[a-z0-9]+(?:(?:-+|\\.)[a-z0-9]+)*/)?[A-Za-z0-9](?:[\\w.-]{0,61}[A-Za-z0-9])?$"))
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
                      description: A further path in the container, below /dev, such as /dev/ttyUSB0.
                      type: string
                      maxLength: 255
                      not:
                        pattern: ^/dev/(?:(?:null|zero|full|random|urandom|tty|console|ptmx|core|stdin|stdout|stderr|termination-log|pts|shm|mqueue|fd|hwlabel|bus/usb)(?:/|$)|(?:bus|serial|serial/by-id|dri|snd|dvb|accel|input)$)
                      x-kubernetes-validations:
                        - rule: self.matches("^(?:/dev(?:/\\w[\\w.:,+@=#-]*)+)$")
                          message: A further path in the container, below /dev, such as /dev/ttyUSB0.
                    files:
                      description: Only these kinds of file.
                      type: array
                      minItems: 1
                      maxItems: 32
                      items:
                        type: string
                        enum:
                          - serial
                          - video
                          - usb
                          - drm
                          - render
                          - accel
                          - sound
                          - hidraw
                          - dvb
                          - other
                    with:
                      description: Names whose devices every holder gets too.
                      type: array
                      maxItems: 32
                      items:
                        description: Names whose devices every holder gets too.
                        type: string
                        maxLength: 256
                        x-kubernetes-validations:
                          - rule: self.matches("^(?:,|[\\s ])*(?:(?:[A-Za-z0-9](?:[\\w-]{0,55}[A-Za-z0-9])?)[\\s ]*(?:,(?:,|[\\s ])*|$))+$")
                            message: Names whose devices every holder gets too.
          x-kubernetes-validations:
            - rule: self.metadata.name.matches("^[A-Za-z0-9](?:[\\w-]{0,55}[A-Za-z0-9])?$")
              message: "expected a name such as zigbee: up to 57 letters, digits, - and _, with no dot"
            - rule: (has(self.spec.extend) && self.spec.extend) || !(self.metadata.name in ["airspy","audio","bluetooth","camera","cec","coral","dvb","fuse","gps","gpu-amd","gpu-intel","gpu-nvidia","hackrf","hailo","kfd","kvm","movidius","npu-intel","printer","rtl-sdr","sdrplay","tun","ups","yubihsm","zigbee","zwave"])
              message: "the catalog has this name; set spec.extend: true, or choose another name"
            - rule: '!(has(self.spec.extend) && self.spec.extend) || self.metadata.name in ["airspy","audio","bluetooth","camera","cec","coral","dvb","fuse","gps","gpu-amd","gpu-intel","gpu-nvidia","hackrf","hailo","kfd","kvm","movidius","npu-intel","printer","rtl-sdr","sdrplay","tun","ups","yubihsm","zigbee","zwave"]'
              message: the catalog has no such name to extend; leave out spec.extend
            - rule: (has(self.spec.extend) && self.spec.extend) || has(self.spec.match)
              message: 'a rule needs spec.match, such as [{usb: "10c4:ea60"}]'
            - rule: "!has(self.spec.expect) || size(self.metadata.name) <= 55"
              message: the label NAME.missing has room for a name of 55 characters; shorten the name
