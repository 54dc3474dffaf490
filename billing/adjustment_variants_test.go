package billing_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/billing/payment"
	"github.com/ehbilling/ehbilling/billing/selector"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

// holdSupplements holds the supplement of every total above 110.00 USD.
func holdSupplements(config *payment.Config) { config.Caps.PerCharge = map[string]int64{"usd": 11_000} }

func setSelector(t *testing.T, parameters []selector.Parameter, name, value string) {
	t.Helper()
	index := slices.IndexFunc(parameters, func(parameter selector.Parameter) bool { return parameter.Name == name })
	require.NoError(t, parameters[index].Value.Set(value))
}

// refundBySelector runs `charges refund` with one selector.
func (env *adjustmentEnvironment) refundBySelector(name, value string) []operator.Result {
	env.Helper()
	var selection operator.ChargeSelection
	setSelector(env.T, selection.Selectors.Parameters(), name, value)
	results, err := env.newBulk().RunChargeAction(env.Context(), findChargeAction("refund"), selection, operator.BulkOptions{})
	require.NoError(env, err)
	all, err := ledger.CollectRows(results)
	require.NoError(env, err)
	return all
}

func (env *adjustmentEnvironment) failFirstRefund() {
	require.NoError(env, env.sim.FailRefund(env.sim.Refunds()[0].ID))
	require.NoError(env, env.instance.HandleWebhook(env.Context(), env.intentID, true))
}

func TestFailedRefundReducesAnUnpaidSupplement(t *testing.T) {
	env := newAdjustmentEnvironment(t, holdSupplements)
	env.adjustAndWait(9000, "")
	env.adjustAndWait(12_000, "")
	require.EqualValues(t, 3000, env.waitForSupplement("_1", billing.Held).AmountMinor)
	env.failFirstRefund()
	env.waitForReasonCode("")
	require.Equal(t, billing.ReasonSuperseded, env.getCharge(event.ChargeRequest{ChargeID: env.request.ChargeID + "_1"}).ReasonCode)

	_, err := env.newOperator().Release(t.Context(), env.waitForSupplement("_2", billing.Held).ChargeID, operator.ActionOptions{})
	require.NoError(t, err)
	env.waitForSupplement("_2", billing.Succeeded)
	env.requirePaid(10_000, 2000)
	env.requireRefunded()
	require.Empty(t, env.listDifferenceKinds(true))
}

func TestFailedRefundCancelsASupplementThatIsNoLongerOwed(t *testing.T) {
	env := newAdjustmentEnvironment(t)
	env.adjustAndWait(9000, "")
	env.sim.SetCustomer("cus_1", stripesim.HardDecline)
	env.adjustAndWait(9800, "")
	env.waitForSupplement("_1", billing.Declined)
	env.failFirstRefund()
	env.waitForReasonCode(billing.ReasonRefundFailed)
	require.Equal(t, billing.Canceled, env.getCharge(event.ChargeRequest{ChargeID: env.request.ChargeID + "_1"}).State)
	env.retryAndWait()
	env.requirePaid(10_000)
	env.requireRefunded(200)
}

func TestSupersededSupplementCannotBeMarkedPaid(t *testing.T) {
	env := newAdjustmentEnvironment(t, holdSupplements)
	env.adjustAndWait(12_000, "")
	env.adjustAndWait(13_000, "")
	_, err := env.newOperator().MarkPaid(t.Context(), env.waitForSupplement("_1", billing.Canceled).ChargeID, operator.ActionOptions{})
	require.ErrorIs(t, err, billing.ErrNotAllowed)
}

func TestCanceledSupplementOfAnEarlierAdjustmentCannotBeMarkedPaid(t *testing.T) {
	env := newAdjustmentEnvironment(t, holdSupplements)
	env.adjustAndWait(12_000, "")
	supplementID := env.waitForSupplement("_1", billing.Held).ChargeID
	_, err := env.newOperator().Cancel(t.Context(), supplementID, noOptions)
	require.NoError(t, err)
	env.adjustAndWait(11_000, "")
	env.waitForSupplement("_2", billing.Succeeded)
	_, err = env.newOperator().MarkPaid(t.Context(), supplementID, noOptions)
	require.ErrorIs(t, err, billing.ErrNotAllowed)
}

// payDifferenceElsewhere raises the total to 120.00 USD, and marks the declined supplement as paid.
func (env *adjustmentEnvironment) payDifferenceElsewhere() {
	env.Helper()
	env.sim.SetCustomer("cus_1", stripesim.HardDecline)
	env.adjustAndWait(12_000, "")
	_, err := env.newOperator().MarkPaid(env.Context(), env.waitForSupplement("_1", billing.Declined).ChargeID, noOptions)
	require.NoError(env, err)
	env.sim.SetCustomer("cus_1", stripesim.Pays)
}

