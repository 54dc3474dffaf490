{{- if .Values.migration.enabled }}
{{- $name := printf "%s-migrate" (include "ehbilling.fullname" .) }}
{{- $settings := pick (include "ehbilling.groups" . | fromJsonArray | first).settings "DATABASE_AUTH" "LOG_LEVEL" }}
{{- $secrets := dict "DATABASE_URL" (.Values.migration.databaseUrl | default .Values.secrets.DATABASE_URL) }}
{{- $clientId := .Values.migration.clientId | default .Values.workloadIdentity.clientId }}
{{- $podLabels := merge (dict "app.kubernetes.io/component" "migration") (include "ehbilling.labels" . | fromYaml) .Values.podLabels }}
{{- if $clientId }}{{ $_ := set $podLabels "azure.workload.identity/use" "true" }}{{ end }}
# The pods' ServiceAccount does not exist yet when a pre-install hook runs.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "ehbilling.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    {{- include "ehbilling.identityAnnotations" (list . $clientId) | nindent 4 }}
automountServiceAccountToken: false
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "ehbilling.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    metadata:
      labels: {{- toYaml $podLabels | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "ehbilling.podSpec" . | nindent 6 }}
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      {{- include "ehbilling.volumes" (list $ $secrets) | nindent 6 }}
      containers:
        - {{ include "ehbilling.container" (list . "migrate" $settings $secrets) | indent 10 | trim }}
{{- end }}
