package intents

import (
	"context"
	"slices"

	"github.com/ehbilling/ehbilling/billing"
)

// eraseIntents removes the ids and text from the PaymentIntents of erased rows, so that they compare as equal and restore nothing.
// It does the same for a payment that has no row and predates the erasure of its customer or account.
func (s Syncer) eraseIntents(ctx context.Context, intents []billing.Intent, rows map[string]billing.Charge) error {
	var ownerIDs []string
	for i, intent := range intents {
		if row := rows[intent.ChargeID]; row.IsErased() {
			intents[i] = intent.Erase()
		} else if !row.Exists() && intent.Status == billing.IntentPaid {
			ownerIDs = append(ownerIDs, intent.CustomerID, intent.AccountID)
		}
	}
	if ownerIDs == nil {
		return nil
	}
	slices.Sort(ownerIDs)
	erasedAt, err := s.Ledger.GetErasureTimes(ctx, slices.Compact(ownerIDs))
	for i, intent := range intents {
		if !rows[intent.ChargeID].Exists() && intent.Status == billing.IntentPaid &&
			billing.MaxTime(erasedAt[intent.CustomerID], erasedAt[intent.AccountID]).After(intent.Created) {
			intents[i] = intent.Erase()
		}
	}
	return err
}
