package chart

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// The parameters' names are those of KEDA's scalers: azure-eventhub, kafka and rabbitmq.
func TestKEDAReadsEachSource(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		example, overlay, kind, metadata string
		auth                             map[string]string
	}{
		"Event Hubs with Entra": {
			"azure", `settings: {EVENTHUB_NAMESPACE: "sb://Example.servicebus.usgovcloudapi.net/", EVENTHUB_NAME: Billing}`,
			"azure-eventhub", `{unprocessedEventThreshold: "5000", checkpointStrategy: blobMetadata, consumerGroup: billing,
  blobContainer: checkpoints, eventHubNamespace: example, eventHubName: billing, storageAccountName: example,
  cloud: Private, endpointSuffix: servicebus.usgovcloudapi.net, storageEndpointSuffix: core.windows.net}`,
			map[string]string{"azure-workload": "00000000-0000-0000-0000-000000000001"},
		},
		"Event Hubs with connection strings": {
			minimalExample, `keda: {enabled: true, backlogPerPod: 1000000}`,
			"azure-eventhub", `{unprocessedEventThreshold: "1000000", checkpointStrategy: blobMetadata, consumerGroup: $Default, blobContainer: checkpoints}`,
			map[string]string{"connection": "ehbilling/EVENTHUB_CONNECTION_STRING", "storageConnection": "ehbilling/BLOB_CONNECTION_STRING"},
		},
		"Kafka": {
			"kafka", "",
			"kafka", `{lagThreshold: "5000", bootstrapServers: "kafka-0.example:9093,kafka-1.example:9093", consumerGroup: ehbilling,
  topic: billing-events, offsetResetPolicy: earliest}`,
			map[string]string{"tls": "enable", "ca": "kafka-ca/ca.crt", "sasl": "scram_sha512", "username": "ehbilling", "password": "kafka-user/password"},
		},
		"RabbitMQ": {
			"rabbitmq", `secrets: {TLS_CA: {name: ca}}`,
			"rabbitmq", `{protocol: amqp, mode: QueueLength, value: "5000", queueName: billing-events}`,
			map[string]string{"host": "ehbilling/RABBITMQ_URL", "tls": "enable", "ca": "ca/TLS_CA"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := renderManifest(t, c.example, c.overlay)
			scaled := m.findAll("ScaledObject")[0].at("spec")
			require.Equal(t, 2, scaled.at("minReplicaCount").value)
			target := m.findOne(t, "Deployment", scaled.text("scaleTargetRef", "name"))
			require.NotContains(t, target.at("spec").fields(), "replicas", "an upgrade would undo KEDA's count")

			trigger := scaled.list("triggers")[0]
			require.Equal(t, c.kind, trigger.text("type"))
			require.YAMLEq(t, c.metadata, trigger.at("metadata").yaml(t))
			require.Equal(t, c.auth, resolveAuthParameters(t, m, trigger))
		})
	}
}

func resolveAuthParameters(t *testing.T, m manifest, trigger node) map[string]string {
	t.Helper()
	auth := m.findOne(t, "TriggerAuthentication", trigger.text("authenticationRef", "name")).at("spec")
	parameters := map[string]string{}
	for _, ref := range auth.list("secretTargetRef") {
		parameters[ref.text("parameter")] = ref.text("name") + "/" + ref.text("key")
	}
	for _, ref := range auth.list("configMapTargetRef") {
		parameters[ref.text("parameter")] = m.findOne(t, "ConfigMap", ref.text("name")).text("data", ref.text("key"))
	}
	if provider := auth.text("podIdentity", "provider"); provider != "" {
		parameters[provider] = auth.text("podIdentity", "identityId")
	}
	return parameters
}
