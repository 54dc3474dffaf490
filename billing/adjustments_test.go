package billing_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/billing/payment"
	"github.com/ehbilling/ehbilling/billing/reconcile"
	"github.com/ehbilling/ehbilling/billing/selector"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

var refundRequests = stripesim.Match{Op: stripesim.CreateRefund}

// adjustmentEnvironment has a running instance that has collected 100.00 USD for request.
type adjustmentEnvironment struct {
	*environment

	instance *testInstance
	request  event.ChargeRequest
	intentID string
}

func newAdjustmentEnvironment(t *testing.T, options ...func(*payment.Config)) *adjustmentEnvironment {
	t.Helper()
	env := &adjustmentEnvironment{environment: newEnvironment(t, options...), request: newRequest("a", "cus_1", 10_000)}
	env.instance = env.startInstance()
	env.intentID = env.instance.handleRequest(env.request).IntentID
	return env
}

func findChargeAction(name string) operator.ChargeAction {
	return operator.ChargeActions[slices.IndexFunc(operator.ChargeActions, func(a operator.ChargeAction) bool { return a.Name == name })]
}

func (env *adjustmentEnvironment) tryAdjust(totalMinor int64) error {
	selection := operator.ChargeSelection{IDs: []string{env.request.ChargeID}}
	results, err := env.newBulk().RunChargeAction(env.Context(), findChargeAction("adjust"), selection, operator.BulkOptions{TotalMinor: &totalMinor})
	if err != nil {
		return err
	}
	all, err := ledger.CollectRows(results)
	require.NoError(env, err)
	return all[0].Rejection
}

func (env *adjustmentEnvironment) newBulk() operator.Bulk {
	return operator.Bulk{Operator: env.newOperator(), Ledger: env.config.Ledger.(*ledger.Ledger)}
}

// adjustAndWait returns once the adjustment has the reason code, which is empty when it has finished.
func (env *adjustmentEnvironment) adjustAndWait(totalMinor int64, code billing.ReasonCode) {
	env.Helper()
	require.NoError(env, env.tryAdjust(totalMinor))
	env.waitForReasonCode(code)
}

func (env *adjustmentEnvironment) waitForReasonCode(code billing.ReasonCode) {
	env.Helper()
	env.waitUntil(func() bool { return env.getCharge(env.request).ReasonCode == code }, "the reason code never became %q", code)
}

func (env *adjustmentEnvironment) waitForSupplement(suffix string, state billing.State) billing.Charge {
	env.Helper()
	return env.waitForState(event.ChargeRequest{ChargeID: env.request.ChargeID + suffix}, state)
}

func (env *adjustmentEnvironment) retryAndWait() {
	env.Helper()
	_, err := env.newOperator().Retry(env.Context(), env.request.ChargeID, operator.ActionOptions{})
	require.NoError(env, err)
	env.waitForReasonCode("")
}

// requireRefunded compares the refunds that have not failed with the amounts, oldest first.
func (env *adjustmentEnvironment) requireRefunded(amounts ...int64) {
	env.Helper()
	var refunded []int64
	for _, refund := range env.sim.Refunds() {
		if refund.Status != stripesim.Failed {
			refunded = append(refunded, refund.Amount)
		}
	}
	require.Equal(env, amounts, refunded)
}

// applyAllConflicts runs `dead-letters apply --include-paid` with a selector.
func (env *adjustmentEnvironment) applyAllConflicts() []operator.Result {
	env.Helper()
	var selection operator.DeadLetterSelection
	setSelector(env.T, selection.Selectors.Parameters(), "period", env.request.Period)
	results, err := env.newBulk().RunDeadLetterAction(env.Context(), operator.DeadLetterActions[1], selection, operator.BulkOptions{IncludePaid: true})
	require.NoError(env, err)
	all, err := ledger.CollectRows(results)
	require.NoError(env, err)
	return all
}

// applyBySelector sends request, calls applyAllConflicts, and returns its only result. It discards a rejected conflict.
func (env *adjustmentEnvironment) applyBySelector(request event.ChargeRequest) operator.Result {
	env.Helper()
	env.instance.handleRequest(request)
	all := env.applyAllConflicts()
	require.Len(env, all, 1)
	if all[0].Rejection != nil {
		require.NoError(env, env.newOperator().Discard(env.Context(), all[0].ID, operator.ActionOptions{}))
	}
	return all[0]
}

