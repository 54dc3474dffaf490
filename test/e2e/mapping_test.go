package e2e

import (
	"encoding/json/v2"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/stack"
)

const wrapperMapping = `select(.type == "bills") | .bills[]`

func newMappingSettings(mapping string) stack.Settings {
	return stack.Settings{"EVENT_MAPPING": mapping}
}

// wrapUsages returns one event for wrapperMapping.
func wrapUsages(usages ...stack.Usage) stack.Message {
	var bills []string
	for _, usage := range usages {
		bills = append(bills, string(usage.Message().Body))
	}
	return stack.Message{Key: usages[0].Customer, Body: fmt.Appendf(nil, `{"type":"bills","bills":[%s]}`, strings.Join(bills, ","))}
}

func TestMappingBillsIgnoresAndSurvivesALoop(t *testing.T) {
	t.Parallel()
	env := stack.New(t, stack.Config{})
	usages := stack.NewUsages("x", 3)
	instance := env.StartInstance("a", newMappingSettings(`if .type == "loop" then until(false; .) end | `+wrapperMapping))
	for _, body := range []string{`{"type":"login"}`, `{"type":"loop"}`, `[{"type":"login"},{"type":"logout"}]`} {
		env.Send(stack.Message{Key: usages[0].Customer, Body: []byte(body)})
	}
	env.ExpectPayment(usages...)
	env.Send(wrapUsages(usages...))
	env.RequireChargedOnce()

	deadLetters := env.DeadLetters()
	require.Len(t, deadLetters, 1)
	require.Equal(t, `{"type":"loop"}`, env.RunCommand("dead-letters", "show", deadLetters[0].ID, "--raw")) //nolint:testifylint // the bytes must be unchanged
	env.WaitForMetric(instance, 3, "ehbilling_events_ignored_total")
	env.StopInstance(instance)
	require.Contains(t, env.RunCommand("status"), "The mapping has ignored 3 events.")
}

func TestChangedMappingCannotBillAnEventAgain(t *testing.T) {
	t.Parallel()
	const prefixIDs = `.accountId |= "tenant-" + .`
	runForEachSource(t, func(t *testing.T, env sourceEnvironment) {
		requireRejected := func(mapping string) {
			instance := env.LaunchInstance("rejected", newMappingSettings(mapping))
			require.NotZero(t, env.WaitForExit(instance), mapping)
			require.Contains(t, instance.Output(), "EHBILLING_EVENT_MAPPING differs", mapping)
		}
		instance, first := env.StartInstance("a"), stack.NewUsage("cus_ada", 1250)
		env.Publish(first)
		env.RequireChargedOnce()
		env.StopInstance(instance)
		requireRejected(prefixIDs)
		requireRejected(`.billingPeriod = "2026-01"`)

		// This mapping changes only the ids of events that have not been billed.
		instance = env.StartInstance("a", newMappingSettings(`if .stripeCustomerId == "cus_bob" then `+prefixIDs+` end`))
		second := stack.NewUsage("cus_bob", 900)
		env.Send(first.Message(), second.Message())
		second.Account = "tenant-" + second.Account
		env.ExpectPayment(second)
		env.RequireChargedOnce()
		env.StopInstance(instance)
		requireRejected("")
		env.RequireChargedOnce()
	})
}

func TestMappingMayGiveAConflictItsOwnID(t *testing.T) {
	t.Parallel()
	runForEachSource(t, func(t *testing.T, env sourceEnvironment) {
		instance, storage := env.StartInstance("a"), stack.NewUsage("cus_ada", 1250)
		compute := storage
		compute.AmountMinor = 700
		env.Publish(storage)
		env.RequireChargedOnce()
		env.StopInstance(instance)
		instance = env.StartInstance("a")
		env.Send(compute.Message())
		env.WaitForMetric(instance, 1, "ehbilling_dead_letters_total")
		env.StopInstance(instance)

		instance = env.LaunchInstance("rejected", newMappingSettings(`.accountId += "/any"`))
		require.NotZero(t, env.WaitForExit(instance))
		require.Contains(t, instance.Output(), "EHBILLING_EVENT_MAPPING differs")
		env.StartInstance("a", newMappingSettings(`if .amountCents == 700 then .accountId += "/compute" end`))
	})
}

