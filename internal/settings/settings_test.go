package settings_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/internal/settings"
	"github.com/ehbilling/ehbilling/processor/eventhubs"
)

const hubConnectionString = "Endpoint=sb://ns.servicebus.windows.net/;SharedAccessKeyName=n;SharedAccessKey=hunter2"

// newEnviron returns the minimal settings for `run`, with changes applied.
func newEnviron(changes ...string) []string {
	all := slices.Concat([]string{
		"CURRENCY=usd", "EVENTHUB_CONNECTION_STRING=" + hubConnectionString, "EVENTHUB_NAME=bills",
		"BLOB_CONNECTION_STRING=AccountName=a;AccountKey=hunter2", "DATABASE_URL=postgres://u:hunter2@db/billing",
		"STRIPE_API_KEY=sk_test_hunter2", "INSTANCE_ID=pod-1",
	}, changes)
	for i := range all {
		all[i] = settings.Prefix + all[i]
	}
	return all
}

func mustLoad(t *testing.T, changes ...string) *settings.Settings {
	t.Helper()
	s, err := settings.Load(newEnviron(changes...), settings.NeedAll)
	require.NoError(t, err)
	return s
}

// getProblemNames returns the settings that err names.
func getProblemNames(t *testing.T, err error) []string {
	t.Helper()
	settingsErr, ok := errors.AsType[*settings.Error](err)
	require.True(t, ok, "got %v", err)
	require.NotContains(t, strings.ToLower(err.Error()), "hunter2")
	var names []string
	for _, problem := range settingsErr.Problems {
		name, _, _ := strings.Cut(problem, ":")
		names = append(names, strings.TrimPrefix(name, settings.Prefix))
	}
	return names
}

