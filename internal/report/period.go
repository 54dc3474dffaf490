package report

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/internal/output"
)

const (
	lookupBatchSize = 2000
	// maxDeadLetterSearches is the number of missing IDs above which the dead letters are not searched for them.
	maxDeadLetterSearches = 20
)

// Period is the report of one billing period. The caller sets Period and, to find IDs without a charge, ExpectedCount and MissingIDs.
type Period struct {
	Period          string    `json:"billingPeriod"`
	Totals          []Total   `json:"totals"`
	Balances        []Balance `json:"balances"`
	Paused          bool      `json:"paused"`
	PauseReason     string    `json:"-"`
	OpenDeadLetters int64     `json:"openDeadLetters"`
	ExpectedCount   int       `json:"expected,omitzero"`
	// MissingIDs starts as all expected account or order IDs. Charges are never deleted, so it only shrinks.
	MissingIDs []string `json:"missing,omitzero"`
}

// Load reads the whole report.
func (p *Period) Load(ctx context.Context, store *ledger.Ledger, rules event.Rules) error {
	if err := p.updateMissingIDs(ctx, store, rules); err != nil {
		return err
	}
	summary, err := store.GetSummary(ctx)
	if err != nil {
		return err
	}
	p.Paused, p.PauseReason, p.OpenDeadLetters = summary.Paused, summary.PauseReason, summary.OpenDeadLetters
	return p.LoadTotals(ctx, store)
}

// LoadTotals reads only Totals and Balances.
func (p *Period) LoadTotals(ctx context.Context, store *ledger.Ledger) error {
	totals, err := store.GetTotals(ctx, p.Period)
	if err != nil {
		return err
	}
	refunds, err := store.GetRefundTotals(ctx, p.Period, p.Period)
	p.Totals = convertTotals(totals)
	p.Balances = computeBalances(p.Totals, refunds)
	return err
}

// Poll reads what DescribeProgress needs, and reports whether every expected ID has a charge and no charge is in progress.
// It looks up the IDs only once the totals allow that result.
func (p *Period) Poll(ctx context.Context, store *ledger.Ledger, rules event.Rules) (complete bool, err error) {
	if err := p.LoadTotals(ctx, store); err != nil {
		return false, err
	}
	controls, err := store.GetControls(ctx)
	p.Paused = controls.Paused
	inProgress := slices.ContainsFunc(p.Totals, func(t Total) bool { return t.State.InProgress() })
	if err != nil || p.ExpectedCount == 0 || inProgress || SumTotals(p.Totals).Count < int64(p.ExpectedCount) {
		return false, err
	}
	err = p.updateMissingIDs(ctx, store, rules)
	return len(p.MissingIDs) == 0, err
}

// updateMissingIDs removes the IDs that now have a charge. It leaves MissingIDs unchanged on an error.
func (p *Period) updateMissingIDs(ctx context.Context, store *ledger.Ledger, rules event.Rules) error {
	missingIDs := p.MissingIDs[:0:0] // keeps nil, which JSON omits, distinct from empty
	for ids := range slices.Chunk(p.MissingIDs, lookupBatchSize) {
		chargeIDs := make([]string, len(ids))
		for i, id := range ids {
			chargeIDs[i] = rules.ChargeID(id, p.Period)
		}
		isMissing, err := store.FindMissingChargeIDs(ctx, chargeIDs)
		if err != nil {
			return err
		}
		for i, id := range ids {
			if isMissing[chargeIDs[i]] {
				missingIDs = append(missingIDs, id)
			}
		}
	}
	p.MissingIDs = missingIDs
	return nil
}

// DescribeMissingIDs returns one line for each missing ID, which names a dead letter that contains the ID if one is found.
func (p *Period) DescribeMissingIDs(ctx context.Context, store *ledger.Ledger) ([]string, error) {
	if p.OpenDeadLetters == 0 || len(p.MissingIDs) > maxDeadLetterSearches {
		return p.MissingIDs, nil
	}
	lines := slices.Clone(p.MissingIDs)
	for i, id := range p.MissingIDs {
		deadLetters, err := store.SearchDeadLetters(ctx, id)
		if err != nil {
			return nil, err
		}
		if len(deadLetters) > 0 {
			lines[i] += fmt.Sprintf("  dead letter %s: %s", deadLetters[0].ID, deadLetters[0].Reason)
		}
	}
	return lines, nil
}

// DescribeProgress returns the charge count of each state as one line.
func (p *Period) DescribeProgress(identity event.Identity) string {
	parts := []string{p.Period + ": " + output.FormatCount(SumTotals(p.Totals).Count, "charge")}
	if p.ExpectedCount > 0 {
		parts[0] += fmt.Sprintf(" (%s expected)", output.FormatCount(p.ExpectedCount, string(identity)))
	}
	for _, state := range billing.States {
		switch tally := SumTotals(slices.DeleteFunc(slices.Clone(p.Totals), func(t Total) bool { return t.State != state })); {
		case tally.Count == 0:
		case state == billing.Succeeded:
			parts = append(parts, fmt.Sprintf("%d %s for %s", tally.Count, state, FormatTotals(tally.TotalMinor)))
		default:
			parts = append(parts, fmt.Sprintf("%d %s", tally.Count, state))
		}
	}
	if p.Paused {
		parts = append(parts, "charging is PAUSED")
	}
	return strings.Join(parts, ", ")
}
