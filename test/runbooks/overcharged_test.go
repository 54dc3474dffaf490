package runbooks

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/stack"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

// waitForNetAmounts waits until each customer's payments less refunds equal the amount of their usage.
func (o operator) waitForNetAmounts(usages []stack.Usage) {
	o.t.Helper()
	expected := map[string]int64{}
	for _, usage := range usages {
		expected[usage.Customer] = usage.AmountMinor
	}
	o.WaitFor(func(ctx context.Context) error {
		net := map[string]int64{}
		for _, payment := range o.Stripe.Payments() {
			net[payment.Customer] += payment.Amount - payment.Refunded
		}
		if !maps.Equal(expected, net) {
			return fmt.Errorf("the net amounts are wrong after %d payments and %d refunds", o.Stripe.PaymentCount(), len(o.Stripe.Refunds()))
		}
		if adjusting, err := o.ListCharges(ctx, "--reason-code", "adjusting"); err != nil || len(adjusting) > 0 {
			return fmt.Errorf("%d charges are still being adjusted (%w)", len(adjusting), err)
		}
		return o.CheckIdle(ctx)
	})
}

func TestPaidChargesHadWrongAmounts(t *testing.T) {
	o := newOperator(t, nil)
	instance := o.StartInstance("a")
	correct := stack.NewUsages("p", 350)
	wrong := slices.Clone(correct)
	for i := range wrong {
		if wrong[i].AmountMinor += 500; i >= 300 {
			wrong[i].AmountMinor = correct[i].AmountMinor - 200
		}
	}
	o.Publish(wrong...)
	o.WaitUntilIdle()
	o.sendWithoutExpectingPayment(correct...)
	o.WaitUntilIdle()
	o.runCommand("dead-letters list --customer cus_p0", 0, "OLD AMOUNT", "15.00 USD", "10.00 USD")
	o.runCommand("dead-letters apply --period 2026-10 --yes", 1, "Refused 350", "add --include-paid")

	preview := o.TryCommand(stack.Command{Args: []string{"dead-letters", "apply", "--period", "2026-10", "--include-paid"}})
	require.Equal(t, 2, preview.Code)
	require.Regexp(t, `To refund: 300 refunds for 1,?500.00 USD.\nTo collect: 50 supplements for 100.00 USD`, preview.Stderr)
	require.Empty(t, o.Stripe.Refunds())
	digest := regexp.MustCompile(`Digest: (\w+)`).FindStringSubmatch(preview.Stderr)[1]

	reply := o.Stripe.HoldReply(stripesim.Match{Op: stripesim.CreateRefund, Customer: correct[100].Customer})
	o.runCommand("dead-letters apply --period 2026-10 --include-paid --note producer-bug --yes --digest "+digest, 0, "Applied 350 dead letters")
	reply.Wait(t)
	instance.Kill()
	reply.Release()
	o.Stripe.ExpireKeys()
	o.StartInstance("a")
	o.waitForNetAmounts(correct)
	require.Len(t, o.Stripe.Refunds(), 300)
	require.Equal(t, 400, o.Stripe.PaymentCount())
	o.runCommand("reconcile", 0)
	o.runCommand("charges list --period 2026-10", 0, "REFUNDED", "400 charges for "+formatTotal(correct))
	o.runCommand("explain "+correct[0].Account, 0, "10.00 USD after refunds", "set the total to 10.00 USD", "producer-bug")
	o.runCommand("explain "+correct[349].Account, 0, "It is a supplement", "left 2.00 USD to collect")

	// Both versions of an event are delivered again. Neither moves money, and a selector does not restore the wrong one.
	o.sendWithoutExpectingPayment(wrong[0], correct[0])
	o.WaitUntilIdle()
	require.Len(t, o.DeadLetters(), 1)
	o.runCommand("dead-letters apply --period 2026-10 --include-paid --yes", 1, "an earlier correction replaced")

	id := o.Charges("--customer", correct[1].Customer)[0].ID
	o.runCommand("charges adjust "+id+" --amount-cents -1 --yes", 2, "invalid amount -1")
	o.runCommand("charges adjust "+id+" --yes", 2, "the amount is required")
	o.runCommand("charges adjust "+id+" --amount-cents 400", 2, "To refund: 1 refund for 6.01 USD", "add --yes")
	o.runCommand("charges adjust "+id+" --amount-cents 400 --yes", 0, "Adjusted 1 charge for 4.00 USD")
	o.runCommand("charges refund --customer "+correct[349].Customer+" --yes", 0, "Refunded 1 charge.", "To refund: 2 refunds for 13.49 USD")
	correct[1].AmountMinor, correct[349].AmountMinor = 400, 0
	o.waitForNetAmounts(correct)
	require.Len(t, o.Stripe.Refunds(), 303)
}
