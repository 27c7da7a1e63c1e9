{{/* Takes (list path value). Helm has parsed the values by now, and 0200, 128 and 0x80 are all one number. */}}
{{- define "hwlabel.requireText" -}}
{{- $path := first . -}}
{{- $value := last . -}}
{{- if kindIs "map" $value -}}
  {{- /* These fields of a match are numbers, however they are written. */ -}}
  {{- $texts := hasPrefix "nfdRules" $path | ternary $value (omit $value "interface" "atLeast" "atMost") -}}
  {{- range $key, $item := $texts }}{{ include "hwlabel.requireText" (list (printf "%s.%s" $path $key) $item) }}{{ end -}}
{{- else if kindIs "slice" $value -}}
  {{- range $index, $item := $value }}{{ include "hwlabel.requireText" (list (printf "%s[%d]" $path $index) $item) }}{{ end -}}
{{- else if not (or (kindIs "string" $value) (kindIs "invalid" $value)) -}}
  {{- $kind := kindIs "bool" $value | ternary "boolean" "number" -}}
  {{- fail (printf "%s: Helm read this as the %s %v and lost how it was written; quote it in the values file, or use --set-string" $path $kind $value) -}}
{{- end -}}
{{- end -}}

{{/* Takes a value that is a list, one entry or nothing, and gives a JSON list of maps. A name alone becomes {name: NAME}. */}}
{{- define "hwlabel.entries" -}}
{{- $entries := list -}}
{{- range kindIs "slice" . | ternary . (kindIs "invalid" . | ternary list (list .)) -}}
  {{- $entries = append $entries (kindIs "map" . | ternary . (dict "name" .)) -}}
{{- end -}}
{{- toJson $entries -}}
{{- end -}}

{{/* The agent's checks that compare one entry with another, which values.schema.json cannot. */}}
{{- define "hwlabel.checkNames" -}}
{{- $catalog := include "hwlabel.catalogNames" . | fromJsonArray -}}
{{- $rules := dict -}}
{{- range $index, $rule := .Values.rules -}}
  {{- if hasKey $rules .name -}}
    {{- fail (printf "rules[%d]: the name %s is taken at rules[%d]; list alternatives under one match" $index .name (get $rules .name)) -}}
  {{- else if and .extend (not (has .name $catalog)) -}}
    {{- fail (printf "rules[%d]: the catalog has no %s to extend; leave out extend" $index .name) -}}
  {{- end -}}
  {{- $_ := set $rules .name $index -}}
{{- end -}}

{{- $formats := .Values.formats | join "," | nospace | splitList "," -}}
{{- range $key := list "offer" "expect" -}}
  {{- range $index, $entry := include "hwlabel.entries" (index $.Values $key) | fromJsonArray -}}
    {{- if not (has "hwlabel" $formats) -}}
      {{- fail (printf "%s[%d]: no device is named %s unless formats includes hwlabel" $key $index .name) -}}
    {{- else if hasKey $rules .name -}}
    {{- else if not (has .name $catalog) -}}
      {{- fail (printf "%s[%d]: no rule or catalog entry is named %s; the catalog has %s" $key $index .name (join ", " $catalog)) -}}
    {{- else if eq (toString $.Values.catalog) "false" -}}
      {{- fail (printf "%s[%d]: %s is a name of the catalog, which is turned off" $key $index .name) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- $offers := include "hwlabel.entries" .Values.offer | fromJsonArray -}}
{{- range $index, $offer := $offers -}}
  {{- range include "hwlabel.entries" (get $offer "with" | default list) | fromJsonArray -}}
    {{- range $name := regexFindAll `[\w-]+` .name -1 -}}
      {{- if not (or (hasKey $rules $name) (and (has $name $catalog) (ne (toString $.Values.catalog) "false"))) -}}
        {{- fail (printf "offer[%d].with: no rule or catalog entry is named %s" $index $name) -}}
      {{- end -}}
      {{- range $offers -}}
        {{- if eq .name $name }}{{ fail (printf "offer[%d].with: %s is itself offered, so it cannot be in a with" $index $name) }}{{ end -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- $offered := dict -}}
{{- range $index, $offer := $offers -}}
  {{- $label := lower .name | replace "_" "-" -}}
  {{- with get $offered $label -}}
    {{- $alike := eq .name $offer.name | ternary "" (printf ", and a DeviceClass cannot tell %s from it" $offer.name) -}}
    {{- fail (printf "offer[%d]: %s is offered at offer[%d] already%s" $index .name .index $alike) -}}
  {{- end -}}
  {{- $_ := set $offered $label (dict "name" .name "index" $index) -}}
{{- end -}}
{{- end -}}

{{- define "hwlabel.config" -}}
{{- range $key, $value := pick .Values "exclude" "pciClasses" -}}
  {{- include "hwlabel.requireText" (list $key $value) -}}
{{- end -}}
{{- range $key, $value := pick .Values "rules" "offer" "expect" -}}
  {{- range $index, $entry := include "hwlabel.entries" $value | fromJsonArray -}}
    {{- include "hwlabel.requireText" (list (printf "%s[%d]" $key $index) (omit $entry "extend" "shares" "atLeast")) -}}
  {{- end -}}
{{- end -}}
{{- include "hwlabel.checkNames" . -}}
{{- $config := dict -}}
{{- range $key := include "hwlabel.configKeys" . | fromJsonArray -}}
  {{- $value := index $.Values $key -}}
  {{- if not (kindIs "invalid" $value) }}{{ $_ := set $config $key $value }}{{ end -}}
{{- end -}}
{{- /* Helm reads an unquoted off as false. */ -}}
{{- if kindIs "bool" .Values.deviceAnnotation }}{{ $_ := set $config "deviceAnnotation" "off" }}{{ end -}}
{{- /* An unused feature adds nothing, so that an image that lacks it can read the config during a rollout. */ -}}
{{- range $key := list "rules" "exclude" "offer" "expect" }}{{ if not (get $config $key) }}{{ $_ := unset $config $key }}{{ end }}{{ end -}}
{{- if not (include "hwlabel.deviceRules" .) }}{{ $_ := unset $config "deviceRules" }}{{ end -}}
{{- $_ := unset $config "nfdRules" -}}
{{- if .Values.nfdRules }}{{ $_ := set $config "nfdRules" "nfd-rules.yaml" }}{{ end -}}
{{- toYaml $config -}}
{{- end -}}

{{/* nfdRules as a file. Text is passed on untouched, so its unquoted IDs survive. */}}
{{- define "hwlabel.nfdText" -}}
{{- if kindIs "string" .Values.nfdRules -}}
  {{- .Values.nfdRules -}}
{{- else -}}
  {{- range $index, $object := .Values.nfdRules | default list -}}
    {{- include "hwlabel.requireText" (list (printf "nfdRules[%d].spec" $index) $object.spec) -}}
    {{- printf "---\n%s\n" (toYaml $object) -}}
  {{- end -}}
{{- end -}}
{{- end -}}
