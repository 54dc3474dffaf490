package chart

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestExamplesPassLint(t *testing.T) {
	t.Parallel()
	for _, example := range listExamples(t) {
		out, err := runHelm(t, append([]string{"lint", "--strict", chartDir}, buildValuesArgs(t, example, "")...)...)
		require.NoError(t, err, "%s: %s", example, out)
	}
}

func TestAllMissingValuesAreReportedTogether(t *testing.T) {
	t.Parallel()
	_, err := runHelm(t, "template", chartDir)
	for _, name := range []string{"image.repository", "CURRENCY", "DATABASE_URL", "STRIPE_API_KEY", "EVENTHUB_NAMESPACE", "BLOB_ACCOUNT_URL"} {
		require.ErrorContains(t, err, name)
	}
}

func TestUnsafeValuesFailWithTheReason(t *testing.T) {
	t.Parallel()
	// Errors are reported together, so one run of helm tries several.
	for name, c := range map[string]struct {
		example, overlay string
		reasons          []string
	}{
		"limits": {minimalExample, `settings: {OWNERSHIP_EXPIRY: 1m9.999s, DRAIN_TIMEOUT: 59s, CAP_PER_CHARGE: "eur:1"}`, []string{
			"CAP_PER_CHARGE does not list usd",
			"OWNERSHIP_EXPIRY (1m9.999s) must be at least STRIPE_TIMEOUT (60s) plus twice OWNERSHIP_INTERVAL (5s)",
			"DRAIN_TIMEOUT (59s) must be at least STRIPE_TIMEOUT",
		}},
		"timeouts of one group": {minimalExample, `consumerGroups: [{name: a}, {name: b, settings: {OWNERSHIP_INTERVAL: 31s}}]`, []string{
			"group b: OWNERSHIP_EXPIRY",
		}},
		"unprotected": {minimalExample, `{webhook: {enabled: true}, console: {enabled: true}, ports: {console: 8081},
			settings: {NOTIFY_URL: "https://app.example", STRIPE_API_BASE: "http://localhost.example"}}`, []string{
			"requires secrets.STRIPE_WEBHOOK_SECRET", "requires secrets.CONSOLE_TOKEN", "requires secrets.NOTIFY_SECRET",
			"ports must differ", "STRIPE_API_BASE must be https",
		}},
		"set in the wrong section": {minimalExample, `{settings: {INSTANCE_ID: a, CONSUMER_GROUP: a, CONSOLE_ADDR: ":1", DATABASE_URL_FILE: a},
			extraEnv: [{name: EHBILLING_DRAIN_TIMEOUT, value: 1h}]}`, []string{
			"INSTANCE_ID cannot be set: it is the pod's name", "an entry in consumerGroups", "use console.enabled",
			"name its Secret in secrets.DATABASE_URL", "extraEnv cannot set EHBILLING_DRAIN_TIMEOUT",
		}},
		"groups with different rules": {minimalExample, `consumerGroups: [{name: a, settings: {BILLING_SCOPE: b, CAP_PER_CHARGE: "usd:1"},
			secrets: {DATABASE_URL: {name: other}}}]`, []string{
			"BILLING_SCOPE cannot be set for one", "CAP_PER_CHARGE cannot be set for one", "DATABASE_URL cannot be set for one",
		}},
		"one group twice": {minimalExample, `consumerGroups: [{name: $Default}, {name: $default, id: b}, {name: B}]`, []string{
			"default and b read the same source", `the id "b" is empty or used twice`,
		}},
		"Entra": {minimalExample, `settings: {EVENTHUB_NAMESPACE: example}`, []string{
			"exactly one of settings.EVENTHUB_NAMESPACE", "requires workloadIdentity.clientId", "settings.EVENTHUB_NAME is required",
		}},
		"half-enabled options": {"azure", `{serviceMonitor: {enabled: false}, webhook: {enabled: false}, settings: {MIGRATE: true},
			serviceAccount: {create: false}}`, []string{
			"requires serviceMonitor.enabled", "requires webhook.enabled", "MIGRATE cannot be true", "serviceAccount.name is required",
		}},
		"KEDA": {"azure", `{settings: {EVENTHUB_NAMESPACE: ""}, secrets: {EVENTHUB_CONNECTION_STRING: {name: a}},
			consumerGroups: [{name: a, replicas: 0}, {name: b, replicas: 9}]}`, []string{
			"KEDA cannot read the hub by connection string", "unset EVENTHUB_NAME", "group a: replicas cannot be 0", "group b: replicas (9) is above",
		}},
		"Kafka": {"kafka", `{settings: {KAFKA_TOPIC: "", KAFKA_TLS: false, KAFKA_SASL_MECHANISM: plain, KAFKA_SASL_USERNAME: ""},
			secrets: {TLS_CA: null}}`, []string{"KAFKA_TOPIC is required", "require KAFKA_TLS=true", "must be set together"}},
		"RabbitMQ": {minimalExample, `settings: {SOURCE: rabbitmq}`, []string{"RABBITMQ_URL is required", "RABBITMQ_QUEUE is required"}},
		"typos": {minimalExample, `{replicaCount: 3, settings: {CONCURENCY: 1, DRAIN_TIMEOUT: 90, IDENTITY: user}, secrets: {NOTIFY_SECRET: {key: a}},
			prometheusRule: {disabled: [Paused]}}`, []string{
			"replicaCount", "CONCURENCY", "DRAIN_TIMEOUT", "IDENTITY", "NOTIFY_SECRET", "disabled",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := runHelmTemplate(t, c.example, strings.ReplaceAll(c.overlay, "\t", " "))
			for _, reason := range c.reasons {
				require.ErrorContains(t, err, reason)
			}
		})
	}
}

