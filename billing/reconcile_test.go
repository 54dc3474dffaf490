package billing_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/payment"
	"github.com/ehbilling/ehbilling/billing/reconcile"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

func (env *environment) listDifferences(repair bool) map[string]billing.DifferenceKind {
	found := map[string]billing.DifferenceKind{}
	_, err := env.newOperator().Reconcile(env.Context(), reconcile.Comparison{Repair: repair, OnDifference: func(d billing.Difference) error {
		found[d.CustomerID] = d.Kind
		return nil
	}}, "")
	require.NoError(env, err)
	return found
}

func TestReconcileNamesEachKindOfDifference(t *testing.T) {
	env := newEnvironment(t, withHourlySweep)
	instance := env.startInstance()
	for _, name := range []string{"fine", "twice", "amount", "unpaid", "old"} {
		instance.handleRequest(newRequest(name, "cus_"+name, 1000))
	}
	require.Empty(t, env.listDifferences(false))

	env.seedIntent(newRequest("twice", "cus_twice", 1000), stripesim.Succeeded, 0)
	env.seedIntent(newRequest("lost", "cus_lost", 1000), stripesim.Succeeded, 0)
	env.sim.Seed(stripesim.Intent{Customer: "cus_old", Amount: 1000})
	env.sim.Seed(stripesim.Intent{Customer: "cus_fine", Amount: 1000, Created: time.Date(2026, 10, 1, 9, 0, 0, 0, time.UTC)})
	env.sim.Seed(stripesim.Intent{Customer: "cus_fine", Amount: 250})
	require.NoError(t, env.database.Exec(t.Context(),
		"UPDATE charges SET amount_minor = 900 WHERE account_id = 'amount'",
		`INSERT INTO charges OVERRIDING USER VALUE SELECT (json_populate_record(c,
			'{"id":"chg_ghost","customer_id":"cus_ghost","intent_id":"pi_ghost","intent_created_at":"2020-01-01Z"}')).*
			FROM charges c WHERE account_id = 'unpaid'`))
	expected := map[string]billing.DifferenceKind{
		"cus_twice": billing.PaidTwice, "cus_lost": billing.NotInLedger, "cus_amount": billing.OtherAmount,
		"cus_ghost": billing.NotPaid, "cus_old": billing.BilledElsewhere,
	}
	require.Equal(t, expected, env.listDifferences(false))

	confirmed := len(env.listRequests(stripesim.ConfirmIntent))
	require.Equal(t, expected, env.listDifferences(true))
	delete(expected, "cus_lost")
	require.Equal(t, expected, env.listDifferences(false))
	require.Len(t, env.listRequests(stripesim.ConfirmIntent), confirmed)
}

func TestInstanceComparesRecentPaymentsByItself(t *testing.T) {
	env := newEnvironment(t, func(c *payment.Config) { c.SweepInterval = 10 * time.Millisecond })
	env.startInstance().handleRequest(newRequest("a", "cus_a", 1000))
	env.sim.Seed(stripesim.Intent{Customer: "cus_a", Amount: 1000, Created: time.Now().Add(time.Second)})
	l, ok := env.config.Ledger.(*ledger.Ledger)
	require.True(t, ok)
	env.waitUntil(func() bool { s, err := l.GetSummary(t.Context()); return err == nil && s.Differences == 1 })
}

func TestRepairWorksWithoutTheDisputesPermission(t *testing.T) {
	env := newEnvironment(t)
	lost := newRequest("a", "cus_a", 1000)
	require.NoError(t, env.sim.Refund(env.seedIntent(lost, stripesim.Succeeded, 0), 300))
	for _, status := range []int{http.StatusForbidden, http.StatusNotFound} {
		env.sim.FailRequest(stripesim.Match{Op: stripesim.ListDisputes}, status)
		require.NoError(t, env.repairLedger())
	}
	require.Len(t, env.listRequests(stripesim.ListDisputes), 2)
	require.EqualValues(t, 300, env.getCharge(lost).RefundedMinor)
}

func TestRepairNamesADoublePaymentThatHasNoRow(t *testing.T) {
	env := newEnvironment(t)
	env.seedIntent(newRequest("a", "cus_a", 1000), stripesim.Succeeded, time.Minute)
	env.seedIntent(newRequest("a", "cus_a", 1000), stripesim.Succeeded, 0)
	require.Equal(t, map[string]billing.DifferenceKind{"cus_a": billing.PaidTwice}, env.listDifferences(true))
}

func TestFullRefundResolvesADoublePayment(t *testing.T) {
	env := newEnvironment(t, withHourlySweep)
	second := env.seedIntent(env.startInstance().handleRequest(newRequest("a", "cus_a", 1000)).ChargeRequest, stripesim.Succeeded, 0)
	require.NoError(t, env.sim.Refund(second, 999))
	require.NotEmpty(t, env.listDifferences(false))
	require.NoError(t, env.sim.Refund(second, 1))
	require.Empty(t, env.listDifferences(false))
}

func TestTimeRangeMayEndWithinASecond(t *testing.T) {
	env := newEnvironment(t, withHourlySweep)
	c := env.startInstance().handleRequest(newRequest("a", "cus_a", 1000))
	require.NoError(t, env.database.Exec(t.Context(), "UPDATE charges SET changed_at = now() - interval '1 hour'"))
	result, err := env.newOperator().Reconcile(t.Context(), reconcile.Comparison{
		To: c.IntentCreated.Add(time.Second / 2), OnDifference: func(billing.Difference) error { return nil },
	}, "")
	require.NoError(t, err)
	require.Zero(t, result.Differences)
}
