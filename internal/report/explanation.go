package report

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/money"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/billing/reconcile"
	"github.com/ehbilling/ehbilling/internal/output"
)

// An Explanation is what the ledger records about an account, order, customer, charge, payment or dead letter.
type Explanation struct {
	ID        string
	Histories []ledger.ChargeHistory // newest charge first
	HasMore   bool                   // the limit excluded older charges
	// DeadLetters contain ID and did not become a charge.
	DeadLetters []billing.DeadLetter
	// Differences is nil until CompareWithStripe has run.
	Differences []billing.Difference
	// Health decides whether a charge that waits for an instance needs an operator.
	Health Health
}

// LoadExplanation reads at most limit charges and the dead letters that match id, or returns ErrNotFound.
func LoadExplanation(ctx context.Context, store *ledger.Ledger, id string, limit int) (Explanation, error) {
	errNoMatch := fmt.Errorf("%w: the ledger has no account, order, customer, charge, payment or dead letter %q; IDs are case-sensitive", ErrNotFound, id)
	if !ledger.IsText(id) {
		return Explanation{}, errNoMatch
	}
	charges, err := store.FindCharges(ctx, id, limit+1)
	if err != nil {
		return Explanation{}, err
	}
	e := Explanation{ID: id, HasMore: len(charges) > limit, Histories: make([]ledger.ChargeHistory, min(limit, len(charges)))}
	if e.Health, err = LoadHealth(ctx, store); err != nil {
		return e, err
	}
	for i := range e.Histories {
		if e.Histories[i], err = store.GetChargeHistory(ctx, charges[i]); err != nil {
			return e, err
		}
	}
	if deadLetter, err := store.GetDeadLetter(ctx, id); err != nil || deadLetter.ID != "" && deadLetter.ChargeID == "" {
		e.DeadLetters = []billing.DeadLetter{deadLetter}
		return e, err
	}
	if e.DeadLetters, err = store.SearchDeadLetters(ctx, id); err == nil && len(e.Histories)+len(e.DeadLetters) == 0 {
		err = errNoMatch
	}
	return e, err
}

// CompareWithStripe sets Differences. It compares the payments of each customer in Histories, from one month before the oldest charge.
func (e *Explanation) CompareWithStripe(ctx context.Context, op *operator.Operator) error {
	var customerIDs []string
	oldest := time.Now()
	for i, history := range e.Histories {
		if history.Charge.IsErased() { // it has no customer whose payments could be listed
			continue
		}
		// The comparison replaces the stored results.
		e.Histories[i].Differences = slices.DeleteFunc(history.Differences, func(d billing.Difference) bool { return !d.IsAcknowledged() })
		customerIDs = append(customerIDs, history.Charge.CustomerID)
		if history.Charge.CreatedAt.Before(oldest) {
			oldest = history.Charge.CreatedAt
		}
	}
	slices.Sort(customerIDs)
	if len(customerIDs) > 0 {
		e.Differences = []billing.Difference{}
	}
	for _, customerID := range slices.Compact(customerIDs) {
		_, err := op.Reconcile(ctx, reconcile.Comparison{
			From: oldest.AddDate(0, -1, 0), CustomerID: customerID,
			OnDifference: func(d billing.Difference) error { e.Differences = append(e.Differences, d); return nil },
		}, "")
		if err != nil {
			return err
		}
	}
	return nil
}

