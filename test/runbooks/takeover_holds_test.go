package runbooks

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/stack"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

func (o *operator) seedOldPayments(usages []stack.Usage) (intentIDs []string) {
	for _, usage := range usages {
		intentIDs = append(intentIDs, o.Stripe.Seed(stripesim.Intent{Customer: usage.Customer, Amount: usage.AmountMinor}))
	}
	return intentIDs
}

func TestTakeoverWithoutAnImportFile(t *testing.T) {
	o := newOperator(t, stack.Settings{"START_POSITION": "", "FIRST_PERIOD": "2026-10", "HTTP_ADDR": "127.0.0.1:0"})
	usages := stack.NewUsages("t", 12)
	billed, remaining := usages[:8], usages[8:]
	o.sendWithoutExpectingPayment(billed...)
	o.Publish(remaining...)
	// The old consumer is still billing after this start, whose repair must therefore be repeated.
	o.runCommand("run", 2, "EHBILLING_START_POSITION")
	payments := o.seedOldPayments(billed)

	o.runCommand("pause --note takeover", 0)
	o.StartInstance("a", stack.Settings{"START_POSITION": "earliest"})
	o.WaitForStates(map[string]int{"held": len(usages)})
	o.runCommand("charges list --reason-code possible_duplicate", 0, billed[0].Account, payments[0])
	o.runCommand("explain "+billed[0].Account, 0, "Another system made payment "+payments[0], "charges mark-paid", "charges release")
	o.runCommand("charges mark-paid --reason-code possible_duplicate --note takeover --yes", 0, formatTotal(billed))
	o.runCommand("explain "+billed[0].Account, 0, payments[0], "which this charge accounts for")
	o.runCommand("resume --yes", 0, "Charging is on")
	o.RequireChargedOnce()
	require.Equal(t, len(usages), o.Stripe.PaymentCount())
	o.runCommand("reconcile --period 2026-10", 0, "Compared 4 payments for period 2026-10", "0 differences")
	o.runCommand("reconcile --from 2026-10 --to 2026-10", 0, "Nothing was compared", "--period")

	late := o.seedOldPayments(remaining[:1])[0]
	o.runCommand("reconcile", 1, late, "1 difference")
	o.runCommand("status --exit-zero", 0, "1 difference from Stripe ("+remaining[0].Account+" in 2026-10)")
	o.runCommand("explain "+remaining[0].Account, 0, "Stripe differs (billed_by_another_system)", "reconcile acknowledge "+late)
	o.runCommand("reconcile acknowledge "+late, 2, "--note is required")
	o.runCommand("reconcile acknowledge "+late+" --note hardware", 0, "Acknowledged 1 difference")
	o.runCommand("reconcile", 0, "0 differences", "1 acknowledged difference")
	o.runCommand("explain "+remaining[0].Account+" --stripe", 0, `acknowledged the difference billed_by_another_system`, `"hardware"`)
}

func TestResetToEventsThatAnotherSystemBilledHoldsThem(t *testing.T) {
	o := newOperator(t, stack.Settings{"START_POSITION": "latest"})
	usages := stack.NewUsages("t", 6)
	skipped := usages[:5]
	o.sendWithoutExpectingPayment(skipped...)
	instance := o.StartInstance("a")
	o.WaitUntilIdle()
	o.Publish(usages[5])
	o.RequireChargedOnce()
	o.StopInstance(instance)

	o.seedOldPayments(skipped)
	o.runCommand("checkpoints reset --to earliest --yes", 0)
	o.StartInstance("a")
	o.WaitForStates(map[string]int{"held": len(skipped), "succeeded": 1})
	require.Equal(t, len(usages), o.Stripe.PaymentCount())
}
