package chart

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/internal/settings"
)

func TestEverySettingIsReachableFromValues(t *testing.T) {
	t.Parallel()
	defaults := loadYAML(t, chartDir+"/values.yaml")
	schema := loadYAML(t, chartDir+"/values.schema.json").at("definitions")
	rendered := resolveEnvironment(t, renderManifest(t, "azure", "").findAll("Deployment")[0])
	derived := []string{"CONSUMER_GROUP", "INSTANCE_ID", "HTTP_ADDR", "WEBHOOK_ADDR", "CONSOLE_ADDR"}

	expected := map[string][]string{}
	for _, v := range settings.ListVariables() {
		switch {
		case slices.Contains(derived, v.Name):
			require.Contains(t, rendered, settings.Prefix+v.Name)
		case v.Name == "EVENT_MAPPING_FILE": // the chart passes the program itself, so that a change restarts the pods
		case v.Name == "TLS_CA_FILE":
			expected["secrets"] = append(expected["secrets"], "TLS_CA")
		case v.Secret:
			expected["secrets"] = append(expected["secrets"], v.Name)
		default:
			expected["settings"] = append(expected["settings"], v.Name)
		}
	}
	for section, names := range expected {
		require.ElementsMatch(t, names, slices.Collect(maps.Keys(defaults.at(section).fields())), "values.yaml")
		require.ElementsMatch(t, names, slices.Collect(maps.Keys(schema.at(section, "properties").fields())), "values.schema.json")
	}
}

func TestValuesDocumentBinaryDefaults(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile(chartDir + "/values.yaml")
	require.NoError(t, err)
	listed := loadYAML(t, chartDir+"/values.yaml").at("settings").fields()
	for _, v := range settings.ListVariables() {
		if _, ok := listed[v.Name]; ok && v.Default != "" {
			// Either as the value, or in brackets in its comment.
			require.Regexp(t, `(?m)^  `+v.Name+`: ("" # \[)?`+regexp.QuoteMeta(v.Default)+`\b`, string(text))
		}
	}
}

func TestEveryExamplePassesSettingsValidation(t *testing.T) {
	t.Parallel()
	secrets := map[string]string{
		"DATABASE_URL":               "postgres://ehbilling@db.example/billing",
		"STRIPE_API_KEY":             "rk_test_example",
		"STRIPE_WEBHOOK_SECRET":      "whsec_example",
		"NOTIFY_SECRET":              "whsec_ZXhhbXBsZS1leGFtcGxlLWV4YW1wbGUtZXhhbXBsZQ==",
		"CONSOLE_TOKEN":              "example-example-example",
		"EVENTHUB_CONNECTION_STRING": "Endpoint=sb://hub.example/;SharedAccessKeyName=a;SharedAccessKey=b;EntityPath=events",
		"BLOB_CONNECTION_STRING":     "AccountName=a;AccountKey=Yg==;BlobEndpoint=https://blob.example",
		"KAFKA_SASL_PASSWORD":        "example",
		"RABBITMQ_URL":               "amqps://rabbitmq.example",
		"TLS_CA":                     encodeCertificatePEM(newSelfSignedCertificate(t)),
	}
	for _, example := range listExamples(t) {
		m := renderManifest(t, example, "")
		for kind, need := range map[string]settings.Need{"Deployment": settings.NeedAll, "Job": settings.NeedDatabase} {
			for _, workload := range m.findAll(kind) {
				_, err := settings.Load(formatEnviron(mountSecrets(t, workload, secrets)), need)
				require.NoError(t, err, "%s of %s", kind, example)
			}
		}
	}
}
