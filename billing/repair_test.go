package billing_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/billing/reconcile"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

// insertHeldCharge inserts a paused row without a PaymentIntent, as a restored ledger can have.
func (env *environment) insertHeldCharge(request event.ChargeRequest) {
	require.NoError(env, env.newOperator().Pause(env.Context(), operator.ActionOptions{}))
	instance := env.startInstance()
	require.Equal(env, billing.Held, instance.handleRequest(request).State)
	instance.stop()
}

func (env *environment) repairLedger() error {
	_, err := env.newOperator().Reconcile(env.Context(), reconcile.Comparison{Repair: true, OnDifference: func(billing.Difference) error { return nil }}, "")
	return err
}

func TestRepairAdoptsADuplicateIntentThatIsPaidDuringItsCancel(t *testing.T) {
	env := newEnvironment(t)
	request := newRequest("acc", "cus_new", 1000)
	env.insertHeldCharge(request)
	duplicateID := env.seedIntent(newRequest("acc", "cus_old", 1000), stripesim.RequiresPaymentMethod, time.Minute)

	cancel := env.sim.HoldRequest(stripesim.Match{Op: stripesim.CancelIntent})
	repaired := make(chan error, 1)
	go func() { repaired <- env.repairLedger() }()
	cancel.Wait(t)
	require.NoError(t, env.sim.Pay(duplicateID))
	cancel.Release()
	require.NoError(t, <-repaired)

	require.Equal(t, billing.Version{State: billing.Succeeded, IntentID: duplicateID}, env.getCharge(request).Version())
}

func TestCancelAfterARepairCancelsTheLostIntent(t *testing.T) {
	env := newEnvironment(t)
	request := newRequest("acc", "cus_ada", 1000)
	env.insertHeldCharge(request)
	lostIntentID := env.seedIntent(request, stripesim.RequiresPaymentMethod, time.Minute)
	require.NoError(t, env.repairLedger())

	_, err := env.newOperator().Cancel(t.Context(), request.ChargeID, operator.ActionOptions{})
	require.NoError(t, err)
	require.Equal(t, stripesim.Canceled, env.getIntentStatus(lostIntentID))
}

func TestHeldChargeIsFoundPaidByItsCustomer(t *testing.T) {
	env := newEnvironment(t)
	request := newRequest("acc", "cus_hard_ada", 1000)
	declined := env.startInstance().handleRequest(request)
	require.NoError(t, env.newOperator().Pause(t.Context(), operator.ActionOptions{}))
	held, err := env.newOperator().Retry(t.Context(), request.ChargeID, operator.ActionOptions{})
	require.NoError(t, err)
	require.Equal(t, billing.Held, held.State)

	require.NoError(t, env.sim.Pay(declined.IntentID))
	env.waitForState(request, billing.Succeeded)
}

func TestAnotherChargesDuplicateIntentCannotFailThisOne(t *testing.T) {
	env := newEnvironment(t, withHourlySweep)
	instance := env.startInstance()
	first := instance.handleRequest(newRequest("first", "cus_ada", 1000))
	env.seedIntent(first.ChargeRequest, stripesim.RequiresPaymentMethod, time.Minute)
	env.sim.FailRequest(stripesim.Match{Op: stripesim.CancelIntent}, http.StatusBadRequest).Always()

	require.Equal(t, billing.Succeeded, instance.handleRequest(newRequest("second", "cus_ada", 2000)).State)
	require.NotEmpty(t, env.listRequests(stripesim.CancelIntent))
}

func TestRestoredRowIsNotChargedAfterALostOperatorAction(t *testing.T) {
	env := newEnvironment(t)
	request := newRequest("acc", "cus_hard_ada", 1000)
	env.insertHeldCharge(request)
	backup := env.config.Ledger
	env.replaceLedger()
	instance := env.startInstance()
	instance.handleRequest(request)
	_, err := env.newOperator().MarkPaid(t.Context(), request.ChargeID, operator.ActionOptions{})
	require.NoError(t, err)
	instance.stop()

	env.config.Ledger = backup
	require.NoError(t, env.repairLedger())
	require.Equal(t, billing.Failed, env.getCharge(request).State)
	require.Contains(t, env.getCharge(request).Reason, "lost that action")
}