func (env *adjustmentEnvironment) loseLedger() {
	env.instance.stop()
	env.replaceLedger()
	env.sim.ExpireKeys()
	env.instance = env.startInstance()
	env.waitUntil(func() bool {
		controls, err := env.config.Ledger.GetControls(env.Context())
		return err == nil && controls.HasCharges && !controls.NeedsRepair()
	})
	env.waitForReasonCode("")
}

func (env *adjustmentEnvironment) listDifferenceKinds(repair bool) (kinds []billing.DifferenceKind) {
	onDifference := func(d billing.Difference) error { kinds = append(kinds, d.Kind); return nil }
	_, err := env.newOperator().Reconcile(env.Context(), reconcile.Comparison{Repair: repair, OnDifference: onDifference}, "")
	require.NoError(env, err)
	return kinds
}

func (env *adjustmentEnvironment) withAmount(amountMinor int64) event.ChargeRequest {
	request := env.request
	request.AmountMinor = amountMinor
	return request
}

func TestSuccessiveAdjustmentsRefundTheNewestPaymentFirst(t *testing.T) {
	env := newAdjustmentEnvironment(t)
	env.adjustAndWait(9000, "")
	env.adjustAndWait(9000, "")
	env.adjustAndWait(12_000, "")
	supplement := env.waitForSupplement("_1", billing.Succeeded)
	env.adjustAndWait(5000, "")
	env.requirePaid(10_000, 3000)
	env.requireRefunded(1000, 3000, 4000)
	require.Equal(t, supplement.IntentID, env.sim.Refunds()[1].Intent)
	require.Empty(t, env.listDifferenceKinds(false))

	c := env.getCharge(env.request)
	require.Equal(t, []int64{10_000, 5000, 5000}, []int64{c.AmountMinor, c.GetNetMinor(), c.GetTotal().AmountMinor})
	store := env.config.Ledger.(*ledger.Ledger)
	require.NoError(t, store.CompactTotals(t.Context()))
	totals, err := store.GetRefundTotals(t.Context(), "2026-10", "2026-10")
	require.NoError(t, err)
	require.Equal(t, []ledger.RefundTotal{{Period: "2026-10", Currency: "usd", RefundedMinor: 8000}}, totals)
}

func TestDashboardRefundCountsAndIsNeverCollectedAgain(t *testing.T) {
	env := newAdjustmentEnvironment(t)
	require.NoError(t, env.sim.Refund(env.intentID, 3000))
	env.adjustAndWait(9000, "")
	env.adjustAndWait(6000, "")
	env.adjustAndWait(11_000, "")
	env.waitForSupplement("_1", billing.Succeeded)
	env.requireRefunded(3000, 1000)
	env.requirePaid(10_000, 2000)
}

func TestAnotherCustomerIsChargedAfterAFullRefund(t *testing.T) {
	env := newAdjustmentEnvironment(t)
	corrected := newRequest("a", "cus_2", 7000)
	transfers := env.applyBySelector(corrected).Transfers
	require.Equal(t, []int64{10_000, 7000}, []int64{transfers.Refunds.TotalMinor["usd"], transfers.Supplements.TotalMinor["usd"]})
	require.Equal(t, "cus_2", env.waitForSupplement("_1", billing.Succeeded).CustomerID)
	env.loseLedger()
	require.Equal(t, billing.GetTerms(corrected), env.getCharge(env.request).GetTotal())
	env.requireRefunded(10_000)
	env.requirePaid(10_000, 7000)
}

