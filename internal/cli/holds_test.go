package cli

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/test/postgres"
)

func TestCommandsApplyPublishedHoldsAndCheckDigests(t *testing.T) {
	t.Parallel()
	database := postgres.New(t)
	sh := shell{"DATABASE_URL=" + database.URL()} // no CURRENCY and no hold settings
	sh.requireExit(t, exitOK, "migrate")
	store, err := ledger.Open(ledger.Config{URL: database.URL})
	require.NoError(t, err)
	t.Cleanup(store.Close)
	require.NoError(t, store.PublishSettings(t.Context(), "hub", billing.SourceSettings{Currency: "jpy", RequireApproval: true}))
	saveDeadLetter := func(account string, amount int) {
		raw := []byte(eventLine(account, "cus_a", amount))
		require.NoError(t, store.SaveDeadLetter(t.Context(), billing.DeadLetter{
			ID: billing.ComputeDeadLetterID(raw), Raw: raw, ReasonCode: billing.ReasonBeforeFirstPeriod, Reason: "too early", Origin: "hub/0#1",
		}))
	}
	// requireDigestCheck previews a command, runs addRow, and requires that only a new preview's digest is accepted.
	requireDigestCheck := func(expectedTotal string, addRow func(), args ...string) {
		t.Helper()
		previewDigest := func(expected string) string {
			preview := sh.requireExit(t, exitUsage, args...)
			require.Contains(t, preview, expected)
			return regexp.MustCompile(`Digest: (\w+)`).FindStringSubmatch(preview)[1]
		}
		digest := previewDigest(expectedTotal)
		addRow()
		require.Contains(t, sh.requireExit(t, exitFailed, append(args, "--yes", "--digest", digest)...), "nothing was changed")
		sh.requireExit(t, exitOK, append(args, "--yes", "--digest", previewDigest(""))...)
	}
	addCharge := func(account string) {
		saveDeadLetter(account, 100)
		sh.requireExit(t, exitOK, "dead-letters", "replay", "--state", "open", "--yes")
	}

	saveDeadLetter("a", 9900)
	requireDigestCheck("before_first_period: 1 dead letter for 9,900 JPY", func() { saveDeadLetter("b", 100) }, "dead-letters", "replay", "--state", "open")
	require.Contains(t, sh.requireExit(t, exitOK, "explain", "a"), "ehbilling charges approve chg_")
	require.NotContains(t, sh.with("CAP_PER_CHARGE=jpy:500").requireExit(t, exitOK, "charges", "approve", "--state", "held", "--dry-run"), "Would be held",
		"approve uses only the published caps")
	sh.requireExit(t, exitOK, "pause")
	requireDigestCheck("awaiting_approval: 2 charges for 10,000 JPY", func() { addCharge("c") }, "charges", "approve", "--period", "2026-10")
	requireDigestCheck("paused: 3 charges for 10,100 JPY", func() {
		addCharge("d")
		sh.requireExit(t, exitOK, "charges", "approve", "--state", "held", "--yes")
	}, "resume")
	require.Len(t, sh.requireJSONRows(t, exitOK, "charges list --state pending"), 4)
	require.Contains(t, sh.requireExit(t, exitUsage, "charges", "retry", "--state", "failed", "--payment-method", "visa"), "pm_123, or default")
}

func TestCheckReportsASecondProductAsAConflict(t *testing.T) {
	const prefix = `{"accountId":"a","billingPeriod":"2026-10","amountCents":100,"stripeCustomerId":"cus_a",`
	var input string
	for _, fields := range []string{
		`"description":"compute","unitsConsumed":1,"paymentMethodId":"pm_a"`, `"description":"compute"`,
		`"description":"storage"`, `"unitsConsumed":2`, `"paymentMethodId":"pm_b"`,
	} {
		input += prefix + fields + "}\n"
	}
	_, stderr := shell{"CURRENCY=usd"}.requireExitWithInput(t, exitFailed, input, "check", "-")
	require.Contains(t, stderr, "1 duplicate, 3 conflicts")
}
