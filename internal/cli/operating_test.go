package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/internal/report"
	"github.com/ehbilling/ehbilling/test/postgres"
	"github.com/ehbilling/ehbilling/test/stack"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

type jsonRow = map[string]any

// newLedgerShell returns a shell with an empty ledger, and neither a source nor Stripe.
func newLedgerShell(t *testing.T) shell {
	t.Helper()
	sh := shell{"DATABASE_URL=" + postgres.New(t).URL()}
	sh.requireExit(t, exitOK, "migrate")
	return sh
}

func (s shell) requireJSONRows(t *testing.T, code int, line string) []jsonRow {
	t.Helper()
	stdout, _ := s.requireExitWithInput(t, code, "", append(strings.Fields(line), "--output", "json")...)
	return decoded[[]jsonRow](t, stdout)
}

func TestSelectorsThatCouldSelectTooMuchAreRejected(t *testing.T) {
	t.Parallel()
	sh := newLedgerShell(t).with("CURRENCY=usd")
	for args, expected := range map[string]string{
		"charges|cancel|--yes":                           "either ids or selectors",
		"charges|cancel|--customer||--period|last|--yes": "the value is empty",
		"charges|cancel|--state||--yes":                  "expected one of",
		"charges|cancel|--customer|a|--customer|b|--yes": "only once",
		"charges|cancel|chg_1|--state|held":              "either ids or selectors",
		"charges|cancel| |--yes":                         "either ids or selectors",
		"charges|retry|cus_123":                          "--customer",
		"charges|list|--state|paid":                      "succeeded, paid_elsewhere",
		"charges|cancel|--reason-code|conflict|--yes":    "paused, over_charge_cap",
		"charges|list|--period|2026-13":                  "--period",
		"charges|list|--reason|\xff":                     "not UTF-8",
		"charges|list|--limit|0":                         "--limit",
		"dead-letters|discard|--state|held|--yes":        "open, replayed",
		"dead-letters|apply|chg_1":                       "dl_",
		"explain|acc-1|--output|csv":                     "use json",
		"report":                                         "name a --period",
		"reconcile":                                      "EHBILLING_STRIPE_API_KEY",
		"reconcile|--from|2026-10-05|--to|2026-10-01":    "invalid range: --from 2026-10-05 must be before --to 2026-10-01",
		"reconcile|--from|soon":                          "an age",
	} {
		stdout, stderr := sh.requireExitWithInput(t, exitUsage, "", strings.Split(args, "|")...)
		require.Empty(t, stdout, args)
		require.Contains(t, stderr, expected, args)
	}
	require.Empty(t, sh.requireJSONRows(t, exitOK, "charges list"))
	require.Empty(t, sh.requireJSONRows(t, exitOK, "dead-letters list"))
	require.Contains(t, sh.requireExit(t, exitFailed, "charges", "retry", "chg_none"), "no such charge")
	require.Contains(t, sh.requireExit(t, exitFailed, "dead-letters", "apply", "dl_none"), "no such dead letter")
	require.Contains(t, sh.requireExit(t, exitFailed, "dead-letters", "show", "\xff"), "no dead letter")
	require.Contains(t, sh.requireExit(t, exitFailed, "explain", "\xff"), "the ledger has no")
	require.Contains(t, sh.requireExit(t, exitFailed, "explain", ""), "the ledger has no")
}

func TestExportedListImportsAndReadCommandsUseLedgerRules(t *testing.T) {
	t.Parallel()
	rules := []string{"CURRENCY=event", "IDENTITY=order", "PERIOD_KIND=day", "BILLING_SCOPE=shop"}
	first, second := newLedgerShell(t), newLedgerShell(t)
	const events = `{"orderId":"=1+1","billingPeriod":"2026-10-31","amountCents":1200,"currency":"jpy","stripeCustomerId":"cus_a"}
{"orderId":"o-2","billingPeriod":"2026-10-31","amountCents":12340,"currency":"kwd","stripeCustomerId":"cus_a"}`
	stdout, _ := first.with(rules...).requireExitWithInput(t, exitOK, events, "charges", "import", "-")
	require.Contains(t, stdout, "2 charges for 1,200 JPY and 12.340 KWD")

	export, _ := first.requireExitWithInput(t, exitOK, "", "charges", "list", "--period", "2026/10/31", "--state", "Paid Elsewhere", "-o", "csv")
	require.Contains(t, export, ",'=1+1,")
	second.with(rules...).requireExitWithInput(t, exitOK, export, "charges", "import", "-")
	require.Equal(t, first.requireExit(t, exitOK, "charges", "list"), second.requireExit(t, exitOK, "charges", "list"))

	missing, _ := second.requireExitWithInput(t, exitFailed, "o-2\n=1+1\no-3\n", "report", "--expect", "-", "-o", "csv")
	require.Equal(t, []string{"orderId", "o-3"}, strings.Fields(missing))
	printed, _ := second.requireExitWithInput(t, exitOK, export, "report", "--expect", "-", "--watch", "-o", "json")
	require.Equal(t, report.Period{Period: "2026-10-31", ExpectedCount: 2, MissingIDs: []string{}, Totals: []report.Total{
		{State: billing.PaidElsewhere, Currency: "jpy", Charges: 1, AmountMinor: 1200},
		{State: billing.PaidElsewhere, Currency: "kwd", Charges: 1, AmountMinor: 12340},
	}, Balances: []report.Balance{
		{Currency: "jpy", BilledMinor: 1200, PaidElsewhereMinor: 1200},
		{Currency: "kwd", BilledMinor: 12340, PaidElsewhereMinor: 12340},
	}}, decoded[report.Period](t, printed))
}

