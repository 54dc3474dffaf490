package report

import (
	"fmt"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/money"
)

// FormatTime formats t in UTC, to the second.
func FormatTime(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

// DescribeCharge returns the amount, account or order, billing period and customer of c.
func DescribeCharge(c billing.Charge) string {
	subject := "account " + c.AccountID
	switch {
	case c.AccountID == "":
		subject = "order " + c.OrderID
	case c.OrderID != "":
		subject = fmt.Sprintf("order %s of account %s", c.OrderID, c.AccountID)
	}
	return fmt.Sprintf("%s for %s, period %s, customer %s", money.Format(c.AmountMinor, c.Currency), subject, c.Period, c.CustomerID)
}

var stateDescriptions = map[billing.State]string{
	billing.Pending:        "Waiting to be charged",
	billing.Prepared:       "Being charged, with no response from Stripe yet",
	billing.Succeeded:      "Paid",
	billing.Processing:     "A bank debit is in progress",
	billing.RequiresAction: "Not paid: the customer must authenticate",
	billing.Declined:       "Not paid: the bank declined",
	billing.Failed:         "Not paid: it could not be charged",
	billing.Held:           "Held, and not charged",
	billing.PaidElsewhere:  "Paid outside ehbilling, which will not charge it",
	billing.Canceled:       "Canceled, and not charged",
	billing.Skipped:        "Skipped, and not charged",
}

// DescribeState returns a sentence that explains state, and includes reason unless it is empty.
func DescribeState(state billing.State, reason string) string {
	return stateDescriptions[state] + formatIfSet(" (%s)", reason) + "."
}

// DescribeOutcome explains the current state of c. For a paid charge it names the payment and any refund or dispute.
func DescribeOutcome(c billing.Charge) string {
	if c.State != billing.Succeeded {
		return DescribeState(c.State, c.Reason) + describeAdjustment(c)
	}
	warning := c.Reason
	if c.ReasonCode == billing.ReasonAdjusting {
		warning = ""
	}
	return fmt.Sprintf("Paid on %s, by PaymentIntent %s.", FormatTime(c.PaidAt), c.IntentID) +
		describeAdjustment(c) + formatIfSet(" Warning: %s.", warning) + formatIfSet(" Since then: %s.", c.DescribeReversals())
}

// AdviseOnCharge returns what happens to c next, or what an operator can do. It returns nil if the state is final.
func AdviseOnCharge(c billing.Charge) Advice {
	if advice := adviseOnAdjustment(c); advice != nil {
		return advice
	}
	retry := NewCommand("charges", "retry", c.ChargeID)
	switch {
	case c.State == billing.Pending && c.DueAt.IsZero():
		return newAdvice("It is charged when its event is redelivered, or after ", retry, ".")
	case c.State.InProgress():
		return newAdvice("A running instance completes it; no action is needed.")
	case c.State == billing.Processing:
		return newAdvice("The bank reports the result within days; no action is needed.")
	case c.State == billing.RequiresAction:
		return newAdvice("Ask the customer to authenticate, at the address from ", NewCommand("charges", "link", c.ChargeID), ", or to add a new default card. ", retry, " tries again now.")
	case !c.RetryAt.IsZero():
		return newAdvice("It is retried on ", FormatTime(c.RetryAt), ", or immediately with ", retry, ".")
	case c.AwaitsCustomer():
		return newAdvice("No retry is scheduled. Fix the cause and run ", retry, ", or send the customer the address from ", NewCommand("charges", "link", c.ChargeID), ".")
	case c.State == billing.Failed:
		return newAdvice("It is not retried automatically. Fix the cause, then run ", retry, ".")
	case c.State == billing.Held && c.ReasonCode == billing.ReasonPossibleDuplicate:
		return newAdvice("If that payment is for this charge, run ", NewCommand("charges", "mark-paid", c.ChargeID),
			". If it duplicates another charge, run ", NewCommand("charges", "cancel", c.ChargeID), ". Otherwise, run ", NewCommand("charges", "release", c.ChargeID), ".")
	case c.State == billing.Held && c.ReasonCode == billing.ReasonPaused:
		return newAdvice("It is charged after ", resumeCommand, ".")
	case c.ReasonCode == billing.ReasonFuturePeriod:
		return newAdvice("It proceeds automatically on that date. To charge it now, run ", NewCommand("charges", "release", c.ChargeID),
			". If the period is wrong, run ", NewCommand("charges", "cancel", c.ChargeID), " and send a corrected event.")
	case c.ReasonCode == billing.ReasonAwaitingApproval:
		return newAdvice("If the amount is correct, run ", NewCommand("charges", "approve", c.ChargeID), ". If not, send a corrected event and apply it.")
	case c.State == billing.Held:
		return newAdvice("If the amount is correct, run ", NewCommand("charges", "release", c.ChargeID), ". If not, send a corrected event and apply it.")
	}
	return nil
}

// AdviseOnDeadLetter returns what an operator can do with d. It returns nil unless d is open.
func AdviseOnDeadLetter(d billing.DeadLetter) Advice {
	newCommand := func(action string) Segment { return NewCommand("dead-letters", action, d.ID) }
	switch {
	case d.State != billing.DeadLetterOpen:
		return nil
	case d.ChargeID != "":
		return newAdvice(newCommand("apply"), " if this event is correct, with --include-paid if the charge is paid; otherwise ", newCommand("discard"), ".")
	}
	return newAdvice(newCommand("replay"), " if a setting was wrong; otherwise send a corrected event and ", newCommand("discard"), ".")
}

// FormatNote returns an operator's note as a suffix for a sentence, or "" if note is empty.
func FormatNote(note string) string { return formatIfSet(" Note: %q", note) }

func formatIfSet(format, value string) string {
	if value == "" {
		return ""
	}
	return fmt.Sprintf(format, value)
}