func writeFile(t *testing.T, path, content string) string {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestEveryMissingSettingIsReportedInOneError(t *testing.T) {
	_, err := settings.Load(nil, settings.NeedAll)
	require.Equal(t, []string{
		"BLOB_CONNECTION_STRING", "CURRENCY", "DATABASE_URL", "EVENTHUB_CONNECTION_STRING", "EVENTHUB_NAME", "STRIPE_API_KEY",
	}, getProblemNames(t, err))
}

func TestOnlyRequestedGroupsAreValidated(t *testing.T) {
	_, err := settings.Load([]string{"EHBILLING_CURRENCY=usd", "EHBILLING_CONCURRENCY=many"}, settings.NeedEvents)
	require.NoError(t, err)
	mustLoad(t, "SOURCE=RabbitMQ", "RABBITMQ_URL=amqp://mq", "RABBITMQ_QUEUE=q", "EVENTHUB_CONNECTION_STRING=", "BLOB_CONNECTION_STRING=")
}

func TestEachProblemNamesOneSetting(t *testing.T) {
	kafka := "SOURCE=kafka KAFKA_TOPIC=t KAFKA_BROKERS=k:9092 "
	for changes, name := range map[string]string{
		"CURRENCY=dollars":                       "CURRENCY",
		"IDENTITY=customer":                      "IDENTITY",
		"PERIOD_KIND=week":                       "PERIOD_KIND",
		"BILLING_SCOPE=a\x01b":                   "BILLING_SCOPE",
		"SOURCE=sqs":                             "SOURCE",
		"CONCURRENCY=0":                          "CONCURRENCY",
		"CHECKPOINT_EVERY=1.000":                 "CHECKPOINT_EVERY",
		"STRIPE_TIMEOUT=60":                      "STRIPE_TIMEOUT",
		"DRAIN_TIMEOUT=-5s":                      "DRAIN_TIMEOUT",
		"STRIPE_RATE=NaN":                        "STRIPE_RATE",
		"STRIPE_TIMEOUT=111s":                    "OWNERSHIP_EXPIRY",
		"STRIPE_API_KEY=pk_live_hunter2":         "STRIPE_API_KEY",
		"STRIPE_API_BASE=http://stripe.example":  "STRIPE_API_BASE",
		"STRIPE_API_BASE=http://127.0.0.1.nip":   "STRIPE_API_BASE",
		"DATABASE_URL=postgres://u:hunter2#@d/b": "DATABASE_URL",
		"DATABASE_URL=jdbc:postgresql://d/b":     "DATABASE_URL",
		"CAP_PER_CHARGE=100000":                  "CAP_PER_CHARGE",
		"CAP_PER_CHARGE=usd:1,000":               "CAP_PER_CHARGE",
		"CAP_PER_CHARGE=usd:1000.00":             "CAP_PER_CHARGE",
		"CAP_PER_CHARGE=usd:1,USD:2":             "CAP_PER_CHARGE",
		"CAP_PER_CUSTOMER_PERIOD=eur:100":        "CAP_PER_CUSTOMER_PERIOD",
		"RETRY_SCHEDULE=1,3,7":                   "RETRY_SCHEDULE",
		"FIRST_PERIOD=2026-10-15":                "FIRST_PERIOD",
		"START_POSITION=01/02/2026":              "START_POSITION",
		"CONSOLE_ADDR=:8082":                     "CONSOLE_TOKEN",
		"CONSOLE_TOKEN=hunter2":                  "CONSOLE_TOKEN",
		"WEBHOOK_ADDR=:8081":                     "STRIPE_WEBHOOK_SECRET",
		"NOTIFY_URL=https://app/billing":         "NOTIFY_SECRET",
		"PUBLIC_URL=https://pay.example/":        "WEBHOOK_ADDR",
		"PPROF_ADDR=8080":                        "PPROF_ADDR",
		"EVENTHUB_NAMESPACE=ns":                  "EVENTHUB_CONNECTION_STRING",
		"BLOB_CONTAINER=a_b":                     "BLOB_CONTAINER",
		"INSTANCE_ID=a/b":                        "INSTANCE_ID",

		"EVENTHUB_CONNECTION_STRING=Endpoint=sb://ns/":                                   "EVENTHUB_CONNECTION_STRING",
		"EVENTHUB_CONNECTION_STRING=" + hubConnectionString + ";EntityPath=other":        "EVENTHUB_NAME",
		"WEBHOOK_ADDR=:81 PUBLIC_URL=http://pay.example":                                 "PUBLIC_URL",
		"WEBHOOK_ADDR=:81 PUBLIC_URL=https://a.example/b":                                "PUBLIC_URL",
		"STRIPE_API_KEY_FILE=/somewhere":                                                 "STRIPE_API_KEY",
		"STRIPE_API_KEY= STRIPE_API_KEY_FILE=sk_test_hunter2":                            "STRIPE_API_KEY_FILE",
		kafka + "KAFKA_BROKERS=PLAINTEXT://k:9092":                                       "KAFKA_BROKERS",
		kafka + "KAFKA_SASL_USERNAME=u KAFKA_SASL_PASSWORD=hunter2":                      "KAFKA_SASL_MECHANISM",
		kafka + "KAFKA_SASL_MECHANISM=plain KAFKA_SASL_USERNAME=u KAFKA_SASL_PASSWORD=p": "KAFKA_TLS",
		kafka + "KAFKA_TLS=true TLS_CA_FILE=settings_test.go":                            "TLS_CA_FILE",
	} {
		t.Run(changes, func(t *testing.T) {
			_, err := settings.Load(newEnviron(strings.Fields(changes)...), settings.NeedAll)
			require.Equal(t, []string{name}, getProblemNames(t, err))
		})
	}
}

func TestSecretInTheWrongVariableIsNeverPrinted(t *testing.T) {
	for _, v := range settings.ListVariables() {
		for _, secret := range []string{"sk_live_hunter2", hubConnectionString, "postgres://u:hunter2%@db", "hunter2:5"} {
			if _, err := settings.Load(newEnviron(v.Name+"="+secret), settings.NeedAll); err != nil {
				getProblemNames(t, err)
			}
		}
	}
	s := mustLoad(t)
	require.NotContains(t, fmt.Sprintf("%v %+v %#v", s, s, s), "hunter2")
}

func TestInformalValuesAreNormalized(t *testing.T) {
	canonical := mustLoad(t, "SOURCE=eventhubs", "IDENTITY=order", "MIGRATE=false", "STRIPE_TIMEOUT=30s", "CHECKPOINT_EVERY=1000000",
		"RETRY_SCHEDULE=24h,84h", "CAP_PER_CHARGE=usd:5,eur:7", "FIRST_PERIOD=2026-10", "HTTP_ADDR=:9000",
		"START_POSITION=earliest", "LOG_LEVEL=debug", "STRIPE_API_BASE=http://[::1]:1")
	informal := mustLoad(t, "SOURCE=Event Hubs", "IDENTITY= Order\r", "MIGRATE=No", "STRIPE_TIMEOUT=30 S", "CHECKPOINT_EVERY=1e+06",
		"RETRY_SCHEDULE=1 d, 3d12h,", "CAP_PER_CHARGE=USD: 5; EUR=7", "FIRST_PERIOD=Oct 2026", "HTTP_ADDR=9000",
		"START_POSITION=Earliest", "LOG_LEVEL=DEBUG", "STRIPE_API_BASE=http://[::1]:1/v1/", `CURRENCY="USD"`,
		"EVENTHUB_CONNECTION_STRING='"+hubConnectionString+"'\n", "BLOB_CONTAINER=Checkpoints")
	require.Equal(t, canonical.Events, informal.Events)
	require.Equal(t, canonical.Log, informal.Log)
	require.Equal(t, canonical.Charging, informal.Charging)
	require.Equal(t, canonical.Service, informal.Service)
	require.Equal(t, canonical.Checkpoints.Start, informal.Checkpoints.Start)
	require.Equal(t, settings.Caps{"usd": 5, "eur": 7}, informal.Charging.CapPerCharge)
	require.Equal(t, []any{settings.EventHubs, hubConnectionString, 30 * time.Second, "http://[::1]:1", 1_000_000, "checkpoints"},
		[]any{informal.Source.Kind, informal.Source.HubConnection.Value(), informal.Stripe.Timeout, informal.Stripe.APIBase, informal.Checkpoints.Every, informal.Checkpoints.BlobContainer})

	require.Equal(t, 256, mustLoad(t, "CONCURRENCY= ").Service.Concurrency, "empty is unset")
	require.Empty(t, mustLoad(t, "RETRY_SCHEDULE=Off").Charging.RetrySchedule)
	require.Equal(t, []string{"whsec_a", "whsec_b"}, mustLoad(t, "STRIPE_WEBHOOK_SECRET=whsec_a,\nwhsec_b").Service.WebhookSecrets())
	mustLoad(t, "EVENTHUB_NAME=", "EVENTHUB_CONNECTION_STRING="+hubConnectionString+";EntityPath=x")
	for _, namespace := range []string{"NS", "sb://ns.servicebus.windows.net/", "https://ns.servicebus.windows.net:443/"} {
		config := mustLoad(t, "EVENTHUB_CONNECTION_STRING=", "EVENTHUB_NAMESPACE="+namespace).NewEventHubsConfig(false)
		require.Equal(t, "ns.servicebus.windows.net", eventhubs.NamespaceHost(config.Namespace))
	}
	mustLoad(t, "DATABASE_URL=postgresql://u@a:5432,b:5432/billing", "CONSOLE_ADDR=localhost:8082")
	mustLoad(t, "DATABASE_URL=host=db user=u")
}

func TestDefaultStripeRateDependsOnTheKey(t *testing.T) {
	require.InDelta(t, 18, mustLoad(t).Stripe.Rate, 0)
	require.InDelta(t, 60, mustLoad(t, "STRIPE_API_KEY=rk_live_x").Stripe.Rate, 0)
	require.Zero(t, mustLoad(t, "STRIPE_RATE=0").Stripe.Rate)
}

func TestTyposAreRejectedAndServiceLinksIgnored(t *testing.T) {
	for typo, suggestion := range map[string]string{
		"EHBILLING_CAP_PER_CHRAGE": "CAP_PER_CHARGE", "EHBILLING_CAP_PER_CUSTOMER": "CAP_PER_CUSTOMER_PERIOD",
		"EHBILLING_STRIPE_KEY": "STRIPE_API_KEY", "ehbilling_concurrency": "CONCURRENCY", "EHBILLING_SCOPE": "BILLING_SCOPE",
		"EHBILLING_CAP_PER_CUSTOMER_MONTH": "CAP_PER_CUSTOMER_PERIOD",
		"EHBILLING_CURRENCY_FILE":          "CURRENCY", "EHBILLING_EVENT_HUB_NAME": "EVENTHUB_NAME",
	} {
		_, err := settings.Load(append(newEnviron(), typo+"=1"), settings.NeedEvents)
		require.EqualError(t, err, typo+": is not a setting; did you mean EHBILLING_"+suggestion+"?")
	}
	for _, service := range []string{"", "CONSOLE_", "WEBHOOK_", "DEFAULT_METRICS_"} {
		for _, link := range []string{"SERVICE_HOST", "SERVICE_PORT", "SERVICE_PORT_HTTP", "PORT", "PORT_8080_TCP", "PORT_8080_TCP_ADDR"} {
			mustLoad(t, service+link+"=tcp://10.0.0.1:8080")
		}
	}
	mustLoad(t, "TEAM_OWNER=payments")
}

func TestSecretFileIsReloadedAndInvalidContentIgnored(t *testing.T) {
	path := writeFile(t, filepath.Join(t.TempDir(), "key"), "\ufeffsk_test_1\r\n")
	synctest.Test(t, func(t *testing.T) {
		s := mustLoad(t, "STRIPE_API_KEY=", "STRIPE_API_KEY_FILE="+path)
		var notifications []error
		s.OnRotation(func(variable string, err error) {
			require.Equal(t, "EHBILLING_STRIPE_API_KEY_FILE", variable)
			notifications = append(notifications, err)
		})
		writeFile(t, path, "sk_test_2\n")
		require.Equal(t, "sk_test_1", s.Stripe.Key.Value(), "the file is not read for each request")
		for _, content := range []string{"sk_test_2\n", "sk_live_3", "", "sk_te"} {
			writeFile(t, path, content)
			time.Sleep(time.Second)
			require.Equal(t, "sk_test_2", s.Stripe.Key.Value())
		}
		require.Len(t, notifications, 2)
		require.NoError(t, notifications[0])
		require.ErrorContains(t, notifications[1], "live and test")
	})
}

func TestInvalidRotatedSourceSecretIsIgnored(t *testing.T) {
	path := filepath.Join(t.TempDir(), "url")
	synctest.Test(t, func(t *testing.T) {
		writeFile(t, path, "amqp://first")
		s := mustLoad(t, "SOURCE=rabbitmq", "RABBITMQ_QUEUE=q", "RABBITMQ_URL_FILE="+path)
		for _, content := range []string{"amqp://second", "http://third"} {
			writeFile(t, path, content)
			time.Sleep(time.Second)
			require.Equal(t, "amqp://second", s.NewRabbitMQConfig().URL())
		}
	})
}

func TestAddEnvPrefixAddsThePrefixOnce(t *testing.T) {
	cause := errors.New("read: KAFKA_TOPIC: gone\nEHBILLING_SOURCE: wrong")
	require.EqualError(t, settings.AddEnvPrefix(cause), "read: EHBILLING_KAFKA_TOPIC: gone\nEHBILLING_SOURCE: wrong")
	require.ErrorIs(t, settings.AddEnvPrefix(cause), cause)
}

func TestDocsListEverySettingWithItsDefault(t *testing.T) {
	page, err := os.ReadFile("../../docs/settings.md")
	require.NoError(t, err)
	var documented []settings.Variable
	for _, row := range regexp.MustCompile("(?m)^\\| `([A-Z_]+)`( \\(secret\\))? \\| (?:`([^`]+)` \\|)?").FindAllStringSubmatch(string(page), -1) {
		documented = append(documented, settings.Variable{Name: row[1], Secret: row[2] != "", Default: row[3]})
	}
	require.ElementsMatch(t, settings.ListVariables(), documented)
}

func FuzzLoad(f *testing.F) {
	variables := settings.ListVariables()
	for i, value := range []string{"usd:1,eur:2", "1d, 2 h", "[::1]:80", `"`, hubConnectionString, "postgres://a:b@c/d"} {
		f.Add(uint(i*7), value)
	}
	f.Fuzz(func(t *testing.T, index uint, value string) {
		name := variables[index%uint(len(variables))].Name
		if _, err := settings.Load(newEnviron(name+"="+value), settings.NeedAll); err != nil {
			require.NotEmpty(t, getProblemNames(t, err))
		}
	})
}

func BenchmarkSecretFromFile(b *testing.B) {
	path := filepath.Join(b.TempDir(), "key")
	require.NoError(b, os.WriteFile(path, []byte("sk_test_1"), 0o600))
	s, err := settings.Load([]string{"EHBILLING_STRIPE_API_KEY_FILE=" + path}, settings.NeedStripe)
	require.NoError(b, err)
	for b.Loop() {
		s.Stripe.Key.Value()
	}
}
