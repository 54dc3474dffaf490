package report

import (
	"fmt"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/money"
	"github.com/ehbilling/ehbilling/internal/output"
)

// describeAdjustment returns a sentence about the total of an adjusted charge or a supplement, with a leading space, or "".
func describeAdjustment(c billing.Charge) string {
	switch {
	case c.IsSupplement():
		return fmt.Sprintf(" It is a supplement, which brings charge %s to its correct total.", c.GetAdjustedChargeID())
	case c.IsAdjusted():
		return fmt.Sprintf(" Its total was adjusted to %s.", describeTotal(c.GetTotal(), c.CustomerID))
	}
	return ""
}

// describeTotal names the customer only if it is not payerID.
func describeTotal(total billing.Terms, payerID string) string {
	if total.CustomerID == payerID {
		return money.Format(total.AmountMinor, total.Currency)
	}
	return money.Format(total.AmountMinor, total.Currency) + " from " + total.CustomerID
}

// adviseOnAdjustment returns nil unless the charge has an unfinished adjustment, or is a supplement that was too small.
func adviseOnAdjustment(c billing.Charge) Advice {
	retry := NewCommand("charges", "retry", c.ChargeID)
	switch c.ReasonCode {
	case billing.ReasonAdjusting:
		return newAdvice("A running instance refunds or collects the difference, unless charging is paused.")
	case billing.ReasonRefundFailed, billing.ReasonRefundRejected:
		return newAdvice("The customer does not have the money. Run ", retry, " to request the refund again, or return it another way.")
	case billing.ReasonRefundUnknown:
		return newAdvice("Stripe may still make the refund. Ask Stripe; if it will not, run ", retry, ".")
	case billing.ReasonRefundNotPermitted:
		return newAdvice("Grant the permission. The adjustment then continues within an hour, or immediately after ", retry, ".")
	case billing.ReasonManualRefundRequired:
		return newAdvice("Return the money the way it was paid, then run ", retry, " to record that you did.")
	case billing.ReasonPaymentDisputed:
		return newAdvice("The bank may have returned the money already. If you win the dispute, run ", retry, ".")
	case billing.ReasonAmountTooSmall:
		if c.IsSupplement() {
			return newAdvice("The difference is below Stripe's minimum, and is not collected. Add it to the next period's event if it matters.")
		}
	default:
	}
	return nil
}

// describeAdjustmentAction reports false for any other action.
func describeAdjustmentAction(row ledger.HistoryRow) (text string, found bool) {
	c := row.ToCharge()
	total := describeTotal(c.GetTotal(), row.CustomerID)
	switch row.Action {
	case billing.ActionAdjusted:
		return fmt.Sprintf("%s set the total to %s%s.", row.Actor, total, formatIfSet(", as the event from %s requested", row.Origin)), true
	case billing.ActionAdjustmentRestored:
		return fmt.Sprintf("%s found in Stripe's metadata that the total had been set to %s.", row.Actor, total), true
	case billing.ActionAdjustmentStopped:
		return fmt.Sprintf("The adjustment stopped: %s.", row.Reason), true
	case billing.ActionAdjustmentFinished:
		return "Nothing is left to refund.", true
	case billing.ActionSupplementCreated:
		return fmt.Sprintf("An adjustment to %s left %s to collect.", total, money.Format(row.AmountMinor, row.Currency)), true
	default:
		return "", false
	}
}

// listAdjustmentWarnings takes the counts of Status.Adjustments.
func listAdjustmentWarnings(counts map[billing.ReasonCode]int64) (warnings []Advice) {
	for _, code := range billing.StoppedAdjustmentCodes {
		if counts[code] > 0 {
			warnings = append(warnings, newAdvice(output.FormatCount(counts[code], "adjustment"), " stopped: see ",
				NewCommand("charges", "list", "--reason-code", string(code)), "."))
		}
	}
	return warnings
}

// newConflictColumns returns the table, amount and currency columns of one amount of a conflict. They are empty for any other dead letter.
func newConflictColumns(prefix, title string, getAmount func(billing.ConflictAmounts) billing.Amount) (text, minor, currency output.Column[ledger.DeadLetterSummary]) {
	newColumn := func(name, title string, value func(billing.Amount) any) output.Column[ledger.DeadLetterSummary] {
		return output.Column[ledger.DeadLetterSummary]{Name: name, Title: title, Right: title != "", Value: func(d *ledger.DeadLetterSummary) any {
			if amount := getAmount(d.Amounts); d.ChargeID != "" && amount.Currency != "" {
				return value(amount)
			}
			return nil
		}}
	}
	return newColumn("", title, func(a billing.Amount) any { return money.Format(a.Minor, a.Currency) }),
		newColumn(prefix+"AmountCents", "", func(a billing.Amount) any { return a.Minor }),
		newColumn(prefix+"Currency", "", func(a billing.Amount) any { return a.Currency })
}