func TestMappingMayReplaceACanceledCharge(t *testing.T) {
	t.Parallel()
	env, usage := stack.New(t, stack.Config{}), stack.NewUsage("cus_ada", 1250)
	instance := env.StartInstance("a", newMappingSettings(`.accountId = "wrong"`))
	env.PauseCharging()
	env.Send(usage.Message())
	env.WaitForStates(map[string]int{"held": 1})
	env.RunCommand("charges", "cancel", env.Charges()[0].ID, "--note", "wrong id", "--yes")
	env.RunCommand("resume", "--yes")
	env.StopInstance(instance)

	env.StartInstance("a")
	env.Publish(usage)
	env.RequireChargedOnce()
}

func TestEarlierFirstPeriodIsCheckedAfterAChangeOfIDs(t *testing.T) {
	t.Parallel()
	const mapping = `.accountId += "/new"`
	env := stack.New(t, stack.Config{})
	instance := env.StartInstance("a")
	env.Publish(stack.NewUsage("cus_ada", 1250))
	env.RequireChargedOnce()
	env.StopInstance(instance)
	instance = env.StartInstance("a", stack.Settings{"EVENT_MAPPING": mapping, "FIRST_PERIOD": "2026-12"})
	env.Send(stack.NewUsage("cus_bob", 900).Message())
	env.WaitForMetric(instance, 1, "ehbilling_dead_letters_total")
	env.StopInstance(instance)

	instance = env.LaunchInstance("rejected", newMappingSettings(mapping))
	require.NotZero(t, env.WaitForExit(instance))
	require.Contains(t, instance.Output(), "EHBILLING_EVENT_MAPPING differs")
}

func TestRollingUpdateOfTheMappingChargesOnce(t *testing.T) {
	t.Parallel()
	env := stack.New(t, stack.Config{})
	mapping := newMappingSettings(`if .stripeCustomerId == "cus_bob" then .accountId += "/new" end`)
	unchanged, changed := stack.NewUsage("cus_ada", 1250), stack.NewUsage("cus_bob", 900)
	previous := env.StartInstance("previous")
	env.Publish(unchanged)
	env.RequireChargedOnce()
	next := env.StartInstance("next", mapping)
	env.StopInstance(next) // so that previous reads every partition
	time.Sleep(time.Second)
	// A charge needs controls that are less than a second old, so after this one previous has read the published mapping.
	publishAndRequireChargedOnce(env, stack.NewUsage("cus_eve", 300))

	env.Send(changed.Message())
	env.WaitForMetric(previous, 1, "ehbilling_dead_letters_total")
	env.StopInstance(previous)
	env.StartInstance("next", mapping)
	env.Send(changed.Message())
	changed.Account += "/new"
	env.ExpectPayment(changed)
	env.RunCommand("dead-letters", "replay", env.DeadLetters()[0].ID)
	env.RequireChargedOnce()
}

func TestConflictOfOneOutputIsAppliedByItself(t *testing.T) {
	t.Parallel()
	env := stack.New(t, stack.Config{})
	usages := stack.NewUsages("x", 3)
	env.StartInstance("a", newMappingSettings(wrapperMapping))
	env.PauseCharging()
	env.Send(wrapUsages(usages...))
	env.WaitForStates(map[string]int{"held": 3})
	corrected := append([]stack.Usage(nil), usages...)
	corrected[1].AmountMinor += 100
	corrected[2].AmountMinor += 200
	env.Send(wrapUsages(corrected...))
	env.WaitUntilIdle()

	deadLetters := env.DeadLetters()
	require.Len(t, deadLetters, 2)
	for _, deadLetter := range deadLetters {
		if strings.Contains(deadLetter.Reason, fmt.Sprintf("amountCents is %d ", corrected[2].AmountMinor)) {
			env.RunCommand("dead-letters", "apply", deadLetter.ID) // the command's environment has no mapping
		}
	}
	env.ExpectPayment(usages[0], usages[1], corrected[2])
	env.RunCommand("resume", "--yes")
	env.RequireChargedOnce()
}

