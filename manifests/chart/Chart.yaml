apiVersion: v2
name: hwlabel
description: Keeps each Node labelled with its USB, PCI and other devices
type: application
version: 0.2.0
appVersion: 0.2.0
keywords: [usb, pci, hardware, node-labels]
