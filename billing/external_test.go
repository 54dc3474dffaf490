package billing_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/billing/payment"
	"github.com/ehbilling/ehbilling/billing/reconcile"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

// newFlatRateRequest returns the charge of 49.00 USD that an account has in each period.
func newFlatRateRequest(account, period string) event.ChargeRequest {
	request := newRequest(account, "cus_"+account, 4900)
	request.ChargeID, request.Period = rules.ChargeID(account, period), period
	return request
}

// seedExternalPayment adds another system's payment with the request's terms.
func (env *environment) seedExternalPayment(request event.ChargeRequest, created time.Time) string {
	return env.sim.Seed(stripesim.Intent{Customer: request.CustomerID, Amount: request.AmountMinor, Created: created})
}

func (env *environment) importAsPaid(requests ...event.ChargeRequest) {
	file := func(yield func(event.Record, error) bool) {
		for i, request := range requests {
			yield(event.Record{Request: request, Line: i + 1}, nil)
		}
	}
	_, err := env.newOperator().Import(env.Context(), file, "paid.csv", operator.ActionOptions{}, func(err error) { require.NoError(env, err) })
	require.NoError(env, err)
}

func (env *environment) compare(comparison reconcile.Comparison) (result reconcile.Result, paymentIDs []string) {
	comparison.OnDifference = func(d billing.Difference) error { paymentIDs = append(paymentIDs, d.PaymentID); return nil }
	result, err := env.newOperator().Reconcile(env.Context(), comparison, "")
	require.NoError(env, err)
	return result, paymentIDs
}

func (env *environment) listStoredDifferences() []billing.Difference {
	differences, err := env.config.Ledger.ListDifferences(env.Context(), "")
	require.NoError(env, err)
	return differences
}

func TestExternalPaymentHoldsOnlyAChargeThatItCanBeFor(t *testing.T) {
	env := newEnvironment(t, withHourlySweep)
	octoberEnd, enqueuedAt := time.Date(2026, 11, 1, 0, 0, 0, 0, time.UTC), time.Now().Add(-3*time.Hour).Truncate(time.Second)
	currentPeriod := enqueuedAt.UTC().Format("2006-01")
	cases := []struct {
		account, period string
		payment         stripesim.Intent
		refundMinor     int64
		expected        billing.State
	}{
		{"period_end", "2026-10", stripesim.Intent{Created: octoberEnd}, 0, billing.Held},
		{"last_month", "2026-10", stripesim.Intent{Created: octoberEnd.Add(-time.Second)}, 0, billing.Succeeded},
		{"before_event", currentPeriod, stripesim.Intent{Created: enqueuedAt.Add(-time.Hour)}, 0, billing.Held},
		{"long_before_event", currentPeriod, stripesim.Intent{Created: enqueuedAt.Add(-time.Hour - time.Second)}, 0, billing.Succeeded},
		{"debit", "2026-10", stripesim.Intent{Status: stripesim.Processing}, 0, billing.Held},
		{"partly_refunded", "2026-10", stripesim.Intent{}, 100, billing.Held},
		{"refunded", "2026-10", stripesim.Intent{}, 4900, billing.Succeeded},
		{"other_currency", "2026-10", stripesim.Intent{Currency: "eur"}, 0, billing.Succeeded},
		{"other_scope", "2026-10", stripesim.Intent{Charge: "chg_other", Metadata: map[string]string{"ehbilling_scope": "other"}}, 0, billing.Succeeded},
	}
	for _, c := range cases {
		c.payment.Customer, c.payment.Amount = "cus_"+c.account, 4900
		if id := env.sim.Seed(c.payment); c.refundMinor > 0 {
			require.NoError(t, env.sim.Refund(id, c.refundMinor))
		}
	}
	instance := env.startInstance()
	for _, c := range cases {
		request := newFlatRateRequest(c.account, c.period)
		origin := "hub/0#1@" + enqueuedAt.UTC().Format(time.RFC3339Nano)
		require.NoError(t, instance.HandleRecord(instance.ctx, allowConfirm, newDecodedEvent(event.Record{Raw: request.JSON(), Request: request}, origin), 0))
		charge := env.getCharge(request)
		require.Equal(t, c.expected, charge.State, c.account)
		require.Equal(t, c.expected == billing.Held, charge.ReasonCode == billing.ReasonPossibleDuplicate, c.account)
	}
}

