{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "ehbilling.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "ehbilling.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "ehbilling.selector" . | nindent 6 }}
  policyTypes: [Ingress{{ if $policy.egress }}, Egress{{ end }}]
  ingress:
    {{- range $port, $peers := dict "http" $policy.metricsFrom "webhook" (and .Values.webhook.enabled $policy.webhookFrom) "console" (and .Values.console.enabled $policy.consoleFrom) }}
    {{- /* A rule without peers would allow all sources. */}}
    {{- with $peers }}
    - ports:
        - port: {{ get $.Values.ports $port }}
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
    {{- end }}
  {{- with $policy.egress }}
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
