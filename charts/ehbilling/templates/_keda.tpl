{{/*
How KEDA reads a group's backlog. Each takes (list .Values group) and returns the trigger's
`type` and `metadata`, and the authentication parameters: `secrets` (parameter: setting),
`plain` (parameter: value) and `identity`.
*/}}

{{- define "ehbilling.keda.eventhubs" -}}
{{- $v := first . }}{{ $s := (last .).settings -}}
type: azure-eventhub
metadata:
  unprocessedEventThreshold: "{{ int $v.keda.backlogPerPod }}"
  checkpointStrategy: blobMetadata
  consumerGroup: {{ quote $s.CONSUMER_GROUP }}
  blobContainer: {{ lower (get $s "BLOB_CONTAINER") | quote }}
  {{- /* Blob names are in lower case, and KEDA lowercases only the group. */}}
  {{- with $s.EVENTHUB_NAME }}
  eventHubName: {{ lower . | quote }}
  {{- end }}
  {{- with $s.EVENTHUB_NAMESPACE }}
  {{- $host := regexReplaceAll `^\w+://|[:/].*$` (lower .) "" | splitn "." 2 }}
  eventHubNamespace: {{ quote $host._0 }}
  {{- /* "Private" makes KEDA take both suffixes as given, which is right in every Azure cloud. */}}
  cloud: Private
  endpointSuffix: {{ $host._1 | default "servicebus.windows.net" | quote }}
  {{- end }}
  {{- with $s.BLOB_ACCOUNT_URL }}
  {{- $host := (urlParse (lower .)).hostname | splitn ".blob." 2 }}
  storageAccountName: {{ quote $host._0 }}
  storageEndpointSuffix: {{ quote $host._1 }}
  {{- end }}
secrets:
  connection: EVENTHUB_CONNECTION_STRING
  storageConnection: BLOB_CONNECTION_STRING
{{- if $s.EVENTHUB_NAMESPACE }}
identity: {{ quote $v.workloadIdentity.clientId }}
{{- end }}
{{- end -}}

{{- define "ehbilling.keda.kafka" -}}
{{- $v := first . }}{{ $s := (last .).settings -}}
type: kafka
metadata:
  lagThreshold: "{{ int $v.keda.backlogPerPod }}"
  bootstrapServers: {{ nospace (get $s "KAFKA_BROKERS") | quote }}
  consumerGroup: {{ quote $s.CONSUMER_GROUP }}
  topic: {{ quote $s.KAFKA_TOPIC }}
  offsetResetPolicy: earliest
secrets:
  password: KAFKA_SASL_PASSWORD
  ca: TLS_CA
plain:
  {{- if eq (get $s "KAFKA_TLS") "true" }}
  tls: enable
  {{- end }}
  {{- with $s.KAFKA_SASL_MECHANISM }}
  sasl: {{ get (dict "plain" "plaintext" "scram-sha-256" "scram_sha256" "scram-sha-512" "scram_sha512") . }}
  username: {{ quote $s.KAFKA_SASL_USERNAME }}
  {{- end }}
{{- end -}}

{{- define "ehbilling.keda.rabbitmq" -}}
{{- $v := first . }}{{ $group := last . -}}
type: rabbitmq
metadata:
  protocol: amqp
  mode: QueueLength
  value: "{{ int $v.keda.backlogPerPod }}"
  queueName: {{ quote $group.settings.RABBITMQ_QUEUE }}
secrets:
  host: RABBITMQ_URL
  ca: TLS_CA
{{- if $group.secrets.TLS_CA }}
plain:
  tls: enable
{{- end }}
{{- end -}}