func TestExternalPaymentHoldsOneChargeAcrossInstancesAndReleases(t *testing.T) {
	env := newEnvironment(t)
	newOrder := func(i int) event.ChargeRequest { return newRequest(fmt.Sprint("order_", i), "cus_ada", 4900) }
	env.seedExternalPayment(newOrder(0), time.Now())
	env.seedExternalPayment(newOrder(0), time.Now())
	instances := []*testInstance{env.startInstance(), env.startInstance()}
	var results []func() billing.Charge
	for i := range 8 {
		results = append(results, instances[i%2].beginRequest(newOrder(i)))
	}
	var held []billing.Charge
	for _, waitForCharge := range results {
		if c := waitForCharge(); c.State == billing.Held {
			held = append(held, c)
		}
	}
	require.Len(t, held, 2)
	require.NotEqual(t, held[0].Reason, held[1].Reason, "each names its own payment")
	result, _ := env.compare(reconcile.Comparison{})
	require.Zero(t, result.Differences)

	_, err := env.newOperator().Release(t.Context(), held[0].ChargeID, operator.ActionOptions{})
	require.NoError(t, err)
	env.waitForState(held[0].ChargeRequest, billing.Succeeded)
	require.Equal(t, billing.Succeeded, instances[0].handleRequest(newOrder(8)).State)
	_, paymentIDs := env.compare(reconcile.Comparison{})
	require.Len(t, paymentIDs, 1)
	require.Contains(t, held[0].Reason, paymentIDs[0])
	require.Equal(t, held[0].ChargeID, env.listStoredDifferences()[0].ChargeID)
}

func TestDuplicateEventDoesNotUseUpAnExternalPayment(t *testing.T) {
	env := newEnvironment(t, withHourlySweep)
	instance := env.startInstance()
	instance.handleRequest(newRequest("a", "cus_ada", 1000))
	env.seedExternalPayment(newRequest("b", "cus_ada", 4900), time.Now())
	env.compare(reconcile.Comparison{})
	instance.ExpireControls()

	instance.handleRequest(newRequest("a", "cus_ada", 4900))
	require.Equal(t, billing.ReasonPossibleDuplicate, instance.handleRequest(newRequest("b", "cus_ada", 4900)).ReasonCode)
}

func TestImportedPaymentsDoNotMatchTheNextPeriod(t *testing.T) {
	env := newEnvironment(t, withHourlySweep)
	var imported []event.ChargeRequest
	for i := range 6 {
		imported = append(imported, newFlatRateRequest(fmt.Sprint("acc", i), "2026-09"))
		env.seedExternalPayment(imported[i], time.Now().Add(-time.Minute))
	}
	env.importAsPaid(imported...)
	instance := env.startInstance()
	for i := range 5 {
		require.Equal(t, billing.Succeeded, instance.handleRequest(newFlatRateRequest(fmt.Sprint("acc", i), "2026-10")).State)
	}
	doublePayment := env.seedExternalPayment(imported[3], time.Now())

	for _, from := range []time.Time{{}, time.Now().Add(-time.Hour)} {
		_, paymentIDs := env.compare(reconcile.Comparison{From: from})
		require.Equal(t, []string{doublePayment}, paymentIDs)
	}
	require.Equal(t, rules.ChargeID("acc3", "2026-10"), env.listStoredDifferences()[0].ChargeID)
}