// Summarize returns sentences that state what was paid, and whether anything was paid twice.
func (e *Explanation) Summarize() []string {
	if len(e.Histories) == 0 {
		return []string{e.ID + " has no charge."}
	}
	var collected, net, elsewhere money.Tally
	hasRefund := false
	for _, history := range e.Histories {
		if c := history.Charge; c.State == billing.Succeeded {
			collected.Add(1, c.AmountMinor, c.Currency)
			net.Add(1, c.GetNetMinor(), c.Currency)
			hasRefund = hasRefund || c.RefundedMinor > 0
		} else if c.State == billing.PaidElsewhere {
			elsewhere.Add(1, c.AmountMinor, c.Currency)
		}
	}
	paid := DescribeTally(collected, "payment")
	if hasRefund {
		paid += " (" + FormatTotals(net.TotalMinor) + " after refunds)"
	}
	if elsewhere.Count > 0 {
		paid += " through ehbilling, and " + DescribeTally(elsewhere, "charge") + " paid elsewhere"
	}
	lines := []string{fmt.Sprintf("%s has %s. The ledger shows %s.", e.ID, output.FormatCount(len(e.Histories), "charge"), paid)}
	if e.HasMore {
		lines[0] = fmt.Sprintf("%s has more charges than these newest %d (--limit). Of these, the ledger shows %s.", e.ID, len(e.Histories), paid)
	}
	if newer, older, found := findSimilarPayments(e.Histories); found {
		lines = append(lines, fmt.Sprintf("Two payments look the same on a bank statement, but are for different charges: %s; and %s.", DescribeCharge(older), DescribeCharge(newer)))
	}
	for _, d := range e.Differences {
		lines = append(lines, DescribeDifference(d))
	}
	for _, history := range e.Histories {
		for _, warning := range ListChargeWarnings(history) {
			lines = append(lines, warning.String())
		}
	}
	if e.Differences != nil && len(e.Differences) == 0 {
		lines = append(lines, "Stripe agrees: no charge was paid twice, and no payment of another system duplicates one.")
	}
	return lines
}

// findSimilarPayments returns the newest two paid charges that a customer could mistake for a duplicate payment.
func findSimilarPayments(histories []ledger.ChargeHistory) (newer, older billing.Charge, found bool) {
	const maxInterval = 7 * 24 * time.Hour
	for i, history := range histories {
		for _, other := range histories[i+1:] {
			newer, older = history.Charge, other.Charge
			if newer.State == billing.Succeeded && older.State == billing.Succeeded && newer.PaidAt.Sub(older.PaidAt).Abs() < maxInterval &&
				newer.CustomerID == older.CustomerID && newer.AmountMinor == older.AmountMinor && newer.Currency == older.Currency {
				return newer, older, true
			}
		}
	}
	return newer, older, false
}

// ChargeObject is the JSON representation of one charge with its history.
type ChargeObject struct {
	Charge         map[string]any  `json:"charge"`
	Outcome        string          `json:"standing"`
	Advice         string          `json:"next"`
	DuplicateCount int64           `json:"repeats"`
	Timeline       []TimelineEntry `json:"timeline"`
	// Warnings describe the differences from Stripe that are not acknowledged.
	Warnings []string `json:"warnings"`
}

// ExplanationObject is the JSON representation of an Explanation.
type ExplanationObject struct {
	Charges     []ChargeObject     `json:"charges"`
	HasMore     bool               `json:"more"`
	DeadLetters []DeadLetterObject `json:"deadLetters"`
	Differences []map[string]any   `json:"differences,omitzero"`
}

// ToObject returns the JSON representation of e.
func (e *Explanation) ToObject() ExplanationObject {
	object, columns := ExplanationObject{HasMore: e.HasMore}, NewChargeColumns("") // the identity affects only tables
	for _, h := range e.Histories {
		var warnings []string
		for _, warning := range ListChargeWarnings(h) {
			warnings = append(warnings, warning.String())
		}
		object.Charges = append(object.Charges, ChargeObject{
			output.GetFields(columns, h.Charge), DescribeOutcome(h.Charge), e.Health.AdviseOnCharge(h.Charge).String(), h.Duplicates.Total, BuildTimeline(h), warnings,
		})
	}
	for _, deadLetter := range e.DeadLetters {
		object.DeadLetters = append(object.DeadLetters, DeadLetterDetail{DeadLetter: deadLetter}.ToObject())
	}
	if e.Differences != nil {
		object.Differences = []map[string]any{}
	}
	for _, d := range e.Differences {
		object.Differences = append(object.Differences, output.GetFields(DifferenceColumns, d))
	}
	return object
}