func TestImportWithoutPaymentsFails(t *testing.T) {
	t.Parallel()
	sh := newLedgerShell(t).with("CURRENCY=usd")
	const header = "Account,Amount,Customer,Status\n"
	for _, file := range []string{"", header, header + "acc-1,1.00,cus_1,Failed\n"} {
		_, stderr := sh.requireExitWithInput(t, exitFailed, file, "charges", "import", "-", "--period", "Oct 2026")
		require.Contains(t, stderr, "nothing was imported")
	}
	_, stderr := sh.requireExitWithInput(t, exitFailed, header+strings.Repeat("acc-1,much,cus_1,Paid\n", 500), "charges", "import", "-", "--period", "last")
	require.Contains(t, stderr, "500 invalid rows")
	require.Equal(t, maxPrintedErrors+1, strings.Count(stderr, "\n"))
}

func TestDeadLettersAreShownFoundAndReplayed(t *testing.T) {
	t.Parallel()
	env := stack.New(t, stack.Config{Partitions: 1, Settings: stack.Settings{"FIRST_PERIOD": "2026-11"}})
	sh := newShell(env)
	const controlBytes = "\x1b[2J\xff\x00"
	early, conflicting := stack.NewUsage("cus_ada", 1250), stack.NewUsage("cus_ada", 1300)
	instance := env.StartInstance("a")
	env.Send(early.Message())
	env.WaitUntilIdle() // dead letters have no lane, so events sent together are recorded in any order
	env.Send(conflicting.Message(), stack.Message{Body: []byte(controlBytes)})
	env.WaitUntilIdle()

	invalidID := billing.ComputeDeadLetterID([]byte(controlBytes))
	require.NotContains(t, sh.requireExit(t, exitOK, "dead-letters", "show", invalidID), "\x1b")
	require.Equal(t, controlBytes, sh.requireExit(t, exitOK, "dead-letters", "show", invalidID, "--raw"))
	require.EqualValues(t, controlBytes, decoded[report.DeadLetterObject](t, sh.requireExit(t, exitOK, "dead-letters", "show", invalidID, "-o", "json")).BodyBase64)
	require.Contains(t, sh.requireExit(t, exitOK, "explain", early.Account), "FIRST_PERIOD")
	sh.requireExit(t, exitFailed, "explain", "acc-ad")
	missing, _ := sh.requireExitWithInput(t, exitFailed, early.Account, "report", "--period", "2026-10", "--expect", "-")
	require.Contains(t, missing, early.Account+"  dead letter dl_")

	require.Contains(t, sh.requireExit(t, exitFailed, "dead-letters", "replay", "--state", "open", "--yes"), "Refused 3")
	sh.with("FIRST_PERIOD=").requireExit(t, exitFailed, "dead-letters", "replay", "--reason-code", "before_first_period", "--dry-run")
	env.StopInstance(instance)
	env.Settings["FIRST_PERIOD"] = "" // the terminal keeps the old value
	env.RequireNoError(env.StartInstance("a").WaitUntilReady(t.Context()))
	sh.requireExit(t, exitOK, "dead-letters", "replay", "--reason-code", "before_first_period", "--dry-run")
	require.Empty(t, env.Charges())
	env.ExpectPayment(early)
	results := map[any]any{}
	for _, row := range sh.requireJSONRows(t, exitFailed, "dead-letters replay --reason first_period --yes") {
		results[row["id"]] = row["result"]
	}
	require.Equal(t, map[any]any{billing.ComputeDeadLetterID(early.Message().Body): "replayed", billing.ComputeDeadLetterID(conflicting.Message().Body): "refused"}, results)
	env.RequireChargedOnce()
	require.Contains(t, sh.requireExit(t, exitFailed, "dead-letters", "apply", "--customer", "cus_ada", "--yes"), `state is "succeeded"`)
	require.Len(t, sh.requireJSONRows(t, exitOK, "dead-letters list"), 2)
	require.Len(t, sh.requireJSONRows(t, exitOK, "dead-letters list --reason-code conflict"), 1)
	require.Len(t, sh.requireJSONRows(t, exitOK, "dead-letters list --state all"), 3)

	c := env.Charges()[0]
	for _, id := range []string{c.ID, c.Intent, c.Account, c.Customer, billing.ComputeDeadLetterID(conflicting.Message().Body)} {
		explanation := decoded[struct {
			Charges []struct {
				Charge jsonRow `json:"charge"`
			} `json:"charges"`
		}](t, sh.requireExit(t, exitOK, "explain", id, "-o", "json"))
		require.Len(t, explanation.Charges, 1, id)
		require.Equal(t, c.ID, explanation.Charges[0].Charge["id"], id)
	}
}

