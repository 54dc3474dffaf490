package memledger

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/ehbilling/ehbilling/billing"
)

// PublishSettings implements billing.ControlStore. It copies the map, which backups and callers share.
func (l Ledger) PublishSettings(ctx context.Context, source string, settings billing.SourceSettings) error {
	return l.exec(ctx, "PublishSettings", func() {
		sources := map[string]billing.SourceSettings{}
		maps.Copy(sources, l.controls.Sources)
		sources[source] = settings
		l.controls.Sources, l.controls.Caps = sources, settings.Caps
	})
}

// ListFutureCharges implements billing.ChargeStore.
func (l Ledger) ListFutureCharges(ctx context.Context, latestPeriod string, after int64, limit int) ([]billing.Charge, error) {
	return query(ctx, l, "ListFutureCharges", func() []billing.Charge {
		held := l.filterCharges(func(c billing.Charge) bool {
			return c.State == billing.Held && c.ReasonCode == billing.ReasonFuturePeriod && c.Period <= latestPeriod && c.Number > after
		})
		return held[:min(limit, len(held))]
	})
}

// GetGrowthBaseline implements billing.ChargeStore.
func (l Ledger) GetGrowthBaseline(ctx context.Context, customerID, currency string, createdAt time.Time) (int64, error) {
	return query(ctx, l, "GetGrowthBaseline", func() int64 { return l.getGrowthBaseline(customerID, currency, createdAt) })
}

func (s *server) getGrowthBaseline(customerID, currency string, createdAt time.Time) int64 {
	var paidMinor, scheduledMinor int64
	for _, c := range s.charges {
		isScheduled := c.State.InProgress() || c.State == billing.Processing || c.State == billing.Held && c.ReasonCode == billing.ReasonPaused
		switch {
		case c.CustomerID != customerID || c.Currency != currency:
		case c.State == billing.Succeeded || c.State == billing.PaidElsewhere:
			paidMinor = max(paidMinor, c.GetNetMinor())
		case isScheduled && c.CreatedAt.Before(createdAt):
			scheduledMinor = max(scheduledMinor, c.AmountMinor)
		}
	}
	return cmp.Or(paidMinor, scheduledMinor)
}
