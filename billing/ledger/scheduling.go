package ledger

import (
	"context"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger/internal/db"
)

type watermarkAdvance struct {
	customerID string
	from       billing.Watermark
	to         time.Time
}

func getWatermarkKey(advance watermarkAdvance) string { return advance.customerID }

// AdvanceWatermark implements billing.ChargeStore.
func (l *Ledger) AdvanceWatermark(ctx context.Context, customerID string, from billing.Watermark, to time.Time) error {
	_, err := l.watermarks.submit(ctx, watermarkAdvance{customerID, from, to})
	return err
}

func (l *Ledger) advanceWatermarkBatch(ctx context.Context, advances []watermarkAdvance) error {
	var params db.AdvanceWatermarksParams
	for _, advance := range advances {
		params.CustomerIds, params.ServerStarts = append(params.CustomerIds, advance.customerID), append(params.ServerStarts, advance.from.ServerStart)
		params.OldWatermarks, params.NewWatermarks = append(params.OldWatermarks, advance.from.Time), append(params.NewWatermarks, advance.to)
	}
	return l.queries.AdvanceWatermarks(ctx, params)
}

// ClaimDue implements billing.ChargeStore.
func (l *Ledger) ClaimDue(ctx context.Context, kind billing.DueKind, now, until time.Time, limit int) ([]billing.DueCharge, error) {
	rows, err := l.queries.ClaimDueCharges(ctx, db.ClaimDueChargesParams{Polls: kind == billing.DuePolls, Now: now, Until: until, RowLimit: int32(limit)})
	claims := make([]billing.DueCharge, len(rows))
	for i, row := range rows {
		claims[i] = billing.DueCharge{ChargeID: row.ID, CustomerID: row.CustomerID}
	}
	return claims, err
}

// ExtendChargeLeases implements billing.ChargeStore.
func (l *Ledger) ExtendChargeLeases(ctx context.Context, ids []string, until time.Time) error {
	return l.queries.ExtendChargeLeases(ctx, db.ExtendChargeLeasesParams{Ids: ids, Until: until})
}
