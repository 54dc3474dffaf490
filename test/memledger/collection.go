package memledger

import (
	"context"
	"slices"
	"time"

	"github.com/ehbilling/ehbilling/billing"
)

// ExpediteCharges implements billing.ChargeStore.
func (l Ledger) ExpediteCharges(ctx context.Context, customerID string, states []billing.State, dueAt time.Time) error {
	return l.exec(ctx, "ExpediteCharges", func() {
		for id, c := range l.charges {
			if c.CustomerID == customerID && slices.Contains(states, c.State) && c.DueAt.After(dueAt) {
				c.DueAt = dueAt
				l.charges[id] = c
			}
		}
	})
}
