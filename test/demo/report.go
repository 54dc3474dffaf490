package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/ehbilling/ehbilling/billing/money"
	"github.com/ehbilling/ehbilling/test/stack"
)

func (d *demo) reportProgress() {
	const width = 40
	comparison := d.ComparePayments()
	if comparison.Paid > d.lastPaidCount {
		d.printLine("  [%-*s] %3d of %d paid", width, strings.Repeat("#", min(width, width*comparison.Paid/comparison.Expected)), comparison.Paid, comparison.Expected)
		d.lastPaidCount, d.lastReportTime = comparison.Paid, time.Now()
	}
}

func (d *demo) reportResult(comparison stack.PaymentComparison, states map[string]int, deadLetters []stack.DeadLetter) {
	printRow := func(name string, count int, detail string) {
		d.printLine("%s", strings.TrimRight(fmt.Sprintf("  %-22s %5d   %s", name, count, detail), " "))
	}
	d.printLine("\nStripe's records")
	printRow("Expected payments", comparison.Expected, money.Format(comparison.ExpectedMinor["usd"], "usd"))
	printRow("Paid", comparison.Paid, money.Format(comparison.PaidMinor["usd"], "usd"))
	printRow("Paid twice", len(comparison.PaidTwice), "")
	printRow("Paid a wrong amount", len(comparison.Wrong), "")

	d.printLine("Unpaid, recorded in the ledger")
	printRow("Declined", states["declined"], "")
	printRow("Awaiting 3-D Secure", states["requires_action"], "")
	var reasons []string
	for _, deadLetter := range deadLetters {
		reasons = append(reasons, deadLetter.Reason)
	}
	printRow("Dead letters", len(deadLetters), strings.Join(reasons, "; "))
}
