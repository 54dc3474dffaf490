package runbooks

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/stack"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

func TestDeclinedCards(t *testing.T) {
	o := newOperator(t, stack.Settings{"RETRY_SCHEDULE": "off"}) // or the new cards would be charged without the command
	o.StartInstance("a")
	updated, others := stack.NewUsages("expired_", 500), stack.NewUsages("hard_", 10)
	o.sendWithoutExpectingPayment(append(others, updated...)...)
	o.WaitForStates(map[string]int{"declined": 510})
	o.runCommand("charges list --state declined --reason expired --limit 2", 0, "expired_card")

	customers := []string{"cus_never_billed"}
	for _, usage := range updated {
		o.Stripe.SetCustomer(usage.Customer, stripesim.Pays)
		customers = append(customers, usage.Customer)
	}
	retryCommand := "charges retry --state declined --ids " + o.writeFile("new-cards.txt", customers)
	o.runCommand(retryCommand, 2, "Would retry 500 charges for "+formatTotal(updated), "cus_never_billed")
	o.ExpectPayment(updated...)
	o.runCommand(retryCommand+" --note new-cards --yes", 0, "Retried 500 charges")
	o.RequireChargedOnce()
	require.Len(t, o.Stripe.Attempts(), 510+500, "no other card was tried again")
	o.runCommand(retryCommand+" --yes", 0, "There is no charge to retry")

	transfer := o.Charges("--customer", others[0].Customer)[0]
	o.runCommand("charges mark-paid "+transfer.ID+" --note transfer-4711", 0, "Marked paid 1 charge")
	o.runCommand("charges cancel --state declined --period 2026-10 --note written-off --yes", 0, "Canceled 9 charges")
	o.WaitForStates(map[string]int{"succeeded": 500, "paid_elsewhere": 1, "canceled": 9})
	require.Error(t, o.Stripe.Pay(transfer.Intent), "the PaymentIntent must be canceled, so that the customer cannot also pay it")
	o.runCommand("explain "+updated[0].Customer, 0, "the bank declined", "new-cards", "Stripe collected")
}
