package billing_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/payment"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

func TestOneCustomersDueChargesDoNotDelayOtherCustomers(t *testing.T) {
	env := newEnvironment(t)
	require.NoError(t, env.newOperator().Pause(t.Context(), noOptions))
	first := env.startInstance()
	for i := range 40 { // five times the sweeper's slots
		first.handleRequest(newRequest(fmt.Sprint(i), "cus_large", 1000))
	}
	other := newRequest("other", "cus_other", 2000)
	first.handleRequest(other)
	first.stop()
	_, err := env.newOperator().Resume(t.Context(), noOptions, func(int) {})
	require.NoError(t, err)
	require.NoError(t, env.database.Exec(t.Context(), "UPDATE charges SET due_at = due_at - interval '1 hour' WHERE customer_id = 'cus_large'"))

	defer env.sim.HoldRequest(stripesim.Match{Customer: "cus_large"}).Always().Release()
	env.startInstance()
	env.waitForState(other, billing.Succeeded)
}

// failingCompactionLedger fails one housekeeping step.
type failingCompactionLedger struct{ billing.Ledger }

func (failingCompactionLedger) CompactTotals(context.Context) error {
	return errors.New("compaction failed")
}

func TestFailedHousekeepingDoesNotSkipTheSweep(t *testing.T) {
	env := newEnvironment(t)
	c := env.startInstance(func(c *payment.Config) { c.Ledger = failingCompactionLedger{c.Ledger} }).handleRequest(newRequest("a", "cus_3ds", 1000))
	require.NoError(t, env.sim.Pay(c.IntentID))
	env.waitForState(c.ChargeRequest, billing.Succeeded)
}