func TestReplayUsesTheStoredPropertiesAndTheNewMapping(t *testing.T) {
	t.Parallel()
	for _, source := range []string{"kafka", "rabbitmq"} {
		t.Run(source, func(t *testing.T) {
			t.Parallel()
			env, usage := sourceFactories[source](t), stack.NewUsage("cus_ada", 1250)
			instance := env.StartInstance("a")
			env.RequireNoError(env.sendWithKey(wrapUsages(usage).Body, "bill"))
			env.RequireNoError(env.sendWithKey([]byte(`{"user":1}`), "login"))
			env.WaitForMetric(instance, 2, "ehbilling_dead_letters_total")
			env.StopInstance(instance)

			env.StartInstance("a", newMappingSettings(`select($properties."Idempotency-Key" == "bill") | .bills`))
			env.ExpectPayment(usage)
			for _, deadLetter := range env.DeadLetters() {
				env.RunCommand("dead-letters", "replay", deadLetter.ID)
			}
			env.RequireChargedOnce()
			require.Empty(t, env.DeadLetters("--state", "open"))
		})
	}
}

func TestStripeOptionsReachStripeAndSurviveARebuild(t *testing.T) {
	t.Parallel()
	env := stack.New(t, stack.Config{})
	mapping := newMappingSettings(`. + {receiptEmail: "ap@example.com", statementDescriptorSuffix: "USAGE", stripeMetadata: {seats: 5}}`)
	usage := stack.NewUsage("cus_ada", 1250)
	instance := env.StartInstance("a", mapping)
	env.Publish(usage)
	env.RequireChargedOnce()
	intent := env.Stripe.Intents()[0]
	require.Equal(t, []any{"Billing period " + usage.Period, "ap@example.com", "USAGE"}, []any{intent.Description, intent.ReceiptEmail, intent.DescriptorSuffix})
	require.Equal(t, "5", intent.Metadata["seats"])

	requireStoredFields := func() {
		var charge struct {
			Description    string `json:"description"`
			ReceiptEmail   string `json:"receiptEmail"`
			Suffix         string `json:"statementDescriptorSuffix"`
			StripeMetadata string `json:"stripeMetadata"`
		}
		listed := strings.Trim(env.RunCommand("charges", "list", "--output", "json"), "[]\n")
		require.NoError(t, json.Unmarshal([]byte(listed), &charge))
		require.Equal(t, `{ ap@example.com USAGE {"seats":"5"}}`, fmt.Sprint(charge))
	}
	requireStoredFields()
	env.StopInstance(instance)
	env.RequireNoError(env.Database.Wipe(t.Context()))
	env.RunCommand("migrate")
	env.RunCommand("checkpoints", "reset", "--yes")
	env.StartInstance("a", mapping)
	env.WaitForStates(map[string]int{"succeeded": 1})
	requireStoredFields()
}

func TestCommandsApplyTheMapping(t *testing.T) {
	t.Parallel()
	env := stack.New(t, stack.Config{})
	usages, path := stack.NewUsages("x", 2), filepath.Join(t.TempDir(), "mapping.jq")
	run := func(stdin string, args ...string) stack.Result {
		return env.TryCommand(stack.Command{Args: args, Stdin: stdin, Settings: stack.Settings{"EVENT_MAPPING_FILE": path}})
	}
	file := string(wrapUsages(usages...).Body) + "\n" + `{"type":"login"}`
	require.NoError(t, os.WriteFile(path, []byte("# Bills only.\nselect(.type ==)"), 0o600))
	require.Contains(t, run(file, "check", "-").Stderr, "EHBILLING_EVENT_MAPPING_FILE: line 2, column 16")
	require.NoError(t, os.WriteFile(path, []byte("\ufeff# Bills only.\r\n"+wrapperMapping), 0o600))

	sent := run(file, "send", "-")
	require.Contains(t, sent.Stdout, "Sent 2 events.")
	require.Contains(t, sent.Stderr, "The mapping ignores 1 event")
	for _, result := range []stack.Result{run(file, "check", "-"), run("", "check", "--source")} {
		require.NoError(t, result.Err())
		require.Contains(t, result.Stdout, `"accountId":"`+usages[1].Account)
		require.Regexp(t, "2 charges .* 0 dead letters, 1 ignored event", result.Stderr)
	}
	env.RunCommand("migrate")
	require.Contains(t, run(file, "charges", "import", "-", "--dry-run").Stdout, "Would mark 2 charges")

	const table = "Account,Amount,Customer ID\nacc-1,5.00,cus_1\n,7.00,cus_2\n"
	require.Contains(t, run(table, "charges", "import", "-", "--period", "2026-10").Stderr, "--skip-without-id")
	require.Regexp(t, `(?s)Marked 1 charge.*Skipped .*: 1 row`, run(table, "charges", "import", "-", "--period", "2026-10", "--skip-without-id").Stdout)
}
