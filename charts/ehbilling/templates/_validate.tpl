{{/*
Checks for combinations of values that are invalid or unsafe. Each template prints one line for each
error, and validate.yaml reports them together. values.schema.json checks single values.
*/}}

{{- define "ehbilling.releaseErrors" -}}
{{- $v := .Values -}}
{{- if not $v.image.repository }}
image.repository is required: no image is published, so push your build to your own registry
{{- end }}
{{- if ne (len (values $v.ports | uniq)) 3 }}
ports must differ, or publishing the webhook would publish the metrics or the console too
{{- end }}
{{- if and ($v.console.ingress).host (not $v.console.enabled) }}
console.ingress.host requires console.enabled
{{- end }}
{{- if and $v.webhook.ingress.host (not $v.webhook.enabled) }}
webhook.ingress.host requires webhook.enabled
{{- end }}
{{- if and $v.prometheusRule.enabled (not $v.serviceMonitor.enabled) }}
prometheusRule.enabled requires serviceMonitor.enabled: the alerts select series by the labels that it adds
{{- end }}
{{- if and (not $v.serviceAccount.create) (not $v.serviceAccount.name) }}
serviceAccount.name is required when serviceAccount.create is false
{{- end }}
{{- range $v.extraEnv }}
{{- if hasPrefix "EHBILLING_" .name }}
extraEnv cannot set {{ .name }}: use settings or secrets, which the chart checks
{{- end }}
{{- end }}

{{- $setElsewhere := dict
  "INSTANCE_ID" "it is the pod's name, because two pods with the same ID preempt each other's partition leases"
  "CONSUMER_GROUP" "use the name of an entry in consumerGroups"
  "EVENT_MAPPING_FILE" "use settings.EVENT_MAPPING, which may have several lines"
  "HTTP_ADDR" "use ports.http"
  "WEBHOOK_ADDR" "use webhook.enabled and ports.webhook"
  "CONSOLE_ADDR" "use console.enabled and ports.console"
  "TLS_CA_FILE" "use secrets.TLS_CA" }}
{{- range $layer := prepend $v.consumerGroups $v }}
{{- range $name, $_ := $layer.settings }}
{{- if hasKey $setElsewhere $name }}
settings.{{ $name }} cannot be set: {{ get $setElsewhere $name }}
{{- else if hasKey $v.secrets (trimSuffix "_FILE" $name) }}
settings.{{ $name }} cannot be set: it is a secret, so name its Secret in secrets.{{ trimSuffix "_FILE" $name }}
{{- end }}
{{- end }}
{{- end }}

{{- /* Any pod may finish any charge, so all pods must follow the same rules. */}}
{{- range $entry := $v.consumerGroups }}
{{- range keys ($entry.settings | default dict) ($entry.secrets | default dict) | sortAlpha }}
{{- if regexMatch "^(BILLING_SCOPE|IDENTITY|PERIOD_KIND|FIRST_PERIOD|RETRY_SCHEDULE|MIGRATE|(DATABASE|STRIPE|CAP|NOTIFY|CONSOLE)_.*)$" . }}
{{ . }} cannot be set for one consumer group: all groups share a ledger and finish each other's charges; install a second release for another ledger
{{- end }}
{{- end }}
{{- end }}

{{- $ids := dict }}
{{- $readers := dict }}
{{- range $group := include "ehbilling.groups" . | fromJsonArray }}
{{- if or (not $group.id) (hasKey $ids $group.id) }}
consumerGroups: the id "{{ $group.id }}" is empty or used twice; give each entry its own id
{{- end }}
{{- $_ := set $ids $group.id true }}
{{- $reader := list (pick $group.settings "SOURCE" "CONSUMER_GROUP" "EVENTHUB_NAMESPACE" "EVENTHUB_NAME" "KAFKA_BROKERS" "KAFKA_TOPIC" "RABBITMQ_QUEUE") (pick $group.secrets "EVENTHUB_CONNECTION_STRING" "RABBITMQ_URL") | toJson | lower }}
{{- with get $readers $reader }}
consumerGroups: {{ . }} and {{ $group.id }} read the same source as the same group; raise replicas instead
{{- end }}
{{- $_ = set $readers $reader $group.id }}
{{- include "ehbilling.billingErrors" (list $v $group) }}
{{- range include "ehbilling.groupErrors" (list $v $group) | splitList "\n" | compact }}
group {{ $group.id }}: {{ . }}
{{- end }}
{{- end }}
{{- end -}}

