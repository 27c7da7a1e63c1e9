{{- if include "hwlabel.hasDra" . -}}
{{- $version := .Capabilities.KubeVersion.Version -}}
{{- /* `helm template` assumes every API that Helm itself knows, whatever the version. */ -}}
{{- if not (and (.Capabilities.APIVersions.Has "resource.k8s.io/v1") (semverCompare ">=1.34.0-0" $version)) -}}
  {{- fail (printf "plugin.api: dra needs the API resource.k8s.io/v1, of Kubernetes 1.34 and later, and this cluster (%s) does not serve it; set plugin.api=device-plugin. With `helm template`, give --kube-version and --api-versions=resource.k8s.io/v1" $version) -}}
{{- end -}}
{{- $driver := trimSuffix "/" .Values.prefix -}}
{{- if gt (len $driver) 63 }}{{ fail "prefix: with plugin.api: dra it names the driver, so it may have at most 63 characters" }}{{ end -}}
{{- /* The API server drops the field unless the gate DRAExtendedResource is on, as it is by default from 1.36. */ -}}
{{- $extended := .Values.plugin.extendedResources -}}
{{- if kindIs "invalid" $extended }}{{ $extended = semverCompare ">=1.36.0-0" $version }}{{ end -}}
{{- $taken := dict -}}
{{- range $name := include "hwlabel.namesIn" .Values.offer | fromJsonArray }}
{{- $class := printf "%s.%s" (regexReplaceAll `-*\.[-.]*` (lower $name | replace "_" "-") ".") $driver }}
{{- with get $taken $class }}{{ fail (printf "offer: %s and %s would both be the DeviceClass %s; rename one" . $name $class) }}{{ end }}
{{- $_ := set $taken $class $name }}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
{{ include "hwlabel.metadata" (dict "root" $ "component" "plugin" "name" $class "namespace" "") }}
spec:
  {{- if $extended }}
  extendedResourceName: {{ print $driver "/" $name | quote }}
  {{- end }}
  selectors:
    # The driver comes first: another driver's device has no such attribute, and reading it would fail the claim.
    - cel:
        expression: device.driver == {{ quote $driver }} && device.attributes[{{ quote $driver }}].name == {{ quote $name }}
{{- end }}
{{- end }}
