package memledger

import (
	"context"

	"github.com/ehbilling/ehbilling/billing"
)

// ListSupplements implements billing.ChargeStore.
func (l Ledger) ListSupplements(ctx context.Context, chargeID string) ([]billing.Charge, error) {
	return query(ctx, l, "ListSupplements", func() []billing.Charge {
		return l.filterCharges(func(c billing.Charge) bool { return c.GetAdjustedChargeID() == chargeID })
	})
}
