package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/money"
	"github.com/ehbilling/ehbilling/internal/output"
)

// A TimelineEntry is one line of a charge's timeline. At is zero in the last entries, which count what was omitted.
type TimelineEntry struct {
	At   time.Time `json:"at,omitzero"`
	Text string    `json:"text"`
}

// BuildTimeline merges a charge's history rows, duplicate events and conflicting events, oldest first.
func BuildTimeline(history ledger.ChargeHistory) []TimelineEntry {
	var entries []TimelineEntry
	var previous ledger.HistoryRow
	for _, row := range history.Entries {
		// The order of the rows is reliable; their timestamps are subject to clock skew between instances.
		if row.At.Before(previous.At) {
			row.At = previous.At
		}
		entries, previous = append(entries, TimelineEntry{row.At, describeHistoryRow(previous, row)}), row
	}
	for _, duplicate := range history.Duplicates.First {
		entries = append(entries, TimelineEntry{duplicate.At, fmt.Sprintf("A duplicate event arrived from %s. It created no second charge.", duplicate.Origin)})
	}
	for _, conflict := range slices.Backward(history.Conflicts) {
		entries = append(entries, TimelineEntry{conflict.FirstSeen, describeConflict(conflict.DeadLetter)})
	}
	entries = append(entries, listReconciliationEntries(history)...)
	slices.SortStableFunc(entries, func(a, b TimelineEntry) int { return a.At.Compare(b.At) })

	if omitted := history.Duplicates.Total - int64(len(history.Duplicates.First)); omitted > 0 {
		entries = append(entries, TimelineEntry{Text: fmt.Sprintf("Not shown: %s.", output.FormatCount(omitted, "earlier duplicate"))})
	}
	if omitted := history.ConflictCount - int64(len(history.Conflicts)); omitted > 0 {
		entries = append(entries, TimelineEntry{Text: fmt.Sprintf("Not shown: %s.", output.FormatCount(omitted, "earlier conflict"))})
	}
	return entries
}

func describeConflict(d billing.DeadLetter) string {
	text := fmt.Sprintf("An event from %s conflicted with the charge (%s). It became dead letter %s, which ", d.Origin, d.Reason, d.ID)
	if d.State == billing.DeadLetterOpen {
		return text + "is still open."
	}
	return fmt.Sprintf("%s%s %s.%s", text, d.Actor, d.State, FormatNote(d.Note))
}

// describeHistoryRow describes the row's action, and the resulting state unless the action implies it.
func describeHistoryRow(previous, row ledger.HistoryRow) string {
	text, impliesState := describeAction(previous, row)
	if !impliesState && (!row.State.InProgress() || row.Reason != "") {
		text += " " + DescribeState(row.State, row.Reason)
	}
	return text + formatIfSet(" Stripe request %s.", row.RequestID) + FormatNote(row.Note)
}

func describeAction(previous, row ledger.HistoryRow) (text string, impliesState bool) {
	amount := money.Format(row.AmountMinor, row.Currency)
	switch row.Action {
	case billing.ActionReceived:
		return fmt.Sprintf("An event from %s requested %s.", row.Origin, amount), false
	case billing.ActionIntentAttached:
		return fmt.Sprintf("Instance %q created PaymentIntent %s.", row.Actor, row.IntentID), false
	case billing.ActionAdopted:
		return fmt.Sprintf("%s found the existing PaymentIntent %s at Stripe and attached it to this charge.", row.Actor, row.IntentID), false
	case billing.ActionRekeyed:
		return "Stripe returned an internal error, so the request was retried with a new idempotency key.", false
	case billing.ActionRecorded:
		if row.State == billing.Succeeded {
			return fmt.Sprintf("Stripe collected %s.", amount) + formatIfSet(" Warning: %s.", row.Reason), true
		}
		return "Stripe responded.", false
	case billing.ActionReversed:
		c := row.ToCharge()
		if c.DescribeReversals() == "" {
			return "Stripe no longer shows a refund or a dispute.", true
		}
		return fmt.Sprintf("Stripe shows the payment as %s.", c.DescribeReversals()), true
	case billing.ActionRebuilt:
		return fmt.Sprintf("This charge of %s was missing from the ledger, so %s rebuilt it from Stripe.", amount, row.Actor), false
	case billing.ActionDeferred:
		return "It failed repeatedly while other charges succeeded, and was deferred.", false
	case billing.ActionPaused:
		return "Charging was paused while it was in progress.", true
	case billing.ActionHeld:
		return "A matching payment of another system was found while it was in progress.", false
	case billing.ActionSupplemented:
		return row.Actor + " scheduled it.", false
	case billing.ActionResumed:
		return row.Actor + " scheduled it after the pause.", false
	case billing.ActionRetried:
		return row.Actor + " started another attempt.", false
	case billing.ActionMethodChanged:
		return "The customer has a new payment method, so " + row.Actor + " started another attempt.", false
	case billing.ActionLinkUsed:
		return "The customer started another attempt through the payment link.", false
	case billing.ActionReleased:
		return row.Actor + " released it.", false
	case billing.ActionApproved:
		return fmt.Sprintf("%s approved %s.", row.Actor, amount), false
	case billing.ActionBecameDue:
		return "Its period came within EHBILLING_MAX_ADVANCE.", false
	case billing.ActionErased:
		return row.Actor + " erased its ids and text.", true
	case billing.ActionCanceled:
		return row.Actor + " canceled it.", true
	case billing.ActionMarkedPaid:
		return row.Actor + " marked it as paid elsewhere.", true
	case billing.ActionImported:
		return fmt.Sprintf("%s imported it from %s: another system billed %s.", row.Actor, row.Origin, amount), true
	case billing.ActionCorrected:
		return fmt.Sprintf("%s %s: %s from %s, instead of %s from %s.", row.Actor, cmp.Or(formatIfSet("applied the event from %s", row.Origin), "changed it"),
			amount, row.CustomerID, money.Format(previous.AmountMinor, previous.Currency), previous.CustomerID), false
	default:
		if text, found := describeAdjustmentAction(row); found {
			return text, true
		}
	}
	return fmt.Sprintf("%s: %s.", row.Actor, row.Action), false // an action written by a newer version
}
