package ledger

import (
	"context"
	"encoding/json/v2"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger/internal/db"
)

// ExpediteCharges implements billing.ChargeStore.
func (l *Ledger) ExpediteCharges(ctx context.Context, customerID string, states []billing.State, dueAt time.Time) error {
	return l.queries.ExpediteCharges(ctx, db.ExpediteChargesParams{CustomerID: customerID, States: billing.ToStrings(states), DueAt: dueAt})
}

// decodeCollection takes a null column for a row of the first release, which counted only its scheduled retries.
// Only write_charges writes the column, so it always decodes.
func decodeCollection(column []byte, retryCount int) (collection billing.Collection) {
	if column == nil {
		return billing.Collection{RepeatCount: retryCount, IgnoresMethodChange: true}
	}
	_ = json.Unmarshal(column, &collection)
	return collection
}
