package reconcile

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/ehbilling/ehbilling/billing"
)

func newDifference(kind billing.DifferenceKind, c billing.Charge, paymentID, detail string) billing.Difference {
	return billing.Difference{
		Kind: kind, ChargeID: c.ChargeID, PaymentID: paymentID, Terms: billing.GetTerms(c.ChargeRequest),
		AccountID: c.AccountID, OrderID: c.OrderID, Period: c.Period, Detail: detail, OccurredAt: c.IntentCreated,
	}
}

// loadStoredDifferences reads the earlier results, to skip the acknowledged ones and to find those that are resolved.
func (c *comparer) loadStoredDifferences(ctx context.Context) error {
	stored, err := c.syncer.Ledger.ListDifferences(ctx, "")
	if err != nil {
		return err
	}
	var missingChargeIDs []string
	for _, d := range stored {
		if d.Kind == billing.NotInLedger {
			missingChargeIDs = append(missingChargeIDs, d.ChargeID)
		}
	}
	rows := map[string]billing.Charge{}
	for ids := range slices.Chunk(missingChargeIDs, billing.BatchSize) {
		batch, err := c.syncer.Ledger.GetCharges(ctx, ids)
		if err != nil {
			return err
		}
		maps.Copy(rows, batch)
	}
	for _, d := range stored {
		c.acknowledged[d.DifferenceKey] = d.IsAcknowledged()
		switch {
		case d.Kind == billing.NotInLedger && rows[d.ChargeID].State.IsPaidOrProcessing(): // a repair or a poll has recorded it since
			c.unconfirmed[d.DifferenceKey] = true
		case c.CustomerID != "" && (d.CustomerID != c.CustomerID || d.Kind == billing.NotPaid), !c.selectsPeriod(d.Period):
		case d.Kind == billing.BilledElsewhere && d.CustomerID == billing.ErasedID: // it cannot be matched again, so it stays until it is acknowledged
		case d.Kind == billing.BilledElsewhere: // an import or mark-paid can resolve it, whatever its age
			c.unconfirmed[d.DifferenceKey], c.matchedTerms[d.Terms] = true, true
		case !d.OccurredAt.Before(c.From) && (c.To.IsZero() || d.OccurredAt.Before(c.To)):
			c.unconfirmed[d.DifferenceKey] = true
		}
	}
	return nil
}

func (c *comparer) selectsPeriod(period string) bool { return c.Period == "" || c.Period == period }

func (c *comparer) reportDifference(d billing.Difference) error {
	if d.Repaired {
		c.result.Repaired++
	} else {
		delete(c.unconfirmed, d.DifferenceKey)
		if c.acknowledged[d.DifferenceKey] {
			c.result.Acknowledged++
			return nil
		}
		c.unsaved = append(c.unsaved, d)
	}
	c.result.Differences++
	if err := c.OnDifference(d); err != nil {
		return fmt.Errorf("%w: %w", billing.ErrNotAllowed, err) // so that the page is not retried
	}
	return nil
}

// saveDifferences stores the differences that were reported since its last call, and deletes the resolved ones.
func (c *comparer) saveDifferences(ctx context.Context, resolved []billing.DifferenceKey) error {
	if len(c.unsaved) == 0 && len(resolved) == 0 {
		return nil
	}
	err := c.syncer.Ledger.SaveDifferences(ctx, c.unsaved, resolved)
	if err == nil {
		c.unsaved = nil
	}
	return err
}