func TestLateImportTakesItsPaymentFromAReleasedCharge(t *testing.T) {
	env := newEnvironment(t)
	september, october := newFlatRateRequest("ada", "2026-09"), newFlatRateRequest("ada", "2026-10")
	env.seedExternalPayment(september, time.Now())
	require.Equal(t, billing.Held, env.startInstance().handleRequest(october).State)
	_, err := env.newOperator().Release(t.Context(), october.ChargeID, operator.ActionOptions{})
	require.NoError(t, err)
	env.waitForState(october, billing.Succeeded)
	_, paymentIDs := env.compare(reconcile.Comparison{})
	require.Len(t, paymentIDs, 1)

	env.importAsPaid(september)
	_, paymentIDs = env.compare(reconcile.Comparison{})
	require.Empty(t, paymentIDs)
	require.Empty(t, env.listStoredDifferences())
}

func TestChargeMarkedPaidDoesNotAccountForALaterPayment(t *testing.T) {
	env := newEnvironment(t, withHourlySweep)
	env.importAsPaid(newFlatRateRequest("ada", "2026-09"))
	require.NoError(t, env.database.Exec(t.Context(), "UPDATE charges SET paid_at = now() - interval '1 day'"))
	october := newFlatRateRequest("ada", "2026-10")
	env.seedExternalPayment(october, time.Now())
	require.Equal(t, billing.ReasonPossibleDuplicate, env.startInstance().handleRequest(october).ReasonCode)
}

func TestComparisonFindsAnExternalPaymentOlderThanItsRangeUntilItIsRefunded(t *testing.T) {
	env := newEnvironment(t)
	request := newFlatRateRequest("ada", "2026-10")
	external := env.seedExternalPayment(request, time.Now().Add(-72*time.Hour))
	env.startInstance().handleRequest(request)
	_, err := env.newOperator().Release(t.Context(), request.ChargeID, operator.ActionOptions{})
	require.NoError(t, err)
	env.waitForState(request, billing.Succeeded)

	lastHour := reconcile.Comparison{From: time.Now().Add(-time.Hour)}
	_, paymentIDs := env.compare(lastHour)
	require.Equal(t, []string{external}, paymentIDs)
	require.NoError(t, env.sim.Refund(external, 4900))
	_, paymentIDs = env.compare(lastHour)
	require.Empty(t, paymentIDs)
	require.Empty(t, env.listStoredDifferences())
}

func TestPaymentRefundedAfterItWasLoadedHoldsNoCharge(t *testing.T) {
	env := newEnvironment(t, withHourlySweep)
	refunded, partlyRefunded := newFlatRateRequest("ada", "2026-10"), newFlatRateRequest("bob", "2026-10")
	refundedID := env.seedExternalPayment(refunded, time.Now().Add(-72*time.Hour))
	partlyRefundedID := env.seedExternalPayment(partlyRefunded, time.Now().Add(-72*time.Hour))
	instance := env.startInstance()
	instance.handleRequest(newFlatRateRequest("cyd", "2026-10"))
	require.NoError(t, env.sim.Refund(refundedID, 4900))
	require.NoError(t, env.sim.Refund(partlyRefundedID, 4899))

	env.compare(reconcile.Comparison{From: time.Now().Add(-time.Hour), Repair: true})
	require.Equal(t, billing.Succeeded, instance.handleRequest(refunded).State)
	require.Equal(t, billing.Held, instance.handleRequest(partlyRefunded).State)
}

func TestPeriodicComparisonFindsAnOlderExternalPayment(t *testing.T) {
	env := newEnvironment(t, func(c *payment.Config) { c.SweepInterval = 10 * time.Millisecond })
	request := newFlatRateRequest("ada", "2026-10")
	external := env.seedExternalPayment(request, time.Now().Add(-72*time.Hour))
	require.Equal(t, billing.Held, env.startInstance().handleRequest(request).State)
	_, err := env.newOperator().Release(t.Context(), request.ChargeID, operator.ActionOptions{})
	require.NoError(t, err)
	getAlertCount := func() int {
		summary, err := env.config.Ledger.(*ledger.Ledger).GetSummary(t.Context())
		require.NoError(t, err)
		return summary.Differences
	}
	env.waitUntil(func() bool { return getAlertCount() == 1 })
	require.Equal(t, external, env.listStoredDifferences()[0].PaymentID)

	_, err = env.newOperator().AcknowledgeDifferences(t.Context(), []string{external}, operator.ActionOptions{Note: "a separate purchase"})
	require.NoError(t, err)
	env.waitUntil(func() bool { return getAlertCount() == 0 })
}

