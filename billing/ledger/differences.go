package ledger

import (
	"context"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger/internal/db"
)

// ListDifferences implements billing.DifferenceStore.
func (l *Ledger) ListDifferences(ctx context.Context, chargeID string) ([]billing.Difference, error) {
	rows, err := l.queries.ListDifferences(ctx, chargeID)
	differences := make([]billing.Difference, len(rows))
	for i, row := range rows {
		differences[i] = toDifference(row)
	}
	return differences, err
}

// ListOpenDifferences returns the newest differences that are not acknowledged, and the total number of those.
func (l *Ledger) ListOpenDifferences(ctx context.Context, limit int) (newest []billing.Difference, total int, err error) {
	rows, err := l.queries.ListFirstOpenDifferences(ctx, int32(limit))
	for _, row := range rows {
		newest, total = append(newest, toDifference(row.Difference)), int(row.Total)
	}
	return newest, total, err
}

func toDifference(row db.Difference) billing.Difference {
	return billing.Difference{
		Kind: billing.DifferenceKind(row.Kind), ChargeID: row.ChargeID, PaymentID: row.PaymentID,
		CustomerID: row.CustomerID, Currency: row.Currency, AmountMinor: row.AmountMinor,
		AccountID: row.AccountID, OrderID: row.OrderID, Period: row.Period, Detail: row.Detail, OccurredAt: row.OccurredAt,
		AcknowledgedAt: derefTime(row.AcknowledgedAt), AcknowledgedBy: row.AcknowledgedBy, Note: row.Note,
	}
}

// SaveDifferences implements billing.DifferenceStore.
func (l *Ledger) SaveDifferences(ctx context.Context, found []billing.Difference, resolved []billing.DifferenceKey) error {
	var p db.SaveDifferencesParams
	for _, d := range found {
		p.ChargeIds, p.Kinds, p.PaymentIds = append(p.ChargeIds, d.ChargeID), append(p.Kinds, string(d.Kind)), append(p.PaymentIds, d.PaymentID)
		p.AccountIds, p.OrderIds, p.Periods = append(p.AccountIds, d.AccountID), append(p.OrderIds, d.OrderID), append(p.Periods, d.Period)
		p.CustomerIds, p.Currencies, p.Amounts = append(p.CustomerIds, d.CustomerID), append(p.Currencies, d.Currency), append(p.Amounts, d.AmountMinor)
		p.Details, p.Occurred = append(p.Details, d.Detail), append(p.Occurred, d.OccurredAt)
	}
	for _, key := range resolved {
		p.ResolvedChargeIds, p.ResolvedKinds = append(p.ResolvedChargeIds, key.ChargeID), append(p.ResolvedKinds, string(key.Kind))
		p.ResolvedPaymentIds = append(p.ResolvedPaymentIds, key.PaymentID)
	}
	if err := l.queries.SaveDifferences(ctx, p); err != nil || len(resolved) == 0 {
		return err
	}
	return l.queries.LowerAuditDifferences(ctx)
}

// AcknowledgeDifference implements billing.DifferenceStore.
func (l *Ledger) AcknowledgeDifference(ctx context.Context, key billing.DifferenceKey, actor, note string) error {
	params := db.AcknowledgeDifferenceParams{ChargeID: key.ChargeID, Kind: string(key.Kind), PaymentID: key.PaymentID, Actor: actor, Note: note}
	if err := l.queries.AcknowledgeDifference(ctx, params); err != nil {
		return err
	}
	return l.queries.LowerAuditDifferences(ctx)
}
