package chart

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDefaults(t *testing.T) {
	t.Parallel()
	m := renderManifest(t, minimalExample, "")
	var kinds []string
	for _, object := range m {
		kinds = append(kinds, object.text("kind"))
	}
	require.ElementsMatch(t, []string{"Deployment", "PodDisruptionBudget", "Service", "ServiceAccount"}, kinds)

	d := m.findOne(t, "Deployment", "ehbilling-default")
	require.Equal(t, 2, d.at("spec", "replicas").value)
	require.Subset(t, d.pod().fields(), map[string]any{
		"terminationGracePeriodSeconds": 120, "enableServiceLinks": false, "automountServiceAccountToken": false,
	})
	require.Equal(t, []any{"run"}, d.container().at("args").value)
	require.Equal(t, true, d.container().at("securityContext", "readOnlyRootFilesystem").value)
	require.Equal(t, "512Mi", d.container().text("resources", "limits", "memory"))
	require.NotContains(t, d.container().list("volumeMounts")[0].fields(), "subPath")

	env := resolveEnvironment(t, d)
	require.Equal(t, "409MiB", env["GOMEMLIMIT"])
	require.Equal(t, podName, env["EHBILLING_INSTANCE_ID"])
	require.NotContains(t, env, "EHBILLING_CONSOLE_ADDR")
	require.NotContains(t, env, "EHBILLING_WEBHOOK_ADDR")
}

func TestGracePeriodAndMemoryLimitAreDerivedFromValues(t *testing.T) {
	t.Parallel()
	m := renderManifest(t, minimalExample, `
consumerGroups: [{name: a}, {name: b, replicas: 0, settings: {DRAIN_TIMEOUT: 1m0.5s}}]
settings: {DRAIN_TIMEOUT: 5m, OWNERSHIP_EXPIRY: 70s}
resources: {limits: {memory: 2.5Gi}}`)
	a, b := m.findOne(t, "Deployment", "ehbilling-a"), m.findOne(t, "Deployment", "ehbilling-b")
	require.Equal(t, 330, a.pod().at("terminationGracePeriodSeconds").value)
	require.Equal(t, 91, b.pod().at("terminationGracePeriodSeconds").value)
	require.Equal(t, 0, b.at("spec", "replicas").value)
	require.Equal(t, "2048MiB", resolveEnvironment(t, a)["GOMEMLIMIT"])
}

func TestRolloutKeepsConsumersAvailableAndDoesNotBlockEviction(t *testing.T) {
	t.Parallel()
	m := renderManifest(t, "two-sources", "")
	require.Len(t, m.findAll("Deployment"), 2)
	for _, d := range m.findAll("Deployment") {
		require.Equal(t, 0, d.at("spec", "strategy", "rollingUpdate", "maxUnavailable").value)
		require.Len(t, d.pod().list("topologySpreadConstraints"), 2)
		for _, spread := range d.pod().list("topologySpreadConstraints") {
			require.Equal(t, "ScheduleAnyway", spread.text("whenUnsatisfiable"))
		}
		budget := m.findOne(t, "PodDisruptionBudget", d.text("metadata", "name")).at("spec")
		require.Equal(t, d.at("spec", "selector"), budget.at("selector"))
		require.Subset(t, budget.fields(), map[string]any{"maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow"})
	}
	require.NotEqual(t, m.findAll("Deployment")[0].at("spec", "selector"), m.findAll("Deployment")[1].at("spec", "selector"))
}

func TestPodReceivesOnlySettingsOfItsSource(t *testing.T) {
	t.Parallel()
	m := renderManifest(t, "azure", `consumerGroups: [{name: q, settings: {SOURCE: rabbitmq, RABBITMQ_QUEUE: q}, secrets: {RABBITMQ_URL: {name: q}}}]`)
	require.NotRegexp(t, "EVENTHUB|BLOB", m.findOne(t, "Deployment", "ehbilling-q").yaml(t))
	for _, example := range []string{"kafka", "rabbitmq"} {
		text, err := runHelmTemplate(t, example, "")
		require.NoError(t, err)
		require.NotRegexp(t, "(?i)azure|eventhub|blob", string(text))
	}
}

func TestListeners(t *testing.T) {
	t.Parallel()
	m := renderManifest(t, "azure", "")
	pod := m.findAll("Deployment")[0].at("spec", "template", "metadata", "labels").fields()
	job := m.findAll("Job")[0].at("spec", "template", "metadata", "labels").fields()
	for _, name := range []string{"ehbilling-metrics", "ehbilling-webhook", "ehbilling-console"} {
		service := m.findOne(t, "Service", name).at("spec")
		require.Equal(t, true, service.at("publishNotReadyAddresses").value)
		require.Subset(t, pod, service.at("selector").fields())
		require.NotSubset(t, job, service.at("selector").fields())
	}

	require.YAMLEq(t, `[{path: /webhooks/stripe, pathType: Exact, backend: {service: {name: ehbilling-webhook, port: {name: http}}}}]`,
		m.findAll("Ingress")[0].list("spec", "rules")[0].at("http", "paths").yaml(t))

	var openPorts []any
	for _, rule := range m.findAll("NetworkPolicy")[0].list("spec", "ingress") {
		require.NotEmpty(t, rule.list("from"))
		openPorts = append(openPorts, rule.list("ports")[0].at("port").value)
	}
	require.Equal(t, []any{8080, 8081}, openPorts, "the console port must be closed while consoleFrom is empty")
}

func TestIngressPublishesPaymentLinks(t *testing.T) {
	t.Parallel()
	m := renderManifest(t, "azure", `settings: {PUBLIC_URL: "https://pay.example", MERCHANT_NAME: Example Ltd}`)
	paths := m.findAll("Ingress")[0].list("spec", "rules")[0].list("http", "paths")
	require.Len(t, paths, 2)
	require.YAMLEq(t, `{path: /pay, pathType: Prefix, backend: {service: {name: ehbilling-webhook, port: {name: http}}}}`, paths[0].yaml(t))
}

func TestMigrationHasItsOwnRoleAndNoOtherSecret(t *testing.T) {
	t.Parallel()
	m := renderManifest(t, "azure", "")
	job := m.findOne(t, "Job", "ehbilling-migrate")
	require.Equal(t, []any{"migrate"}, job.container().at("args").value)
	require.YAMLEq(t, `[{secret: {name: ledger-owner, items: [{key: url, path: DATABASE_URL}]}}]`,
		job.pod().list("volumes")[0].at("projected", "sources").yaml(t))
	require.Equal(t, "false", resolveEnvironment(t, m.findAll("Deployment")[0])["EHBILLING_MIGRATE"])

	for workload, clientID := range map[string]string{
		"Deployment": "00000000-0000-0000-0000-000000000001", "Job": "00000000-0000-0000-0000-000000000002",
	} {
		object := m.findAll(workload)[0]
		require.Equal(t, "true", object.text("spec", "template", "metadata", "labels", "azure.workload.identity/use"))
		account := m.findOne(t, "ServiceAccount", object.pod().text("serviceAccountName"))
		require.Equal(t, clientID, account.text("metadata", "annotations", "azure.workload.identity/client-id"))
	}
}