func TestSelectorsNeverUndoACorrectionAfterARebuild(t *testing.T) {
	env := newAdjustmentEnvironment(t)
	require.NoError(t, env.applyBySelector(env.withAmount(9000)).Rejection)
	env.waitForReasonCode("")
	env.instance.handleRequest(env.withAmount(9500)) // the adjustment rejects this conflict, which is never applied
	env.adjustAndWait(8000, "")
	env.loseLedger()

	env.instance.handleRequest(env.withAmount(8000))
	require.Empty(t, env.getDeadLetter(env.withAmount(8000)).ID, "an event with the total is a duplicate")
	for _, amountMinor := range []int64{10_000, 9000, 9500} {
		require.ErrorContains(t, env.applyBySelector(env.withAmount(amountMinor)).Rejection, "an earlier correction replaced")
	}
	require.NoError(t, env.applyBySelector(env.withAmount(7000)).Rejection)
	env.waitForReasonCode("")
	env.requireRefunded(1000, 1000, 1000)
	env.requirePaid(10_000)
}

func TestSelectorsNeverUndoTheCorrectionOfAnUnpaidChargeAfterARebuild(t *testing.T) {
	env := newAdjustmentEnvironment(t, func(config *payment.Config) { config.Caps.PerCharge = map[string]int64{"usd": 5000} })
	require.NoError(t, env.tryAdjust(100))
	env.waitForState(env.request, billing.Succeeded)
	env.loseLedger()
	require.ErrorContains(t, env.applyBySelector(env.request).Rejection, "an earlier correction replaced")
	env.requirePaid(100)
}

func TestNextAdjustmentWaitsForARefundThatGotA500(t *testing.T) {
	env := newAdjustmentEnvironment(t)
	rule := env.sim.FailThenFinish(refundRequests, time.Second)
	require.NoError(t, env.tryAdjust(9000))
	rule.Wait(t)
	env.adjustAndWait(8000, "")
	env.requireRefunded(1000, 1000)
	env.requirePaid(10_000)
}

func TestRefundWithAnUnknownOutcomeIsRepeatedOnlyByAnOperator(t *testing.T) {
	env := newAdjustmentEnvironment(t)
	env.sim.FailRequest(refundRequests, http.StatusInternalServerError)
	env.adjustAndWait(9000, billing.ReasonRefundUnknown)
	require.Len(t, env.listRequests(stripesim.CreateRefund), 1)
	env.retryAndWait()
	env.requireRefunded(1000)
}

func TestRefundIsNotRepeatedAfterALostReplyAndAnExpiredKey(t *testing.T) {
	env := newAdjustmentEnvironment(t, func(config *payment.Config) { config.ChargeLease = 4 * time.Second })
	reply := env.sim.HoldReply(refundRequests)
	require.NoError(t, env.tryAdjust(9000))
	reply.Wait(t)
	env.instance.stop()
	reply.Release()
	env.sim.ExpireKeys()
	env.startInstance()
	env.waitForReasonCode("")
	env.requireRefunded(1000)
}

func TestFailedRefundReopensTheAdjustment(t *testing.T) {
	env := newAdjustmentEnvironment(t)
	env.adjustAndWait(9000, "")
	require.NoError(t, env.sim.FailRefund(env.sim.Refunds()[0].ID))
	require.Equal(t, []billing.DifferenceKind{billing.OtherNetAmount}, env.listDifferenceKinds(false))
	require.NoError(t, env.instance.HandleWebhook(t.Context(), env.intentID, true))
	c := env.getCharge(env.request)
	require.Equal(t, billing.ReasonRefundFailed, c.ReasonCode)
	require.Zero(t, c.RefundedMinor)
	require.Zero(t, c.DueAt)
	env.retryAndWait()
	env.requireRefunded(1000)
	require.Empty(t, env.listDifferenceKinds(false))
}

func TestDisputedPaymentIsRefundedOnlyOnceTheDisputeIsWon(t *testing.T) {
	env := newAdjustmentEnvironment(t)
	require.NoError(t, env.sim.Dispute(env.intentID))
	env.adjustAndWait(9000, billing.ReasonPaymentDisputed)
	require.ErrorContains(t, env.tryAdjust(12_000), "is disputed")
	require.Empty(t, env.listRequests(stripesim.CreateRefund))

	env.sim.CloseDispute(env.intentID, "won")
	env.listDifferenceKinds(true)
	require.Equal(t, "won", env.getCharge(env.request).DisputeStatus)
	env.retryAndWait()
	env.requireRefunded(1000)
}

