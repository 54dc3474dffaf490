package billing_test

import (
	"fmt"
	"iter"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/money"
	"github.com/ehbilling/ehbilling/billing/operator"
)

func (env *environment) newBulkOperator() operator.Bulk {
	return operator.Bulk{Operator: env.newOperator(), Ledger: env.config.Ledger.(*ledger.Ledger)}
}

func (env *environment) summarizeResults(results iter.Seq2[operator.Result, error], err error) (summary operator.Summary) {
	env.Helper()
	require.NoError(env, err)
	for result, err := range results {
		require.NoError(env, err)
		summary.Add(result)
	}
	return summary
}

func TestDigestApprovesExactlyThePreviewedCharges(t *testing.T) {
	env := newEnvironment(t, withHolds(billing.HoldSettings{RequireApproval: true}))
	instance, bulk := env.startInstance(), env.newBulkOperator()
	var selection operator.ChargeSelection
	for _, parameter := range selection.Selectors.Parameters() {
		if parameter.Name == "state" {
			require.NoError(t, parameter.Value.Set("held"))
		}
	}
	approve := operator.ChargeActions[slices.IndexFunc(operator.ChargeActions, func(a operator.ChargeAction) bool { return a.Name == "approve" })]
	preview := func() *operator.Selection {
		summary := env.summarizeResults(bulk.RunChargeAction(t.Context(), approve, selection, operator.BulkOptions{DryRun: true}))
		return &summary.Selection
	}
	correctAmount := func(account string, amount int64) {
		request := newRequest(account, "cus_a", amount)
		instance.handleRequest(request)
		_, err := bulk.Apply(t.Context(), env.getDeadLetter(request).ID, operator.ActionOptions{})
		require.NoError(t, err)
	}
	instance.handleRequest(newRequest("a", "cus_a", 1000))
	for _, changeSelection := range []func(){
		func() { instance.handleRequest(newRequest("b", "cus_a", 2000)) },
		func() { correctAmount("b", 3000) },
	} {
		digest := preview().Digest()
		changeSelection()
		_, err := bulk.RunChargeAction(t.Context(), approve, selection, operator.BulkOptions{Digest: digest})
		require.ErrorIs(t, err, billing.ErrNotAllowed)
	}
	previewed := preview()
	require.Equal(t, map[billing.ReasonCode]money.Tally{
		billing.ReasonAwaitingApproval: {Count: 2, TotalMinor: map[string]int64{"usd": 4000}},
	}, previewed.ByReasonCode)

	// These two changes come after the digest is checked, and before any row is written.
	results, err := bulk.RunChargeAction(t.Context(), approve, selection, operator.BulkOptions{Digest: previewed.Digest()})
	late := newRequest("late", "cus_a", 50_000_000)
	instance.handleRequest(late)
	correctAmount("b", 300_000)
	require.Equal(t, 1, env.summarizeResults(results, err).RejectedCount)
	env.waitForState(newRequest("a", "cus_a", 0), billing.Succeeded)
	env.requireHeld(late, billing.ReasonAwaitingApproval)
	env.requireHeld(newRequest("b", "cus_a", 0), billing.ReasonAwaitingApproval)
	env.requirePaid(1000)
}

func TestResumeDigestDetectsALaterEvent(t *testing.T) {
	env := newEnvironment(t, withHolds(billing.HoldSettings{Caps: billing.Caps{PerCharge: map[string]int64{"usd": 60_000_000}}}))
	bulk := env.newBulkOperator()
	require.NoError(t, bulk.Pause(t.Context(), operator.ActionOptions{}))
	instance := env.startInstance()
	for i, amount := range []int64{1_470_650, 70_000_000} {
		instance.handleRequest(newRequest(fmt.Sprint("acc-", i), "cus_a", amount))
	}
	preview, err := bulk.PreviewResume(t.Context(), "")
	require.NoError(t, err)
	require.Equal(t, money.Tally{Count: 1, TotalMinor: map[string]int64{"usd": 1_470_650}}, preview.Selection.Total)
	require.EqualValues(t, 1, preview.OtherHolds[billing.ReasonOverChargeCap].Count)
	_, err = bulk.PreviewResume(t.Context(), preview.Selection.Digest())
	require.NoError(t, err)

	instance.handleRequest(newRequest("late", "cus_b", 50_000_000))
	_, err = bulk.PreviewResume(t.Context(), preview.Selection.Digest())
	require.ErrorIs(t, err, billing.ErrNotAllowed)
}

func TestResumeDigestDetectsAChangeAfterItsCheck(t *testing.T) {
	env := newEnvironment(t)
	bulk, ctx, request := env.newBulkOperator(), t.Context(), newRequest("acc", "cus_a", 1000)
	require.NoError(t, bulk.Pause(ctx, noOptions))
	instance := env.startInstance()
	instance.handleRequest(request)
	resumeAfter := func(change func()) error {
		preview, err := bulk.PreviewResume(ctx, "")
		require.NoError(t, err)
		preview, err = bulk.PreviewResume(ctx, preview.Selection.Digest())
		require.NoError(t, err)
		change()
		_, err = bulk.ResumeAsPreviewed(ctx, preview, noOptions, func(int) {})
		return err
	}
	for name, change := range map[string]func(){
		"event": func() { instance.handleRequest(newRequest("late", "cus_a", 3000)) },
		"amount": func() {
			_, err := bulk.Adjust(ctx, request.ChargeID, operator.ActionOptions{TotalMinor: new(int64(3000))})
			require.NoError(t, err)
		},
		"rollback": func() { require.NoError(t, bulk.Ledger.PauseForRollback(ctx, "database rollback detected")) },
	} {
		require.ErrorIs(t, resumeAfter(change), billing.ErrNotAllowed, name)
		require.NotEmpty(t, env.getPauseReason(), name)
	}
	require.NoError(t, resumeAfter(func() {}))
	env.waitUntil(func() bool { return len(env.sim.Payments()) == 2 })
	env.requirePaid(3000, 3000)
}