func TestInlineSecretIsRejectedWithoutPrintingIt(t *testing.T) {
	t.Parallel()
	for _, section := range []string{"settings", "secrets"} {
		_, err := runHelmTemplate(t, minimalExample, section+": {STRIPE_API_KEY: sk_live_pasted}")
		require.ErrorContains(t, err, "STRIPE_API_KEY")
		require.NotContains(t, err.Error(), "sk_live_pasted")
	}
}

func TestSettingValuesAreRenderedUnchanged(t *testing.T) {
	t.Parallel()
	env := resolveEnvironment(t, renderManifest(t, minimalExample, `
settings:
  STRIPE_RATE: 0
  CHECKPOINT_EVERY: 1000000
  MIGRATE: false
  FIRST_PERIOD: 202610
  START_POSITION: 2026-10-01T00:00:00Z
  RETRY_SCHEDULE: [1h, 2h]
  BILLING_SCOPE: 'a: "b" $$ #c'
  EVENT_MAPPING: |-
    select($properties.type == "bill") # {{ x }}
    | .orderId = "$(\(.id))"
  LOG_LEVEL: null
`).findAll("Deployment")[0])
	require.Subset(t, env, map[string]string{
		"EHBILLING_CONSUMER_GROUP": "$Default", "EHBILLING_STRIPE_RATE": "0", "EHBILLING_CHECKPOINT_EVERY": "1000000",
		"EHBILLING_MIGRATE": "false", "EHBILLING_FIRST_PERIOD": "202610", "EHBILLING_START_POSITION": "2026-10-01T00:00:00Z",
		"EHBILLING_RETRY_SCHEDULE": "1h,2h", "EHBILLING_BILLING_SCOPE": `a: "b" $$ #c`,
		"EHBILLING_EVENT_MAPPING": `select($properties.type == "bill") # {{ x }}` + "\n" + `| .orderId = "$(\(.id))"`,
	})
	require.NotContains(t, env, "EHBILLING_LOG_LEVEL")
}
