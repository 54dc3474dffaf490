package runbooks

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/stack"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

func TestChargedTwice(t *testing.T) {
	o := newOperator(t, nil)
	instance := o.StartInstance("a")
	ada, bob, cyd := stack.NewUsage("cus_ada", 9900), stack.NewUsage("cus_bob", 2500), stack.NewUsage("cus_cyd", 4200)
	bobLate := bob
	bobLate.Period = "2026-09"
	o.Publish(ada, ada, ada, bobLate, bob, cyd)
	o.RequireChargedOnce()

	// Reading the same position again does not count as another occurrence of the event.
	o.StopInstance(instance)
	o.runCommand("checkpoints reset --to earliest --yes", 0)
	o.StartInstance("a")
	o.WaitUntilIdle()

	explanation := o.runCommand("explain cus_ada --stripe", 0, "has 1 charge. The ledger shows 1 payment for 99.00 USD", "Stripe agrees")
	require.Equal(t, 2, strings.Count(explanation, "A duplicate event arrived"))
	o.runCommand("explain cus_bob --stripe", 0, "2 payments for 50.00 USD", "different charges", "period 2026-09", "Stripe agrees")

	old := o.Stripe.Seed(stripesim.Intent{Customer: cyd.Customer, Amount: cyd.AmountMinor})
	o.runCommand("explain acc-cyd --stripe", 1, "billed_by_another_system", old)
	o.runCommand("reconcile", 1, "billed_by_another_system", old, "1 difference")
	o.RequireNoError(o.Stripe.Refund(old, cyd.AmountMinor))
	o.runCommand("reconcile", 0, "0 differences")
}
