package operator

import (
	"context"
	"errors"
	"iter"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/money"
)

// Transfers is the money that adjustments will move, as far as the ledger knows. The sweeper computes the final amounts from Stripe.
type Transfers struct {
	// Refunds counts refunds, and Supplements the differences to collect.
	Refunds, Supplements money.Tally
}

func (t *Transfers) add(other Transfers) {
	for tally, more := range map[*money.Tally]money.Tally{&t.Refunds: other.Refunds, &t.Supplements: other.Supplements} {
		tally.Count += more.Count
		for currency, amountMinor := range more.TotalMinor {
			tally.Add(0, amountMinor, currency)
		}
	}
}

// estimateTransfers returns what remains to be done for the charges that have an open adjustment.
func (b Bulk) estimateTransfers(ctx context.Context, charges []billing.Charge) (transfers Transfers, _ error) {
	for _, c := range charges {
		if !c.IsAdjustmentOpen() {
			continue
		}
		group, err := b.syncer.LoadGroup(ctx, c)
		if err != nil {
			return transfers, err
		}
		for _, plan := range group.PlanRefunds() {
			transfers.Refunds.Add(1, plan.AmountMinor, plan.Payment.Currency)
		}
		if shortfall := group.ComputeShortfall(c.Adjustment.OwnRefundedMinor); shortfall > 0 {
			transfers.Supplements.Add(1, shortfall, c.GetTotal().Currency)
		}
	}
	return transfers, nil
}

// maxRejectedConflicts bounds the conflicts of one charge that a correction reads.
const maxRejectedConflicts = 20

// listConflictingTerms returns the terms of a charge's newest conflicts, open or closed, for which
// isSelected is true. A correction rejects them, so that no selector applies one of them afterwards.
func (b Bulk) listConflictingTerms(ctx context.Context, chargeID string, isSelected func(billing.DeadLetter) bool) (terms []billing.Terms, _ error) {
	if chargeID == "" {
		return nil, nil
	}
	conflicts, err := ledger.CollectRows(
		b.Ledger.ListDeadLetters(ctx, ledger.DeadLetterFilter{ChargeID: chargeID}, ledger.Range{NewestFirst: true, Limit: maxRejectedConflicts}))
	for _, conflict := range conflicts {
		if !isSelected(conflict.DeadLetter) {
			continue
		}
		deadLetter, err := b.Ledger.GetDeadLetter(ctx, conflict.ID)
		if err != nil {
			return nil, err
		}
		switch request, err := b.DecodeCorrection(ctx, deadLetter); {
		case err == nil:
			terms = append(terms, billing.GetTerms(request))
		case !errors.Is(err, billing.ErrNotAllowed):
			return nil, err
		}
	}
	return terms, err
}

// selectWholeCharges replaces each paid supplement by its charge, and yields each charge once. It omits
// a charge that an adjustment has moved away from the customer or the currency that filter names.
func (b Bulk) selectWholeCharges(ctx context.Context, rows iter.Seq2[billing.Charge, error], filter ledger.ChargeFilter) iter.Seq2[billing.Charge, error] {
	return func(yield func(billing.Charge, error) bool) {
		seenIDs := map[string]bool{}
		for row, err := range rows {
			c := row
			if err == nil && row.IsSupplement() && row.State == billing.Succeeded {
				c, err = b.Ledger.GetCharge(ctx, row.GetAdjustedChargeID())
			}
			total := c.GetTotal()
			hasMoved := filter.CustomerID != "" && total.CustomerID != row.CustomerID || filter.Currency != "" && total.Currency != row.Currency
			if err == nil && (!c.Exists() || seenIDs[c.ChargeID] || hasMoved) {
				continue
			}
			seenIDs[c.ChargeID] = true
			if !yield(c, err) {
				return
			}
		}
	}
}
