package memledger

import (
	"cmp"
	"context"
	"slices"

	"github.com/ehbilling/ehbilling/billing"
)

// Rows returns every charge, oldest first.
func (l Ledger) Rows() []billing.Charge {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.filterCharges(func(billing.Charge) bool { return true })
}

func (s *server) filterCharges(matches func(billing.Charge) bool) (found []billing.Charge) {
	for _, c := range s.charges {
		if matches(c) {
			found = append(found, c)
		}
	}
	slices.SortFunc(found, func(a, b billing.Charge) int { return cmp.Compare(a.Number, b.Number) })
	return found
}

func (s *server) getRow(id string) billing.Charge {
	c, found := s.charges[id]
	if found {
		c.ScanWatermark = s.getWatermark(c.CustomerID)
	}
	return c
}

// GetCharge implements billing.ChargeStore.
func (l Ledger) GetCharge(ctx context.Context, id string) (billing.Charge, error) {
	return query(ctx, l, "GetCharge", func() billing.Charge { return l.getRow(id) })
}

// GetCharges implements billing.BulkChargeStore.
func (l Ledger) GetCharges(ctx context.Context, ids []string) (map[string]billing.Charge, error) {
	return query(ctx, l, "GetCharges", func() map[string]billing.Charge {
		found := map[string]billing.Charge{}
		for _, id := range ids {
			if c := l.getRow(id); c.Exists() {
				found[id] = c
			}
		}
		return found
	})
}

// ListPausedCharges implements billing.ChargeStore.
func (l Ledger) ListPausedCharges(ctx context.Context, after int64, limit int) ([]billing.Charge, error) {
	return query(ctx, l, "ListPausedCharges", func() []billing.Charge {
		held := l.filterCharges(func(c billing.Charge) bool {
			return c.State == billing.Held && c.ReasonCode == billing.ReasonPaused && c.Number > after
		})
		return held[:min(limit, len(held))]
	})
}

// FindChargeIDByIntent implements billing.ChargeStore.
func (l Ledger) FindChargeIDByIntent(ctx context.Context, intentID string) (string, error) {
	return query(ctx, l, "FindChargeIDByIntent", func() string {
		for _, entry := range l.history {
			if entry.Charge.IntentID == intentID && intentID != "" && intentID != entry.Expected.IntentID {
				return entry.Charge.ChargeID
			}
		}
		return ""
	})
}

func compareIntentCreated(a, b billing.Charge) int {
	return cmp.Or(a.IntentCreated.Compare(b.IntentCreated), cmp.Compare(a.Number, b.Number))
}

// FindPaidIntentID implements billing.ChargeStore.
func (l Ledger) FindPaidIntentID(ctx context.Context) (string, error) {
	return query(ctx, l, "FindPaidIntentID", func() string {
		paid := l.filterCharges(func(c billing.Charge) bool { return c.State == billing.Succeeded })
		if paid == nil {
			return ""
		}
		return slices.MaxFunc(paid, compareIntentCreated).IntentID
	})
}

// ListPaidCharges implements billing.ChargeStore.
func (l Ledger) ListPaidCharges(ctx context.Context, span billing.TimeRange, after billing.Charge, limit int) ([]billing.Charge, error) {
	if !after.Exists() {
		after = billing.Charge{IntentCreated: span.From}
	}
	return query(ctx, l, "ListPaidCharges", func() []billing.Charge {
		paid := l.filterCharges(func(c billing.Charge) bool {
			return c.State == billing.Succeeded && compareIntentCreated(c, after) > 0 && (span.To.IsZero() || c.IntentCreated.Before(span.To))
		})
		slices.SortFunc(paid, compareIntentCreated)
		return paid[:min(limit, len(paid))]
	})
}
