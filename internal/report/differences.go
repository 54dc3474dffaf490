package report

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/money"
	"github.com/ehbilling/ehbilling/internal/output"
)

// DescribeDifference returns a sentence that names the kind, the payment and the charge of d.
func DescribeDifference(d billing.Difference) string {
	return fmt.Sprintf("Stripe differs (%s): payment %s of %s, for %s: %s.", d.Kind, d.PaymentID, money.Format(d.AmountMinor, d.Currency), d.ChargeID, d.Detail)
}

// ListChargeWarnings returns one warning for each stored difference of the charge that is not acknowledged.
func ListChargeWarnings(history ledger.ChargeHistory) (warnings []Advice) {
	for _, d := range history.Differences {
		if !d.IsAcknowledged() {
			warnings = append(warnings, newAdvice(DescribeDifference(d), " Resolve it and run ", NewCommand("reconcile"),
				", or accept it with ", NewCommand("reconcile", "acknowledge", d.PaymentID, "--note", "REASON"), "."))
		}
	}
	return warnings
}

// listReconciliationEntries returns the timeline entries for the charge's external payments and acknowledged differences.
func listReconciliationEntries(history ledger.ChargeHistory) (entries []TimelineEntry) {
	for _, payment := range history.ExternalPayments {
		relation := "matches this charge"
		if history.Charge.State == billing.PaidElsewhere {
			relation = "this charge accounts for"
		}
		entries = append(entries, TimelineEntry{payment.Created, fmt.Sprintf("Another system made payment %s of %s, which %s.",
			payment.DisplayID(), money.Format(payment.AmountMinor, payment.Currency), relation)})
	}
	for _, d := range history.Differences {
		if d.IsAcknowledged() {
			entries = append(entries, TimelineEntry{d.AcknowledgedAt,
				fmt.Sprintf("%s acknowledged the difference %s of payment %s.%s", d.AcknowledgedBy, d.Kind, d.PaymentID, FormatNote(d.Note))})
		}
	}
	return entries
}

// describeOpenDifferences returns the count, and names the accounts or orders of the first differences.
func describeOpenDifferences(count int, first []billing.Difference) string {
	names := make([]string, len(first))
	for i, d := range first {
		names[i] = fmt.Sprintf("%s in %s", cmp.Or(d.AccountID, d.OrderID), d.Period)
	}
	if len(first) > 0 && count > len(first) {
		names = append(names, "and more")
	}
	return output.FormatCount(count, "difference") + " from Stripe" + formatIfSet(" (%s)", strings.Join(names, ", "))
}

// RepairProgress is how far a pending repair has read the Stripe account, newest first.
type RepairProgress struct {
	StartedAt time.Time `json:"startedAt"`
	// BackTo is the time since which both lists are read. It is zero until each has returned a page.
	BackTo       time.Time `json:"backTo,omitzero"`
	IntentCount  int       `json:"paymentIntents"`
	PaymentCount int       `json:"payments"`
}

// getRepairProgress returns nil unless an instance has started the pending repair.
func getRepairProgress(controls billing.Controls) *RepairProgress {
	scan := controls.Scan
	if !controls.NeedsRepair() || !controls.HasCurrentScan(scan.KeyID) {
		return nil
	}
	progress := &RepairProgress{StartedAt: scan.StartedAt, IntentCount: scan.Intents.Count, PaymentCount: scan.Payments.Count}
	if backTo := billing.MaxTime(scan.Intents.From, scan.Payments.From); controls.HasScanPassed(backTo) {
		progress.BackTo = backTo
	}
	return progress
}

// describe accepts a nil progress, for a repair that has not started.
func (p *RepairProgress) describe() string {
	if p == nil {
		return "A rebuild from Stripe is pending. A running instance starts it before charging anything."
	}
	text := "The ledger is being rebuilt from Stripe: " + output.FormatCount(p.IntentCount, "PaymentIntent") + " read"
	if !p.BackTo.IsZero() {
		text += ", back to " + FormatTime(p.BackTo)
	}
	return text + ". Each charge waits until the rebuild has passed its period."
}
