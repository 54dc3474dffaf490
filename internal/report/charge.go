package report

import (
	"context"
	"fmt"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger"
)

// LoadCharge reads the charge id, or returns ErrNotFound.
func LoadCharge(ctx context.Context, store *ledger.Ledger, id string) (c billing.Charge, err error) {
	if ledger.IsText(id) {
		if c, err = store.GetCharge(ctx, id); err != nil || c.Exists() {
			return c, err
		}
	}
	return c, fmt.Errorf("%w: the ledger has no charge %q", ErrNotFound, id)
}

// LoadChargeHistory reads the charge id with its history, or returns ErrNotFound.
func LoadChargeHistory(ctx context.Context, store *ledger.Ledger, id string) (ledger.ChargeHistory, error) {
	c, err := LoadCharge(ctx, store, id)
	if err != nil {
		return ledger.ChargeHistory{}, err
	}
	return store.GetChargeHistory(ctx, c)
}
