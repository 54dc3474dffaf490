{{- $paths := dict "webhook" (dict "/webhooks/stripe" "Exact") "console" (dict "/" "Prefix") }}
{{- if .Values.settings.PUBLIC_URL }}
{{- $_ := set $paths.webhook "/pay" "Prefix" }}
{{- end }}
{{- range $name := list "webhook" "console" }}
{{- $ingress := (get $.Values $name).ingress | default dict }}
{{- if $ingress.host }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "ehbilling.fullname" $ }}-{{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "ehbilling.labels" $ | nindent 4 }}
  {{- with $ingress.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ quote $ingress.host }}]
      {{- with $ingress.tlsSecretName }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ quote $ingress.host }}
      http:
        paths:
          {{- range $path, $type := get $paths $name }}
          - path: {{ $path }}
            pathType: {{ $type }}
            backend:
              service:
                name: {{ include "ehbilling.fullname" $ }}-{{ $name }}
                port:
                  name: http
          {{- end }}
{{- end }}
{{- end }}