{{/* Takes (list .Values group). These are the same in every group, so they do not name it. */}}
{{- define "ehbilling.billingErrors" -}}
{{- $v := first . }}{{ $s := (last .).settings }}{{ $secrets := (last .).secrets }}
{{- range list "DATABASE_URL" "STRIPE_API_KEY" }}
{{- if not (hasKey $secrets .) }}
secrets.{{ . }} is required
{{- end }}
{{- end }}
{{- if and $s.PUBLIC_URL (not $v.webhook.enabled) }}
settings.PUBLIC_URL requires webhook.enabled, because that listener serves the payment links
{{- end }}
{{- if and $v.webhook.enabled (not (or $secrets.STRIPE_WEBHOOK_SECRET $s.PUBLIC_URL)) }}
webhook.enabled requires secrets.STRIPE_WEBHOOK_SECRET, to check Stripe's signature
{{- end }}
{{- if and $v.console.enabled (not (or $secrets.CONSOLE_TOKEN $secrets.ACCESS_TOKENS $s.OIDC_ISSUER)) }}
console.enabled requires secrets.CONSOLE_TOKEN, secrets.ACCESS_TOKENS or OIDC_ISSUER: the console shows customers' data
{{- end }}
{{- if and (or $s.OIDC_ISSUER $s.OIDC_CLIENT_ID $secrets.OIDC_CLIENT_SECRET) (not (and $s.OIDC_ISSUER $s.OIDC_CLIENT_ID)) }}
OpenID Connect requires both OIDC_ISSUER and OIDC_CLIENT_ID
{{- end }}
{{- if and $s.NOTIFY_URL (not $secrets.NOTIFY_SECRET) }}
NOTIFY_URL requires secrets.NOTIFY_SECRET, to sign each notification
{{- end }}
{{- if and $s.STRIPE_API_BASE (not (regexMatch `^(https://|http://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?(/|$))` $s.STRIPE_API_BASE)) }}
STRIPE_API_BASE must be https, or loopback: each request carries the Stripe key
{{- end }}
{{- if and $v.migration.enabled (eq (get $s "MIGRATE") "true") }}
MIGRATE cannot be true with migration.enabled: the hook migrates instead of the pods
{{- end }}
{{- end -}}

{{/* Takes (list .Values group). */}}
{{- define "ehbilling.groupErrors" -}}
{{- $v := first . }}{{ $group := last . }}{{ $s := $group.settings }}{{ $secrets := $group.secrets }}
{{- $required := list "CURRENCY" }}

{{- $stripe := include "ehbilling.milliseconds" $s.STRIPE_TIMEOUT | int64 }}
{{- if lt (include "ehbilling.milliseconds" $s.OWNERSHIP_EXPIRY | int64) (include "ehbilling.milliseconds" $s.OWNERSHIP_INTERVAL | mul 2 | add $stripe) }}
OWNERSHIP_EXPIRY ({{ $s.OWNERSHIP_EXPIRY }}) must be at least STRIPE_TIMEOUT ({{ $s.STRIPE_TIMEOUT }}) plus twice OWNERSHIP_INTERVAL ({{ $s.OWNERSHIP_INTERVAL }}), or a partition could change owner during a charge
{{- end }}
{{- if lt (include "ehbilling.milliseconds" $s.DRAIN_TIMEOUT | int64) $stripe }}
DRAIN_TIMEOUT ({{ $s.DRAIN_TIMEOUT }}) must be at least STRIPE_TIMEOUT ({{ $s.STRIPE_TIMEOUT }}), or a rollout could interrupt a charge
{{- end }}

