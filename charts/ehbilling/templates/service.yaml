{{- range $name, $enabled := dict "metrics" true "webhook" .Values.webhook.enabled "console" .Values.console.enabled }}
{{- if $enabled }}
{{- $port := eq $name "metrics" | ternary "http" $name }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "ehbilling.fullname" $ }}-{{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "ehbilling.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $name }}
spec:
  # A source outage makes every pod unready, but metrics, webhooks and the console must stay reachable.
  publishNotReadyAddresses: true
  selector: {{- include "ehbilling.selector" $ | nindent 4 }}
  ports:
    - name: http
      port: {{ get $.Values.ports $port }}
      targetPort: {{ $port }}
{{- end }}
{{- end }}