func TestRefundOfASupplementPaidElsewhereNeedsAnOperator(t *testing.T) {
	env := newAdjustmentEnvironment(t)
	env.payDifferenceElsewhere()
	env.adjustAndWait(2000, "")
	env.requireRefunded(10_000)

	env.adjustAndWait(500, billing.ReasonManualRefundRequired)
	require.Contains(t, env.getCharge(env.request).Reason, "15.00 USD")
	env.retryAndWait()
	env.adjustAndWait(0, billing.ReasonManualRefundRequired)
	require.Contains(t, env.getCharge(env.request).Reason, " 5.00 USD")
	env.retryAndWait()

	env.adjustAndWait(3000, "")
	env.waitForSupplement("_2", billing.Succeeded)
	env.requirePaid(10_000, 3000)
	env.requireRefunded(10_000)
	require.Empty(t, env.listDifferenceKinds(true))
}

func TestMoveToAnotherCustomerNeedsAnOperatorForASupplementPaidElsewhere(t *testing.T) {
	env := newAdjustmentEnvironment(t)
	env.payDifferenceElsewhere()
	require.NoError(t, env.applyBySelector(newRequest("a", "cus_2", 7000)).Rejection)
	env.waitForReasonCode(billing.ReasonManualRefundRequired)
	require.Contains(t, env.getCharge(env.request).Reason, "20.00 USD to cus_1")
	env.waitForSupplement("_2", billing.Succeeded)
	env.retryAndWait()
	env.requirePaid(10_000, 7000)
	env.requireRefunded(10_000)
}

func TestRebuildDoesNotCollectASupplementThatWasPaidElsewhere(t *testing.T) {
	for totalMinor, expectedPayments := range map[int64][]int64{11_000: {10_000}, 15_000: {10_000, 3000}} {
		t.Run(fmt.Sprint(totalMinor), func(t *testing.T) {
			env := newAdjustmentEnvironment(t)
			env.payDifferenceElsewhere()
			env.adjustAndWait(totalMinor, "")
			env.waitUntil(func() bool { return env.sim.PaymentCount() == len(expectedPayments) })
			env.loseLedger()

			lost := env.getCharge(event.ChargeRequest{ChargeID: fmt.Sprint(env.request.ChargeID, "_", len(expectedPayments)+1)})
			require.Equal(t, billing.ReasonOperatorActionLost, lost.ReasonCode)
			require.EqualValues(t, 2000, lost.AmountMinor)
			_, err := env.newOperator().MarkPaid(t.Context(), lost.ChargeID, noOptions)
			require.NoError(t, err)
			env.requirePaid(expectedPayments...)
			require.Empty(t, env.listDifferenceKinds(true))
		})
	}
}

func TestRebuildDoesNotRefundASupplementThatTheFirstReleaseCollected(t *testing.T) {
	env := newAdjustmentEnvironment(t)
	env.adjustAndWait(9000, "")
	supplement := env.withAmount(3000) // for a total of 120.00 USD, which its metadata lacks
	supplement.ChargeID += "_1"
	env.seedIntent(supplement, stripesim.Succeeded, 0)
	env.instance.stop()
	env.replaceLedger()
	env.instance = env.startInstance()
	env.waitUntil(func() bool { return env.getCharge(env.request).IsAdjustmentStopped() || len(env.sim.Refunds()) > 1 })
	env.requireRefunded(1000)

	env.adjustAndWait(12_000, "")
	env.requireRefunded(1000)
	require.Empty(t, env.listDifferenceKinds(true))
}

func TestRefundSelectorOmitsAChargeThatMovedToAnotherCurrency(t *testing.T) {
	env := newAdjustmentEnvironment(t)
	corrected := env.request
	corrected.Currency = "jpy"
	require.NoError(t, env.applyBySelector(corrected).Rejection)
	env.waitForSupplement("_1", billing.Succeeded)
	require.Empty(t, env.refundBySelector("currency", "usd"))
	require.Equal(t, map[string]int64{"jpy": 10_000}, env.refundBySelector("currency", "jpy")[0].Transfers.Refunds.TotalMinor)
}

func TestRefundSelectorOfUnpaidStatesRefundsNoPayment(t *testing.T) {
	env := newAdjustmentEnvironment(t, holdSupplements)
	env.adjustAndWait(12_000, "")
	env.waitForSupplement("_1", billing.Held)
	require.ErrorContains(t, env.refundBySelector("state", "held")[0].Rejection, "is a supplement")
	require.EqualValues(t, 12_000, env.getCharge(env.request).GetTotal().AmountMinor)
}

