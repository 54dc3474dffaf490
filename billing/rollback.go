package billing

import (
	"context"
	"time"
)

// DatabaseIdentity tells a database from its copies.
type DatabaseIdentity struct {
	// CopyID changes when the ledger is restored from a dump, or copied to another database or cluster.
	CopyID string
	// Timeline changes with a failover or a point-in-time restore.
	Timeline string
}

// RollbackStore stores the evidence by which instances detect that the ledger has lost an operator action.
type RollbackStore interface {
	// RecordOperatorAction is called after each commit of an operator action. It stores the current time, as Controls.LastActionAt.
	RecordOperatorAction(ctx context.Context) error
	// HasOperatorAction reports whether the ledger still has the action that was once Controls.LastActionAt.
	HasOperatorAction(ctx context.Context, at time.Time) (bool, error)
	// RecordVerifiedDatabase stores Controls.VerifiedDatabase.
	RecordVerifiedDatabase(ctx context.Context, identity DatabaseIdentity) error
	// PauseForRollback pauses charging, sets Controls.RollbackDetected and requests a repair.
	PauseForRollback(ctx context.Context, reason string) error
}