func TestChargeScheduledBeforeTheRepairIsHeldByItsPayment(t *testing.T) {
	env := newEnvironment(t)
	request := newFlatRateRequest("ada", "2026-10")
	env.insertHeldCharge(request)
	env.seedExternalPayment(request, time.Now())
	require.NoError(t, env.config.Ledger.RequestRepair(t.Context()))
	_, err := env.newOperator().Resume(t.Context(), operator.ActionOptions{}, func(int) {})
	require.NoError(t, err)
	require.Equal(t, billing.Pending, env.getCharge(request).State)

	env.startInstance()
	require.Equal(t, billing.ReasonPossibleDuplicate, env.waitForState(request, billing.Held).ReasonCode)
	require.Empty(t, env.listRequests(stripesim.CreateIntent))
}

func TestAcknowledgedDifferenceIsNotReportedAgain(t *testing.T) {
	env := newEnvironment(t, withHourlySweep)
	instance := env.startInstance()
	september, october := newFlatRateRequest("ada", "2026-09"), newFlatRateRequest("ada", "2026-10")
	instance.handleRequest(september)
	instance.handleRequest(october)
	first := env.seedExternalPayment(october, time.Now())
	result, _ := env.compare(reconcile.Comparison{Period: "2026-09"})
	require.Equal(t, reconcile.Result{Payments: 1}, result)
	result, _ = env.compare(reconcile.Comparison{Period: "2026-10"})
	require.Equal(t, reconcile.Result{Payments: 1, Differences: 1}, result)

	op := env.newOperator()
	_, err := op.AcknowledgeDifferences(t.Context(), []string{first}, operator.ActionOptions{})
	require.ErrorContains(t, err, "without a note")
	_, err = op.AcknowledgeDifferences(t.Context(), []string{first, september.ChargeID}, operator.ActionOptions{Note: "a separate purchase"})
	require.ErrorContains(t, err, "no recorded difference")
	require.False(t, env.listStoredDifferences()[0].IsAcknowledged())
	_, err = op.AcknowledgeDifferences(t.Context(), []string{october.ChargeID}, operator.ActionOptions{Note: "a separate purchase"})
	require.NoError(t, err)

	second := env.seedExternalPayment(october, time.Now().Add(time.Second))
	result, paymentIDs := env.compare(reconcile.Comparison{})
	require.Equal(t, reconcile.Result{Payments: 2, Differences: 1, Acknowledged: 1}, result)
	require.Equal(t, []string{second}, paymentIDs)
	require.Equal(t, "a separate purchase", env.listStoredDifferences()[0].Note)
}

func TestDebitFoundForAnImportedChargeKeepsTheImport(t *testing.T) {
	for customer, expected := range map[string]billing.State{
		stripesim.BankDebit.Customer("ada"): billing.Succeeded, stripesim.BankReturn.Customer("ada"): billing.PaidElsewhere,
	} {
		t.Run(string(expected), func(t *testing.T) {
			env := newEnvironment(t)
			request := newRequest("acc", customer, 1000)
			instance := env.startInstance()
			debit := instance.handleRequest(request)
			require.Equal(t, billing.Processing, debit.State)
			instance.stop()
			env.replaceLedger()
			env.importAsPaid(request)
			env.startInstance()
			require.Equal(t, billing.ReasonAlsoPaidElsewhere, env.waitForState(request, billing.Processing).ReasonCode)

			env.sim.SettleDebits()
			env.waitForState(request, expected)
			if expected == billing.Succeeded {
				require.Equal(t, map[string]billing.DifferenceKind{customer: billing.PaidTwice}, env.listDifferences(false))
			} else {
				require.Equal(t, stripesim.Canceled, env.getIntentStatus(debit.IntentID))
				require.Empty(t, env.listDifferences(false))
			}
		})
	}
}

