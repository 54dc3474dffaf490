package runbooks

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/stack"
)

func TestWrongAmounts(t *testing.T) {
	o := newOperator(t, stack.Settings{"CAP_PER_CHARGE": "usd:50000"})
	o.StartInstance("a")
	o.Settings["CAP_PER_CHARGE"] = "" // Commands must read the cap from the ledger.
	correct := stack.NewUsages("w", 50)
	wrong := slices.Clone(correct)
	for i := range wrong {
		wrong[i].AmountMinor *= 100
	}
	large := stack.NewUsage("cus_large", 70_000)
	o.sendWithoutExpectingPayment(append(wrong, large)...)
	o.WaitForStates(map[string]int{"held": 51})
	o.runCommand("charges list --state held --customer cus_w0", 0, "1,000.00 USD", "over the cap of 500.00 USD")

	// One account's correction is itself corrected, and another's is still too large.
	correctedTwice, stillWrong := correct[0], correct[1]
	correctedTwice.AmountMinor, stillWrong.AmountMinor = 777, 60_000
	o.sendWithoutExpectingPayment(append([]stack.Usage{correctedTwice, correct[0], stillWrong}, correct[2:]...)...)
	o.WaitUntilIdle()
	o.runCommand("dead-letters list --limit 2", 0, "conflict")

	applied := append([]stack.Usage{stillWrong}, correct[2:]...)
	o.runCommand("dead-letters apply --period 2026-10", 2, "Would apply 49 dead letters for "+formatTotal(applied), "Would refuse 2", "--yes")
	require.Len(t, o.DeadLetters(), 51)
	require.Zero(t, o.Stripe.PaymentCount())
	o.ExpectPayment(correct[2:]...)
	o.runCommand("dead-letters apply --period 2026-10 --note producer-bug --yes", 1,
		"Applied 49 dead letters", "Held: 1 charge for 600.00 USD", "Refused 2", "2 events conflict")
	o.RequireChargedOnce()

	conflicts := o.DeadLetters("--customer", correctedTwice.Customer)
	require.Len(t, conflicts, 2)
	o.runCommand(fmt.Sprint("dead-letters show ", conflicts[1].ID), 0, `"amountCents":1000`, "dead-letters apply")
	o.runCommand(fmt.Sprint("dead-letters apply ", conflicts[0].ID, " ", conflicts[1].ID), 1, "Refused 2")
	o.ExpectPayment(correct[0], large)
	o.runCommand(fmt.Sprint("dead-letters apply ", conflicts[1].ID), 0, "Applied 1 dead letter for 10.00 USD")
	o.runCommand(fmt.Sprint("dead-letters discard ", conflicts[0].ID), 0, "Discarded 1 dead letter.")
	o.runCommand("charges release --customer cus_large --note checked --yes", 0, "Released 1 charge for 700.00 USD")

	// The wrong event is redelivered while its charge is unpaid. A selector must not apply it over the correction.
	o.sendWithoutExpectingPayment(wrong[1])
	o.WaitUntilIdle()
	o.runCommand("dead-letters apply --period 2026-10 --yes", 1, "an earlier correction replaced")
	o.runCommand("dead-letters discard --customer "+wrong[1].Customer+" --yes", 0)

	o.Publish(correct[1])
	o.WaitUntilIdle()
	o.runCommand("dead-letters apply --period 2026-10 --yes", 0, "Applied 1 dead letter")
	o.RequireChargedOnce()
	require.Empty(t, o.DeadLetters())
	o.runCommand("explain "+correct[2].Account, 0, "requested 1,002.00 USD", "instead of 1,002.00 USD", "producer-bug", "Stripe collected 10.02 USD")
}
