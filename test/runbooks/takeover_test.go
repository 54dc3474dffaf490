package runbooks

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing/money"
	"github.com/ehbilling/ehbilling/test/stack"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

func TestTakeoverWithAnImportFile(t *testing.T) {
	o := newOperator(t, stack.Settings{"START_POSITION": "", "FIRST_PERIOD": "2026-10", "HTTP_ADDR": "127.0.0.1:0"})
	usages := stack.NewUsages("t", 40)
	billed, failed, remaining := usages[:25], usages[25], usages[25:]
	september := usages[0]
	september.Period = "2026-09"
	o.sendWithoutExpectingPayment(september)
	o.sendWithoutExpectingPayment(billed...)
	o.Publish(remaining...)

	export := []string{"\ufeffid,Created date (UTC),Amount,Currency,Status,Customer ID,accountId (metadata)"}
	formatRow := func(id, status string, usage stack.Usage) string {
		return fmt.Sprintf("%s,2026-11-01 02:00:00,%s,usd,%s,%s,%s", id, money.Decimal(usage.AmountMinor, "usd"), status, usage.Customer, usage.Account)
	}
	for _, usage := range billed {
		export = append(export, formatRow(o.Stripe.Seed(stripesim.Intent{Customer: usage.Customer, Amount: usage.AmountMinor}), "Paid", usage))
	}
	export = append(export, formatRow("pi_refused", "Failed", failed))

	o.runCommand("run", 2, "EHBILLING_START_POSITION")
	o.runCommand("migrate", 0)
	o.runCommand("pause --note takeover", 0, "Charging is paused")
	invalidFile := o.writeFile("damaged.csv", append(export, "pi_x,2026-11-01 02:00:00,ten,usd,Paid,cus_x,acc-x"))
	o.runCommand("charges import --period 2026-10 "+invalidFile, 1, "line 28, column 3", "nothing was imported")
	require.Empty(t, o.Charges())

	// The first export lacks the last payment, whose charge is therefore held as a possible duplicate.
	o.runCommand("charges import --period 2026-10 "+o.writeFile("early.csv", export[:25]), 0, "Marked 24 charges for "+formatTotal(billed[:24]))
	o.StartInstance("a", stack.Settings{"START_POSITION": "earliest"})
	o.WaitUntilIdle()
	o.WaitForStates(map[string]int{"paid_elsewhere": 24, "held": 16})
	o.runCommand("report --period 2026-10", 0, "PAUSED", "takeover", "1 open dead letter")
	o.runCommand("charges list --reason-code possible_duplicate", 0, billed[24].Account)
	importCommand := "charges import --period 2026-10 " + o.writeFile("payments.csv", export)
	o.runCommand(importCommand+" --dry-run", 0, "Would mark 1 charge")
	o.runCommand(importCommand, 0, "0 new, and 1 that the ledger had as unpaid", "Marked before: 24 rows", "Skipped")
	o.runCommand("dead-letters discard --reason FIRST_PERIOD --yes", 0, "Discarded 1 dead letter")

	o.runCommand("resume", 2, "The pause holds 15 charges for "+formatTotal(remaining))
	require.Equal(t, len(billed), o.Stripe.PaymentCount())
	o.runCommand("resume --yes", 0, "Charging is on")
	o.RequireChargedOnce()
	require.Equal(t, len(usages), o.Stripe.PaymentCount())
	o.runCommand("reconcile", 0, "0 differences")
	o.runCommand("explain "+billed[24].Account, 0, "payments.csv line 26")
}
