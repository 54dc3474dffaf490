package ledger

import (
	"context"
	"encoding/json/v2"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger/internal/db"
)

// ListSupplements implements billing.ChargeStore.
func (l *Ledger) ListSupplements(ctx context.Context, chargeID string) ([]billing.Charge, error) {
	return toCharges(l.queries.ListSupplements(ctx, chargeID))
}

// RefundTotal is the sum of the refunds of one period's charges in one currency, whenever they were made.
type RefundTotal struct {
	Period, Currency string
	RefundedMinor    int64
}

// GetRefundTotals returns the totals of the periods from fromPeriod to toPeriod inclusive. An empty bound is open.
// It reads precomputed rows, not the charges.
func (l *Ledger) GetRefundTotals(ctx context.Context, fromPeriod, toPeriod string) ([]RefundTotal, error) {
	rows, err := l.queries.GetRefundTotals(ctx, db.GetRefundTotalsParams{FromPeriod: fromPeriod, ToPeriod: toPeriod})
	totals := make([]RefundTotal, len(rows))
	for i, row := range rows {
		totals[i] = RefundTotal(row)
	}
	return totals, err
}

// CountUnfinishedAdjustments counts the adjustments that are in progress or need an operator, by reason code.
func (l *Ledger) CountUnfinishedAdjustments(ctx context.Context) (map[billing.ReasonCode]int64, error) {
	rows, err := l.queries.CountAdjustments(ctx, billing.ToStrings(billing.UnfinishedAdjustmentCodes))
	counts := map[billing.ReasonCode]int64{}
	for _, row := range rows {
		counts[billing.ReasonCode(row.ReasonCode)] = row.Count
	}
	return counts, err
}

// decodeAdjustment returns nil for a null column. Only write_charges writes the column, so it always decodes.
func decodeAdjustment(column []byte) (adjustment *billing.Adjustment) {
	if column != nil {
		_ = json.Unmarshal(column, &adjustment)
	}
	return adjustment
}
