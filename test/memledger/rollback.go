package memledger

import (
	"context"
	"slices"
	"time"

	"github.com/ehbilling/ehbilling/billing"
)

// RecordOperatorAction implements billing.RollbackStore.
func (l Ledger) RecordOperatorAction(ctx context.Context) error {
	return l.exec(ctx, "RecordOperatorAction", func() {
		l.controls.LastActionAt = maxTime(time.Now(), l.controls.LastActionAt.Add(time.Microsecond))
		l.actionTimes = append(slices.Clip(l.actionTimes), l.controls.LastActionAt) // a Backup may share the slice
	})
}

// HasOperatorAction implements billing.RollbackStore.
func (l Ledger) HasOperatorAction(ctx context.Context, at time.Time) (bool, error) {
	return query(ctx, l, "HasOperatorAction", func() bool { return slices.ContainsFunc(l.actionTimes, at.Equal) })
}

// RecordVerifiedDatabase implements billing.RollbackStore.
func (l Ledger) RecordVerifiedDatabase(ctx context.Context, identity billing.DatabaseIdentity) error {
	return l.exec(ctx, "RecordVerifiedDatabase", func() { l.controls.VerifiedDatabase = identity })
}

// RestoreAsCopy is Restore into another database, as from a dump.
func (l Ledger) RestoreAsCopy(backup Backup) {
	backup.tables.controls.Database.CopyID += "+copy"
	l.Restore(backup)
}
