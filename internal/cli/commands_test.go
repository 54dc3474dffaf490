package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/ehbilling/ehbilling/internal/report"
	"github.com/ehbilling/ehbilling/processor"
	"github.com/ehbilling/ehbilling/test/stack"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

func TestAnOperatorSendsWatchesAndReplays(t *testing.T) {
	t.Parallel()
	env := stack.New(t, stack.Config{Partitions: 2})
	operator := newShell(env)
	require.Contains(t, operator.requireExit(t, exitUsage, "status"), "ehbilling migrate")
	operator.requireExit(t, exitOK, "migrate")
	require.Contains(t, operator.requireExit(t, exitOK, "migrate"), "applied 0 migrations")

	instance := env.StartInstance("a")
	file := eventLine("acc-ada", "cus_ada", 1250) + eventLine("acc-bob", "cus_bob", 700) + "not json\n"
	env.ExpectPayment(stack.NewUsage("cus_ada", 1250), stack.NewUsage("cus_bob", 700))
	producer := shell{"CURRENCY=usd", "EVENTHUB_CONNECTION_STRING=" + env.Hub.ConnectionString()}
	sent, warning := producer.requireExitWithInput(t, exitOK, file, "send", "-")
	require.Equal(t, "Sent 3 events.\n", sent)
	require.Contains(t, warning, "1 dead letter")
	env.RequireChargedOnce()

	require.Contains(t, producer.requireExit(t, exitFailed, "check", "--source"), "2 charges for 19.50 USD, 0 duplicates, 0 conflicts, 1 dead letter.")
	require.Regexp(t, `(?s)Charging is on.*1 dead letter open.*succeeded +2 +19.50 USD.*0 events waiting`, operator.requireExit(t, exitOK, "status"))
	status := decoded[report.Status](t, operator.requireExit(t, exitOK, "status", "-o", "json"))
	require.Equal(t, []report.Total{{State: "succeeded", Currency: "usd", Charges: 2, AmountMinor: 1950}}, status.Totals)
	require.Equal(t, "a", status.Partitions[0].Owner)

	reset := []string{"checkpoints", "reset", "--to", "Earliest"}
	require.Contains(t, operator.requireExit(t, exitFailed, append(reset, "--yes")...), `"a"`, "a live owner is named")
	env.StopInstance(instance)
	getLag := func() (events int64) {
		for _, p := range decoded[[]processor.PartitionStatus](t, operator.requireExit(t, exitOK, "checkpoints", "list", "-o", "json")) {
			events += p.Lag
		}
		return events
	}
	require.Contains(t, operator.requireExit(t, exitUsage, reset...), "add --yes")
	require.Contains(t, operator.requireExit(t, exitOK, append(reset, "--dry-run", "--yes")...), "again")
	require.Zero(t, getLag())
	operator.requireExit(t, exitOK, append(reset, "--yes")...)
	require.EqualValues(t, 3, getLag())
	operator.requireExit(t, exitOK, "checkpoints", "reset", "--to", "latest", "--yes", "--note", "billed by hand")
	require.Regexp(t, `reset by .*: billed by hand`, operator.requireExit(t, exitOK, "checkpoints", "incidents"))
	operator.requireExit(t, exitOK, append(reset, "--yes")...)

	env.WaitForMetric(env.StartInstance("b"), 2, "ehbilling_repeats_total")
	env.RequireChargedOnce()
}

func TestSendRequiresLiveFlagWithoutATestKey(t *testing.T) {
	t.Parallel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "bills"))
	require.NoError(t, err)
	defer cluster.Close()
	producer := shell{"CURRENCY=usd", "SOURCE=kafka", "KAFKA_TOPIC=bills", "KAFKA_BROKERS=" + cluster.ListenAddrs()[0]}
	file := eventLine("acc-1", "cus_a", 500)

	_, stderr := producer.with("STRIPE_API_KEY=rk_live_x").requireExitWithInput(t, exitUsage, file, "send", "-")
	require.Contains(t, stderr, "--live")
	_, stderr = producer.with("STRIPE_API_KEY_FILE=missing").requireExitWithInput(t, exitUsage, file, "send", "-")
	require.Contains(t, stderr, "EHBILLING_STRIPE_API_KEY_FILE")
	_, warning := producer.with("STRIPE_API_KEY=rk_live_x", "CURRENCY=").requireExitWithInput(t, exitOK, file, "send", "--live", "-")
	require.Empty(t, warning, "sending needs no currency")
	require.Contains(t, producer.requireExit(t, exitOK, "check", "--source"), "1 charge for 5.00 USD, 0 duplicates")
}

