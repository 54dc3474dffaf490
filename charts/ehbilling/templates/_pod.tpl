{{/* What the pods of `run` and `migrate` have in common. */}}

{{- define "ehbilling.podSpec" -}}
# Service link variables would also start with EHBILLING_ and be read as settings.
enableServiceLinks: false
automountServiceAccountToken: false
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $.Values $field }}
{{ dict $field . | toYaml }}
{{- end }}
{{- end }}
{{- end -}}

{{/* Takes (list $ command settings secrets). Ends inside `env`, so that a caller can add to it. */}}
{{- define "ehbilling.container" -}}
{{- $values := (first .).Values -}}
{{- $image := $values.image -}}
name: ehbilling
{{- if $image.digest }}
image: {{ printf "%s@%s" $image.repository $image.digest | quote }}
{{- else }}
image: {{ printf "%s:%s" $image.repository ($image.tag | default (first .).Chart.AppVersion | replace "+" "_") | quote }}
{{- end }}
imagePullPolicy: {{ $image.pullPolicy }}
args: [{{ index . 1 }}]
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
resources: {{- toYaml $values.resources | nindent 2 }}
volumeMounts:
  # Mount the whole directory: a subPath mount does not receive Secret updates.
  - name: secrets
    mountPath: /etc/ehbilling
    readOnly: true
  {{- with $values.extraVolumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
env:
  - name: GOMEMLIMIT
    value: {{ include "ehbilling.goMemoryLimit" $values.resources.limits.memory }}
  {{- range $name, $value := index . 2 }}
  - name: EHBILLING_{{ $name }}
    {{- /* Kubernetes would expand $(NAME) and unescape $$ to $. */}}
    value: {{ regexMatch `\$[$(]` $value | ternary (replace "$" "$$" $value) $value | quote }}
  {{- end }}
  {{- range $name, $_ := index . 3 }}
  - name: EHBILLING_{{ $name }}_FILE
    value: /etc/ehbilling/{{ $name }}
  {{- end }}
  {{- with $values.extraEnv }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{/* Takes a list of the root context and a map of secrets. */}}
{{- define "ehbilling.volumes" -}}
volumes:
  - name: secrets
    projected:
      defaultMode: 288 # 0440
      sources:
        {{- range $name, $secret := last . }}
        - secret:
            name: {{ $secret.name | quote }}
            items:
              - key: {{ $secret.key | default $name | quote }}
                path: {{ $name }}
        {{- end }}
  {{- with (first .).Values.extraVolumes }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{/* 80% of a memory quantity, so that garbage collection intensifies before the container is OOM-killed. */}}
{{- define "ehbilling.goMemoryLimit" -}}
{{- $unit := regexFind "[MG]i?$" . -}}
{{- $bytes := get (dict "M" 1000000 "Mi" 1048576 "G" 1000000000 "Gi" 1073741824) $unit -}}
{{- divf (mulf (trimSuffix $unit .) $bytes 0.8) 1048576 | int }}MiB
{{- end -}}

{{/* Takes (list $ clientId). */}}
{{- define "ehbilling.identityAnnotations" -}}
{{- with last . -}}
azure.workload.identity/client-id: {{ quote . }}
{{- with (first $).Values.workloadIdentity.tenantId }}
azure.workload.identity/tenant-id: {{ quote . }}
{{- end }}
{{- end -}}
{{- end -}}