func TestSupplementOfAnotherCustomerOmitsTheFormerReceiptEmail(t *testing.T) {
	env := &adjustmentEnvironment{environment: newEnvironment(t), request: newRequest("a", "cus_1", 10_000)}
	env.request.StripeOptions.ReceiptEmail = "first@example.com"
	env.instance = env.startInstance()
	env.instance.handleRequest(env.request)
	require.NoError(t, env.applyBySelector(newRequest("a", "cus_2", 7000)).Rejection)
	require.Zero(t, env.waitForSupplement("_1", billing.Succeeded).StripeOptions)
	env.loseLedger()
	env.adjustAndWait(8000, "")
	require.Zero(t, env.waitForSupplement("_2", billing.Succeeded).StripeOptions)
}

func TestRebuildRestoresDashboardRefunds(t *testing.T) {
	env := newAdjustmentEnvironment(t)
	require.NoError(t, env.sim.Refund(env.intentID, 3000))
	env.loseLedger()
	totals, err := env.config.Ledger.(*ledger.Ledger).GetRefundTotals(t.Context(), "", "")
	require.NoError(t, err)
	require.Equal(t, []ledger.RefundTotal{{Period: "2026-10", Currency: "usd", RefundedMinor: 3000}}, totals)
}

func TestSelectorAppliesACorrectionThatFollowsReplacedValues(t *testing.T) {
	env := newAdjustmentEnvironment(t)
	require.NoError(t, env.applyBySelector(env.withAmount(9000)).Rejection)
	env.waitForReasonCode("")
	env.loseLedger()
	for _, amountMinor := range []int64{10_000, 9000, 8000} {
		env.instance.handleRequest(env.withAmount(amountMinor))
	}
	results := env.applyAllConflicts()
	require.ErrorIs(t, results[0].Rejection, billing.ErrNotAllowed)
	require.NoError(t, results[1].Rejection)
	env.waitForReasonCode("")

	// A replaced value that arrives last may be the correct one, so neither is applied.
	env.instance.handleRequest(env.withAmount(7000))
	env.instance.handleRequest(env.withAmount(10_000))
	for _, result := range env.applyAllConflicts() {
		require.ErrorContains(t, result.Rejection, "2 events conflict")
	}
	env.requireRefunded(1000, 1000)
}

func TestResumePreviewCoversWaitingAdjustments(t *testing.T) {
	env := newAdjustmentEnvironment(t)
	env.instance.stop()
	bulk := env.newBulk()
	require.NoError(t, bulk.Pause(t.Context(), noOptions))
	require.NoError(t, env.tryAdjust(9000))
	preview, err := bulk.PreviewResume(t.Context(), "")
	require.NoError(t, err)
	require.EqualValues(t, 1, preview.Selection.ByReasonCode[billing.ReasonAdjusting].Count)
	digest := preview.Selection.Digest()
	preview, err = bulk.PreviewResume(t.Context(), digest)
	require.NoError(t, err)

	require.NoError(t, env.tryAdjust(0))
	_, err = bulk.PreviewResume(t.Context(), digest)
	require.ErrorIs(t, err, billing.ErrNotAllowed)
	_, err = bulk.ResumeAsPreviewed(t.Context(), preview, noOptions, func(int) {})
	require.ErrorIs(t, err, billing.ErrNotAllowed)
}

func TestConflictStoresBothAmounts(t *testing.T) {
	env := newAdjustmentEnvironment(t)
	inYen := env.withAmount(700)
	inYen.Currency = "jpy"
	expected := billing.ConflictAmounts{Old: billing.Amount{Minor: 10_000, Currency: "usd"}, New: billing.Amount{Minor: 700, Currency: "jpy"}}
	env.instance.handleRequest(inYen)
	require.Equal(t, expected, env.getDeadLetter(inYen).Amounts)

	env.adjustAndWait(9000, "")
	_, err := env.newOperator().Replay(t.Context(), env.getDeadLetter(inYen).ID, operator.ActionOptions{})
	require.ErrorIs(t, err, billing.ErrNotAllowed)
	expected.Old.Minor = 9000
	require.Equal(t, expected, env.getDeadLetter(inYen).Amounts)

	_, err = env.newOperator().Apply(t.Context(), env.getDeadLetter(inYen).ID, operator.ActionOptions{IncludePaid: true})
	require.NoError(t, err)
	require.Equal(t, expected, env.getDeadLetter(inYen).Amounts)
}