func TestKafkaInstanceNeedsNoAzureSetting(t *testing.T) {
	t.Parallel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "bills"))
	require.NoError(t, err)
	defer cluster.Close()
	env := stack.New(t, stack.Config{Partitions: 1, Settings: stack.Settings{
		"EVENTHUB_CONNECTION_STRING": "", "BLOB_CONNECTION_STRING": "", "BLOB_CONTAINER": "",
		"SOURCE": "kafka", "KAFKA_TOPIC": "bills", "KAFKA_BROKERS": cluster.ListenAddrs()[0],
	}})
	instance := env.StartInstance("a")
	newShell(env).requireExitWithInput(t, exitOK, eventLine("acc-ada", "cus_ada", 1250), "send", "-")
	env.WaitForStates(map[string]int{"succeeded": 1})
	newShell(env).requireExit(t, exitOK, "doctor")
	env.StopInstance(instance)
	require.Contains(t, newShell(env).requireExit(t, exitOK, "status"), "0 events waiting")
}

func TestDoctorNamesEachProblemAndMovesNoMoney(t *testing.T) {
	t.Parallel()
	env := stack.New(t, stack.Config{Partitions: 1})
	operator := newShell(env)
	getFailures := func(changes ...string) (lines string) {
		for line := range strings.Lines(operator.with(changes...).requireExit(t, exitFailed, "doctor")) {
			if strings.HasPrefix(line, "FAILED") {
				lines += line
			}
		}
		return lines
	}
	require.Contains(t, operator.requireExit(t, exitOK, "doctor"), "create the ledger's tables")
	require.Contains(t, getFailures("MIGRATE=false"), "ehbilling migrate")
	require.Empty(t, env.Stripe.Intents())

	env.StartInstance("a")
	env.Publish(stack.NewUsage("cus_ada", 1250))
	env.RequireChargedOnce()
	require.NotContains(t, operator.requireExit(t, exitOK, "doctor"), "FAILED")

	env.Stripe.AddKey("rkcs_test_optional", stripesim.ListMethods)
	withoutOptional := env.TryCommand(stack.Command{Args: []string{"doctor"}, Settings: stack.Settings{"STRIPE_API_KEY": "rkcs_test_optional"}})
	env.RequireNoError(withoutOptional.Err())
	require.Regexp(t, `Payment Methods: read.*without a default payment method`, withoutOptional.Stdout)

	env.Stripe.AddKey(stripesim.Key, stripesim.CreateRefund)
	require.Regexp(t, `Refunds: write.*adjustments cannot refund`, operator.requireExit(t, exitOK, "doctor"))
	env.Stripe.AddKey(stripesim.Key)

	env.Stripe.AddKey("rk_test_narrow", stripesim.ListDisputes, stripesim.ListRefunds)
	env.Stripe.AddAccount("sk_test_other")
	env.RequireNoError(env.Database.Exec(t.Context(), "CREATE ROLE reader LOGIN", "GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader"))
	for change, expected := range map[string]string{
		"STRIPE_API_KEY=rk_test_narrow":                                `Refunds: read.*restricted key`,
		"STRIPE_API_KEY=sk_test_revoked":                               `reach Stripe.*EHBILLING_STRIPE_API_KEY`,
		"STRIPE_API_KEY=sk_test_other":                                 `match the ledger.*account`,
		"BILLING_SCOPE=other":                                          `EHBILLING_BILLING_SCOPE`,
		"DATABASE_URL=" + env.Database.Server.URL("absent"):            `EHBILLING_DATABASE_URL.*absent`,
		"DATABASE_URL=" + replaceRole(t, env.Database.URL(), "reader"): `grant the role.*charges`,
	} {
		require.Regexp(t, `^FAILED.*`+expected+`.*\n$`, getFailures(change))
	}
	require.Len(t, env.Stripe.Intents(), 1)
}