func TestCommandsChangeRowsAndNeverConfirm(t *testing.T) {
	t.Parallel()
	env := stack.New(t, stack.Config{Partitions: 1})
	sh := newShell(env)
	instance := env.StartInstance("a")
	env.Publish(stack.NewUsage("cus_ada", 1250))
	env.Send(stack.NewUsage("cus_hard_1", 2000).Message(), stack.NewUsage("cus_hard_2", 3000).Message())
	env.WaitForStates(map[string]int{"succeeded": 1, "declined": 2})
	env.StopInstance(instance)
	confirmCount := len(env.Stripe.Requests(stripesim.Match{Op: stripesim.ConfirmIntent}))

	require.Contains(t, sh.with("STRIPE_API_KEY=").requireExit(t, exitUsage, "charges", "cancel", "--period", "2026-10", "--yes"), "EHBILLING_STRIPE_API_KEY")
	require.Len(t, sh.requireJSONRows(t, exitOK, "charges cancel --period 2026-10 --dry-run"), 2)
	sh.requireExit(t, exitOK, "pause", "--dry-run")
	require.Contains(t, sh.requireExit(t, exitOK, "resume"), "not paused")
	env.WaitForStates(map[string]int{"succeeded": 1, "declined": 2})

	withCap := sh.with("CAP_PER_CHARGE=usd:2500")
	require.Contains(t, withCap.requireExit(t, exitOK, "charges", "retry", "--state", "declined", "--dry-run"), "Would be held: 1 charge for 30.00 USD")
	sh.with("STRIPE_API_KEY=invalid", "CAP_PER_CHARGE=invalid").requireExit(t, exitOK, "pause", "--note", "first")
	require.Contains(t, sh.requireExit(t, exitOK, "pause", "--note", "second"), getCurrentActor()+": first")
	require.Contains(t, sh.requireExit(t, exitOK, "charges", "retry", "--state", "declined", "--yes"), "Held: 2 charges for 50.00 USD")
	require.Contains(t, sh.requireExit(t, exitFailed, "charges", "release", "--state", "held", "--yes"), "charging is paused")
	sh.requireExit(t, exitOK, "resume", "--yes", "--dry-run")
	env.WaitForStates(map[string]int{"succeeded": 1, "held": 2})
	require.Contains(t, withCap.requireExit(t, exitOK, "resume", "--yes"), "over_charge_cap: 1 charge for 30.00 USD")
	overCap := sh.requireJSONRows(t, exitOK, "charges cancel --reason-code over_charge_cap --dry-run")
	require.Len(t, overCap, 1)
	require.Equal(t, "canceled_by_operator", overCap[0]["reasonCode"])

	env.RequireNoError(env.Database.Wipe(t.Context()))
	sh.requireExit(t, exitOK, "migrate")
	require.Contains(t, sh.requireExit(t, exitFailed, "reconcile", "--repair", "--dry-run"), "from the beginning")
	require.Empty(t, env.Charges())
	require.Equal(t, true, sh.requireJSONRows(t, exitOK, "reconcile --repair --note rebuilt-by-hand")[0]["repaired"])
	require.Contains(t, sh.requireExit(t, exitOK, "explain", "cus_ada"), "rebuilt-by-hand")
	require.Empty(t, sh.requireJSONRows(t, exitOK, "reconcile"))
	require.Len(t, env.Stripe.Requests(stripesim.Match{Op: stripesim.ConfirmIntent}), confirmCount)
}

func TestEveryMutatingCommandAcceptsYes(t *testing.T) {
	for _, line := range []string{"pause", "resume", "reconcile --repair", "charges import -", "charges retry chg_1", "checkpoints reset"} {
		require.Contains(t, shell{}.requireExit(t, exitUsage, strings.Fields(line+" --yes")...), "EHBILLING_DATABASE_URL", line)
	}
}