{{- $currency := get $s "CURRENCY" | lower }}
{{- range $name, $caps := pick $s "CAP_PER_CHARGE" "CAP_PER_CUSTOMER_PERIOD" }}
{{- if and (contains ":" $caps) (ne $currency "event") (not (contains $currency (lower $caps))) }}
{{ $name }} does not list {{ $currency }}, which is CURRENCY, so every such charge would be held
{{- end }}
{{- end }}

{{- if and (or $s.EVENTHUB_NAMESPACE $s.BLOB_ACCOUNT_URL (eq (get $s "DATABASE_AUTH") "entra")) (not $v.workloadIdentity.clientId) }}
EVENTHUB_NAMESPACE, BLOB_ACCOUNT_URL and DATABASE_AUTH=entra authenticate with Entra, which requires workloadIdentity.clientId
{{- end }}

{{- if eq $s.SOURCE "eventhubs" }}
{{- range $setting, $secret := dict "EVENTHUB_NAMESPACE" "EVENTHUB_CONNECTION_STRING" "BLOB_ACCOUNT_URL" "BLOB_CONNECTION_STRING" }}
{{- if eq (hasKey $s $setting) (hasKey $secrets $secret) }}
SOURCE=eventhubs requires exactly one of settings.{{ $setting }} and secrets.{{ $secret }}
{{- end }}
{{- end }}
{{- $required = append $required "BLOB_CONTAINER" }}
{{- if $s.EVENTHUB_NAMESPACE }}{{ $required = append $required "EVENTHUB_NAME" }}{{ end }}
{{- if and $v.keda.enabled $s.BLOB_ACCOUNT_URL (not $s.EVENTHUB_NAMESPACE) }}
KEDA cannot read the hub by connection string and the blobs with Entra: use EVENTHUB_NAMESPACE too
{{- end }}
{{- if and $v.keda.enabled $secrets.EVENTHUB_CONNECTION_STRING $s.EVENTHUB_NAME }}
KEDA needs the hub's name as the connection string's EntityPath: use the hub's own string, and unset EVENTHUB_NAME
{{- end }}

{{- else if eq $s.SOURCE "kafka" }}
{{- $required = concat $required (list "KAFKA_BROKERS" "KAFKA_TOPIC") }}
{{- if not (has (list $s.KAFKA_SASL_MECHANISM $s.KAFKA_SASL_USERNAME $secrets.KAFKA_SASL_PASSWORD | compact | len) (list 0 3)) }}
KAFKA_SASL_MECHANISM, KAFKA_SASL_USERNAME and secrets.KAFKA_SASL_PASSWORD must be set together
{{- end }}
{{- if and (or (eq (get $s "KAFKA_SASL_MECHANISM") "plain") $secrets.TLS_CA) (ne (get $s "KAFKA_TLS") "true") }}
KAFKA_SASL_MECHANISM=plain and secrets.TLS_CA require KAFKA_TLS=true, or the connection is not encrypted
{{- end }}

{{- else }}
{{- $required = append $required "RABBITMQ_QUEUE" }}
{{- if not $secrets.RABBITMQ_URL }}
secrets.RABBITMQ_URL is required
{{- end }}
{{- end }}

{{- range $required }}
{{- if not (hasKey $s .) }}
settings.{{ . }} is required
{{- end }}
{{- end }}
{{- if and $v.keda.enabled (gt (int $group.replicas) (int $v.keda.maxReplicas)) }}
replicas ({{ $group.replicas }}) is above keda.maxReplicas ({{ $v.keda.maxReplicas }})
{{- end }}
{{- if and $v.keda.enabled (not $group.replicas) }}
replicas cannot be 0 with KEDA: retries and notifications need a pod while no event arrives
{{- end }}
{{- end -}}
