package ledger

import (
	"context"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger/internal/db"
)

// RecordOperatorAction implements billing.RollbackStore. Concurrent callers share a statement.
func (l *Ledger) RecordOperatorAction(ctx context.Context) error {
	_, err := l.operatorActions.submit(ctx, struct{}{})
	return err
}

func (l *Ledger) recordOperatorActionBatch(ctx context.Context, _ []struct{}) error {
	return l.queries.RecordOperatorAction(ctx)
}

// HasOperatorAction implements billing.RollbackStore.
func (l *Ledger) HasOperatorAction(ctx context.Context, at time.Time) (bool, error) {
	return l.queries.HasOperatorAction(ctx, at)
}

// RecordVerifiedDatabase implements billing.RollbackStore.
func (l *Ledger) RecordVerifiedDatabase(ctx context.Context, identity billing.DatabaseIdentity) error {
	return l.queries.RecordVerifiedDatabase(ctx, db.RecordVerifiedDatabaseParams{CopyID: identity.CopyID, Timeline: identity.Timeline})
}
