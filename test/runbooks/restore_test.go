package runbooks

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/stack"
)

func TestRestoreAndThenLoseTheDatabase(t *testing.T) {
	o := newOperator(t, stack.Settings{"HTTP_ADDR": "127.0.0.1:0"})
	instance := o.StartInstance("a")
	yesterday, today, waived := stack.NewUsages("old", 20), stack.NewUsages("new", 30), stack.NewUsage("cus_waived", 500)
	o.Publish(yesterday...)
	o.RequireChargedOnce()
	o.StopInstance(instance)
	backup, err := o.Database.Backup(t.Context())
	require.NoError(t, err)

	instance = o.StartInstance("a")
	o.Publish(today...)
	o.RequireChargedOnce()
	o.StopInstance(instance)
	o.runCommand("pause", 0)
	instance = o.StartInstance("a")
	o.sendWithoutExpectingPayment(waived)
	o.WaitUntilIdle()
	// Stripe has no record of this cancellation, so an operator must repeat it after a restore.
	const cancelCommand = "charges cancel --customer cus_waived --yes"
	o.runCommand(cancelCommand, 0, "Canceled 1 charge")
	o.runCommand("resume --yes", 0)
	o.StopInstance(instance)

	requireRecovery := func(expectedReason string) {
		instance = o.StartInstance("a")
		o.WaitForStates(map[string]int{"succeeded": 50, "held": 1})
		o.WaitUntilIdle()
		o.WaitForMetric(instance, 1, "ehbilling_ledger_rewound")
		o.runCommand("status --exit-zero", 0, "PAUSED", expectedReason, "Check before")
		o.runCommand("reconcile", 0, "Compared 50 payments", "0 differences")
		o.runCommand("resume", 2, expectedReason, "The pause holds 1 charge for 5.00 USD", "mark-paid, cancel")
		o.runCommand(cancelCommand, 0, "Canceled 1 charge")
		o.runCommand("resume --yes", 0, "Charging is on")
		o.WaitForMetric(instance, 0, "ehbilling_ledger_rewound")
	}
	o.RequireNoError(o.Database.Restore(t.Context(), backup))
	o.runCommand("reconcile", 1, "30 differences", "paid_not_in_ledger")
	requireRecovery("database rollback detected")
	o.runCommand("explain "+today[0].Account, 0, "rebuilt it from Stripe")
	o.StopInstance(instance)

	o.RequireNoError(o.Database.Wipe(t.Context()))
	o.Stripe.ExpireKeys()
	o.runCommand("run", 2, "checkpoints reset")
	o.runCommand("checkpoints reset --yes", 0)
	requireRecovery("replaced another")

	o.Publish(append(today, stack.NewUsage("cus_later", 700))...)
	o.RequireChargedOnce()
	require.Equal(t, 51, o.Stripe.PaymentCount())
}
