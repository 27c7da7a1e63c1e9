{{/* Written by `npm run manifests` from agent/core/config and the catalog. */}}

{{- define "hwlabel.configKeys" -}}
["prefix","serials","catalog","usbSource","pciClasses","formats","nudlPrefix","nfdRules","removalGrace","bootGrace","pollSchedule","deviceAnnotation","deviceRules","events","logLevel","rules","exclude","offer","expect"]
{{- end -}}

{{- define "hwlabel.catalogNames" -}}
["airspy","audio","bluetooth","camera","cec","coral","dvb","fuse","gps","gpu-amd","gpu-intel","gpu-nvidia","hackrf","hailo","kfd","kvm","movidius","npu-amd","npu-intel","printer","rtl-sdr","sdrplay","tun","ups","yubihsm","zigbee","zwave"]
{{- end -}}

{{- define "hwlabel.attributePatterns" -}}
["^(?:\\w[\\w.:,+@-]*(?:/\\w[\\w.:,+@-]*)*)$"]
{{- end -}}
