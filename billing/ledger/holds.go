package ledger

import (
	"context"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger/internal/db"
	"github.com/ehbilling/ehbilling/billing/money"
)

// ListFutureCharges implements billing.ChargeStore.
func (l *Ledger) ListFutureCharges(ctx context.Context, latestPeriod string, after int64, limit int) ([]billing.Charge, error) {
	return toCharges(l.queries.ListFutureCharges(ctx, db.ListFutureChargesParams{LatestPeriod: latestPeriod, After: after, RowLimit: int32(limit)}))
}

// GetGrowthBaseline implements billing.ChargeStore.
func (l *Ledger) GetGrowthBaseline(ctx context.Context, customerID, currency string, createdAt time.Time) (int64, error) {
	return l.queries.GetGrowthBaseline(ctx, db.GetGrowthBaselineParams{CustomerID: customerID, Currency: currency, CreatedAt: createdAt})
}

// SumHeldCharges counts and sums the held charges by reason code.
func (l *Ledger) SumHeldCharges(ctx context.Context) (map[billing.ReasonCode]money.Tally, error) {
	rows, err := l.queries.SumHeldCharges(ctx)
	tallies := map[billing.ReasonCode]money.Tally{}
	for _, row := range rows {
		code := billing.ReasonCode(row.ReasonCode)
		tally := tallies[code]
		tally.Add(row.Charges, row.AmountMinor, row.Currency)
		tallies[code] = tally
	}
	return tallies, err
}