func TestMissingRefundPermissionDelaysOnlyRefunds(t *testing.T) {
	env := newAdjustmentEnvironment(t)
	env.sim.AddKey(stripesim.Key, stripesim.CreateRefund)
	env.adjustAndWait(9000, billing.ReasonRefundNotPermitted)
	require.Equal(t, billing.Succeeded, env.instance.handleRequest(newRequest("b", "cus_1", 500)).State)
	require.NoError(t, env.waitForHealth("stripe", true))
	env.sim.AddKey(stripesim.Key)
	env.waitForReasonCode("")
	env.requireRefunded(1000)
}

func TestPauseStopsRefunds(t *testing.T) {
	env := newAdjustmentEnvironment(t)
	require.NoError(t, env.newOperator().Pause(t.Context(), operator.ActionOptions{}))
	time.Sleep(time.Second) // the time within which a pause takes effect
	require.NoError(t, env.tryAdjust(0))
	require.Never(t, func() bool { return env.sim.Refunds() != nil }, time.Second, 50*time.Millisecond)
	_, err := env.newOperator().Resume(t.Context(), operator.ActionOptions{}, func(int) {})
	require.NoError(t, err)
	env.waitForReasonCode("")
	env.requireRefunded(10_000)
}

func TestCapsApplyToTheTotalAndToNetAmounts(t *testing.T) {
	env := newAdjustmentEnvironment(t, func(config *payment.Config) {
		config.Caps = billing.Caps{PerCharge: map[string]int64{"usd": 11_000}, PerCustomerPeriod: map[string]int64{"usd": 12_000}}
	})
	env.adjustAndWait(11_500, "")
	require.Equal(t, billing.ReasonOverChargeCap, env.waitForSupplement("_1", billing.Held).ReasonCode)
	env.adjustAndWait(4000, "")
	require.Equal(t, billing.ReasonSuperseded, env.waitForSupplement("_1", billing.Canceled).ReasonCode)
	require.Equal(t, billing.Succeeded, env.instance.handleRequest(newRequest("b", "cus_1", 8000)).State)
}

func TestInvalidAdjustmentsMoveNoMoney(t *testing.T) {
	env := newAdjustmentEnvironment(t)
	require.ErrorContains(t, env.tryAdjust(-1), "invalid amount -1")
	env.adjustAndWait(10_020, "")
	supplement := env.waitForSupplement("_1", billing.Skipped)
	require.Equal(t, billing.ReasonAmountTooSmall, supplement.ReasonCode)
	debit := env.instance.handleRequest(newRequest("b", stripesim.BankDebit.Customer("1"), 500))
	for id, expected := range map[string]string{
		selector.ChargeIDPrefix + strings.Repeat("0", 32): "no such charge", supplement.ChargeID: "is a supplement", debit.ChargeID: "still processing",
	} {
		_, err := env.newOperator().Refund(t.Context(), id, operator.ActionOptions{})
		require.ErrorIs(t, err, billing.ErrNotAllowed)
		require.ErrorContains(t, err, expected)
	}
	env.requireRefunded()
	env.requirePaid(10_000)
}

func TestRepairFindsLaterResultsOfEarlierRefundsAndDisputes(t *testing.T) {
	env := newAdjustmentEnvironment(t)
	env.adjustAndWait(9000, "")
	require.NoError(t, env.sim.Dispute(env.intentID))
	env.listDifferenceKinds(true)
	repairFromNextMinute := func() billing.Charge {
		comparison := reconcile.Comparison{From: time.Now().Add(time.Minute), Repair: true, OnDifference: func(billing.Difference) error { return nil }}
		_, err := env.newOperator().Reconcile(t.Context(), comparison, "")
		require.NoError(t, err)
		return env.getCharge(env.request)
	}
	env.sim.CloseDispute(env.intentID, "lost")
	require.Equal(t, "10.00 USD refunded, and disputed (lost)", repairFromNextMinute().DescribeReversals())
	require.NoError(t, env.sim.FailRefund(env.sim.Refunds()[0].ID))
	require.Equal(t, billing.ReasonRefundFailed, repairFromNextMinute().ReasonCode)
}