func TestFirstStartOfAnotherSourceLoadsExternalPayments(t *testing.T) {
	env := newEnvironment(t, withHourlySweep)
	startSource := func(kind, name string) *testInstance {
		return env.startInstance(withSource(name), func(config *payment.Config) { config.SourceKind = kind })
	}
	startSource("eventhubs", "billing").handleRequest(newFlatRateRequest("first", "2026-10"))
	for _, name := range []string{"billing", "orders"} {
		request := newFlatRateRequest(name, "2026-10")
		env.seedExternalPayment(request, time.Now())
		require.Equal(t, billing.ReasonPossibleDuplicate, startSource("rabbitmq", name).handleRequest(request).ReasonCode, name)
	}

	getRepairCount := func() int {
		controls, err := env.config.Ledger.GetControls(t.Context())
		require.NoError(t, err)
		return controls.RepairsRequested
	}
	expected := getRepairCount()
	for _, kind := range []string{"eventhubs", "rabbitmq"} {
		startSource(kind, "billing").handleRequest(newFlatRateRequest(kind, "2026-10"))
	}
	require.Equal(t, expected, getRepairCount(), "a restart needs no repair")
}

func TestUpgradeLoadsExternalPaymentsOnlyForANewQueue(t *testing.T) {
	for name, test := range map[string]struct {
		upgradedQueue, kind string
		expected            billing.State
	}{
		"same queue":    {"billing", "rabbitmq", billing.Succeeded},
		"same hub":      {"", "eventhubs", billing.Succeeded},
		"another queue": {"orders", "rabbitmq", billing.Held},
		"hub to queue":  {"", "rabbitmq", billing.Held},
	} {
		t.Run(name, func(t *testing.T) {
			env := newEnvironment(t, withHourlySweep)
			released := env.startInstance()
			released.handleRequest(newFlatRateRequest("first", "2026-10"))
			env.waitUntil(func() bool { return !env.getControls().NeedsRepair() })
			released.stop()
			require.NoError(t, env.database.Exec(t.Context(), "UPDATE ledger SET sources = '{}', scan = '{}', upgraded_queue = '"+test.upgradedQueue+"'"))

			request := newFlatRateRequest("ada", "2026-10")
			env.seedExternalPayment(request, time.Now())
			upgraded := env.startInstance(withSource("billing"), func(config *payment.Config) { config.SourceKind = test.kind })
			require.Equal(t, test.expected, upgraded.handleRequest(request).State)
		})
	}
}

func TestCorrectionKeepsTheHoldForAnExternalPayment(t *testing.T) {
	env := newEnvironment(t)
	request := newFlatRateRequest("ada", "2026-10")
	paymentID := env.seedExternalPayment(request, time.Now())
	instance := env.startInstance()
	instance.handleRequest(request)
	apply := func(terms billing.Terms) billing.Charge {
		corrected := billing.SetTerms(request, terms)
		instance.handleRequest(corrected)
		c, err := env.newOperator().Apply(t.Context(), env.getDeadLetter(corrected).ID, noOptions)
		require.NoError(t, err)
		return c
	}
	for _, currency := range []string{"usd", "eur"} {
		c := apply(billing.Terms{CustomerID: request.CustomerID, AmountMinor: 5900, Currency: currency})
		require.Equal(t, billing.ReasonPossibleDuplicate, c.ReasonCode, currency)
		require.Contains(t, c.Reason, paymentID)
		require.Contains(t, c.Reason, "49.00 USD")
	}
	require.Equal(t, billing.Pending, apply(billing.Terms{CustomerID: "cus_bob", AmountMinor: 5900, Currency: "usd"}).State, "this customer has not paid")
}
