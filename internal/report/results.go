package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/money"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/internal/output"
)

// DescribeSummary returns sentences that total the results of an action on rows called noun.
func DescribeSummary(names operator.ActionNames, noun string, dryRun bool, summary operator.Summary) (lines []string) {
	addLine := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	applied, rejected, held := output.Capitalize(names.PastTense), "Refused", "Held"
	if dryRun {
		applied, rejected, held = "Would "+names.Verb, "Would refuse", "Would be held"
	}
	if names.OmitsTotal {
		summary.Applied.TotalMinor = nil
	}
	addLine("%s %s.", applied, DescribeTally(summary.Applied, noun))
	refunds, supplements := summary.Transfers.Refunds, summary.Transfers.Supplements
	if refunds.Count > 0 {
		addLine("To refund: %s.", DescribeTally(refunds, "refund"))
	}
	if supplements.Count > 0 {
		addLine("To collect: %s.", DescribeTally(supplements, "supplement"))
	}
	if refunds.Count+supplements.Count > 0 && !dryRun {
		addLine("A running instance does this from its next sweep: 'ehbilling charges list --reason-code adjusting' lists what remains.")
	}
	if summary.Held.Count > 0 {
		addLine("%s: %s.", held, DescribeTally(summary.Held, "charge"))
	}
	if summary.RejectedCount > 0 {
		addLine("%s %s.", rejected, output.FormatCount(summary.RejectedCount, noun))
	}
	if summary.HasScheduled && !dryRun {
		addLine("A running instance collects pending charges at its next sweep: see 'ehbilling report --watch'.")
	}
	return lines
}

// DescribeByReasonCode returns one indented line for each reason code, in alphabetical order.
func DescribeByReasonCode(tallies map[billing.ReasonCode]money.Tally, noun string) (lines []string) {
	for _, code := range slices.Sorted(maps.Keys(tallies)) {
		lines = append(lines, fmt.Sprintf("  %s: %s", cmp.Or(code, "no reason code"), DescribeTally(tallies[code], noun)))
	}
	return lines
}

// NewResultColumns returns the columns of the results of an action.
func NewResultColumns(names operator.ActionNames, dryRun bool) []output.Column[operator.Result] {
	chargeColumn := func(name, title string, value func(billing.Charge) any) output.Column[operator.Result] {
		return output.Column[operator.Result]{Name: name, Title: title, Right: title == "AMOUNT", Value: func(r *operator.Result) any {
			if len(r.Charges) == 0 || !r.Charges[0].Exists() {
				return nil
			}
			c := r.Charges[0]
			c.ChargeRequest = c.GetRequest()
			return value(c)
		}}
	}
	return []output.Column[operator.Result]{
		{Name: "id", Title: "ID", Value: func(r *operator.Result) any { return r.ID }},
		{Name: "result", Title: "RESULT", Value: func(r *operator.Result) any {
			switch {
			case r.Rejection != nil:
				return "refused"
			case dryRun:
				return "would " + names.Verb
			}
			return names.PastTense
		}},
		chargeColumn("chargeId", "", func(c billing.Charge) any { return c.ChargeID }),
		chargeColumn("state", "STATE", func(c billing.Charge) any { return c.State }),
		chargeColumn("", "FOR", func(c billing.Charge) any { return strings.TrimSpace(c.AccountID + " " + c.OrderID) }),
		chargeColumn("accountId", "", func(c billing.Charge) any { return c.AccountID }),
		chargeColumn("orderId", "", func(c billing.Charge) any { return c.OrderID }),
		chargeColumn("billingPeriod", "PERIOD", func(c billing.Charge) any { return c.Period }),
		chargeColumn("", "AMOUNT", func(c billing.Charge) any { return money.Format(c.AmountMinor, c.Currency) }),
		chargeColumn("amountCents", "", func(c billing.Charge) any { return c.AmountMinor }),
		chargeColumn("currency", "", func(c billing.Charge) any { return c.Currency }),
		chargeColumn("stripeCustomerId", "", func(c billing.Charge) any { return c.CustomerID }),
		{Name: "reason", Title: "REASON", Value: func(r *operator.Result) any {
			switch {
			case r.Rejection != nil:
				return r.Rejection.Error()
			case r.Transfers.Refunds.Count+r.Transfers.Supplements.Count > 0:
				return describeTransfers(r.Transfers)
			case len(r.Charges) > 0:
				return r.Charges[0].Reason
			}
			return ""
		}},
		chargeColumn("reasonCode", "", func(c billing.Charge) any { return c.ReasonCode }),
		{Name: "toRefundCents", Value: func(r *operator.Result) any { return sumMinor(r.Transfers.Refunds) }},
		{Name: "toCollectCents", Value: func(r *operator.Result) any { return sumMinor(r.Transfers.Supplements) }},
	}
}

func describeTransfers(transfers operator.Transfers) string {
	var steps []string
	if transfers.Refunds.Count > 0 {
		steps = append(steps, "refund "+FormatTotals(transfers.Refunds.TotalMinor))
	}
	if transfers.Supplements.Count > 0 {
		steps = append(steps, "collect "+FormatTotals(transfers.Supplements.TotalMinor))
	}
	return strings.Join(steps, ", then ")
}

// sumMinor returns nil if the tally has several currencies.
func sumMinor(tally money.Tally) any {
	if len(tally.TotalMinor) > 1 {
		return nil
	}
	var sum int64
	for _, amountMinor := range tally.TotalMinor {
		sum += amountMinor
	}
	return sum
}
