{{/*
The entries of consumerGroups as a JSON array of {id, fullname, replicas, settings, secrets},
with each entry's values overriding the release's. Settings are strings; unset ones are omitted.
*/}}
{{- define "ehbilling.groups" -}}
{{- $sourceOf := dict "EVENTHUB" "eventhubs" "BLOB" "eventhubs" "KAFKA" "kafka" "RABBITMQ" "rabbitmq" -}}
{{- $groups := list -}}
{{- range $entry := .Values.consumerGroups -}}
  {{- $source := dig "settings" "SOURCE" "" $entry | default $.Values.settings.SOURCE -}}
  {{- $group := dict "settings" dict "secrets" dict -}}
  {{- range $kind, $merged := $group -}}
    {{- range $layer := list $.Values $entry -}}
      {{- range $name, $value := get $layer $kind | default dict -}}
        {{- if eq $kind "secrets" -}}
          {{- $value = and $value (dict "name" $value.name "key" ($value.key | default $name)) -}}
        {{- else -}}
          {{- $value = include "ehbilling.text" (list $value) -}}
        {{- end -}}
        {{- $owner := get $sourceOf (splitList "_" $name | first) | default $source -}}
        {{- if and $value (eq $owner $source) -}}
          {{- $_ := set $merged $name $value -}}
        {{- else -}}
          {{- $_ := unset $merged $name -}}
        {{- end -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- $_ := set $group.settings "SOURCE" $source -}}
  {{- if ne $source "rabbitmq" -}}
    {{- $_ := set $group.settings "CONSUMER_GROUP" $entry.name -}}
  {{- end -}}
  {{- $id := $entry.id | default (regexReplaceAll "[^a-z0-9]+" (lower $entry.name) "-" | trimAll "-" | trunc 20 | trimSuffix "-") -}}
  {{- $_ = set $group "id" $id -}}
  {{- $_ = set $group "fullname" (printf "%s-%s" (include "ehbilling.fullname" $) $id) -}}
  {{- $_ = set $group "replicas" (dig "replicas" $.Values.replicas $entry) -}}
  {{- $groups = append $groups $group -}}
{{- end -}}
{{- toJson $groups -}}
{{- end -}}

{{/* Takes (list value). Numbers go through JSON, since a template prints a million as 1e+06. */}}
{{- define "ehbilling.text" -}}
{{- $value := first . -}}
{{- if kindIs "string" $value -}}{{ trim $value }}
{{- else if kindIs "slice" $value -}}{{ join "," $value }}
{{- else if not (kindIs "invalid" $value) -}}{{ toJson $value }}
{{- end -}}
{{- end -}}

{{/* A duration, which may start with days, in milliseconds. Helm reads durations only as offsets from a date. */}}
{{- define "ehbilling.milliseconds" -}}
{{- $days := regexFind "^[0-9]+d" . -}}
{{- $rest := (mustToDate "2006Z07" "1970Z" | mustDateModify (print "0s" (trimPrefix $days .))).UnixMilli -}}
{{- trimSuffix "d" $days | atoi | mul 86400000 | add $rest -}}
{{- end -}}
