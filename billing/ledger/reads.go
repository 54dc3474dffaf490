package ledger

import (
	"context"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/ledger/internal/db"
)

// GetCharge implements billing.ChargeStore.
func (l *Ledger) GetCharge(ctx context.Context, id string) (billing.Charge, error) {
	return l.reads.submit(ctx, id)
}

func (l *Ledger) readBatch(ctx context.Context, ids []string) ([]billing.Charge, error) {
	found, err := bulkStore{l.queries}.GetCharges(ctx, ids)
	charges := make([]billing.Charge, len(ids))
	for i, id := range ids {
		charges[i] = found[id]
	}
	return charges, err
}

// GetCharges implements billing.BulkChargeStore.
func (l *Ledger) GetCharges(ctx context.Context, ids []string) (map[string]billing.Charge, error) {
	if len(ids) != 1 {
		return bulkStore{l.queries}.GetCharges(ctx, ids)
	}
	// Reads of a single id are frequent (a returning customer's previous period), so they are batched.
	c, err := l.GetCharge(ctx, ids[0])
	if !c.Exists() {
		return map[string]billing.Charge{}, err
	}
	return map[string]billing.Charge{c.ChargeID: c}, err
}

func (b bulkStore) GetCharges(ctx context.Context, ids []string) (map[string]billing.Charge, error) {
	rows, err := b.queries.GetCharges(ctx, ids)
	charges := make(map[string]billing.Charge, len(rows))
	for _, row := range rows {
		c := toCharge(row.Charge)
		c.ScanWatermark = billing.Watermark{Time: row.Watermark, ServerStart: row.ServerStart}
		charges[c.ChargeID] = c
	}
	return charges, err
}

// ListPausedCharges implements billing.ChargeStore.
func (l *Ledger) ListPausedCharges(ctx context.Context, after int64, limit int) ([]billing.Charge, error) {
	return toCharges(l.queries.ListHeldCharges(ctx, db.ListHeldChargesParams{ReasonCode: string(billing.ReasonPaused), After: after, RowLimit: int32(limit)}))
}

// FindChargeIDByIntent implements billing.ChargeStore.
func (l *Ledger) FindChargeIDByIntent(ctx context.Context, intentID string) (string, error) {
	return l.queries.FindChargeIDByIntent(ctx, intentID)
}

// FindPaidIntentID implements billing.ChargeStore.
func (l *Ledger) FindPaidIntentID(ctx context.Context) (string, error) {
	return l.queries.FindPaidIntentID(ctx)
}

// ListPaidCharges implements billing.ChargeStore.
func (l *Ledger) ListPaidCharges(ctx context.Context, span billing.TimeRange, after billing.Charge, limit int) ([]billing.Charge, error) {
	params := db.ListPaidChargesParams{AfterTime: span.From, Before: span.To, RowLimit: int32(limit)}
	if after.Exists() {
		params.AfterTime, params.AfterNumber = after.IntentCreated, after.Number
	}
	if span.To.IsZero() {
		params.Before = time.Now().AddDate(1, 0, 0)
	}
	return toCharges(l.queries.ListPaidCharges(ctx, params))
}

func toCharges(rows []db.Charge, err error) ([]billing.Charge, error) {
	charges := make([]billing.Charge, len(rows))
	for i, row := range rows {
		charges[i] = toCharge(row)
	}
	return charges, err
}

func toCharge(row db.Charge) billing.Charge {
	return billing.Charge{
		ChargeID: row.ID, AccountID: row.AccountID, OrderID: row.OrderID, Period: row.Period,
		AmountMinor: row.AmountMinor, Currency: row.Currency, CustomerID: row.CustomerID,
		PaymentMethodID: row.PaymentMethodID, Description: row.Description, Units: row.Units, StripeOptions: decodeOptional[event.StripeOptions](row.StripeOptions),
		Number: row.Number, State: billing.State(row.State), ReasonCode: billing.ReasonCode(row.ReasonCode), Reason: row.Reason, Attempt: int(row.Attempt),
		IntentID: row.IntentID, IntentCreated: derefTime(row.IntentCreatedAt), MethodID: row.MethodID, BaselineChargeID: row.BaselineChargeID,
		RetryCount: int(row.RetryCount), RetryAt: derefTime(row.RetryAt), DueAt: derefTime(row.DueAt), PaidAt: derefTime(row.PaidAt),
		Source: row.Source, Review: billing.Review(row.Review), ReplacedMethodID: row.ReplacedMethodID,
		Adjustment: decodeAdjustment(row.Adjustment), DisputeStatus: row.DisputeStatus, Collection: decodeCollection(row.Collection, int(row.RetryCount)),
		RefundedMinor: row.RefundedMinor, Disputed: row.Disputed, EnqueuedAt: derefTime(row.EnqueuedAt), CreatedAt: row.CreatedAt, ChangedAt: row.ChangedAt,
	}
}
