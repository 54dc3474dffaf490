package memledger

import (
	"context"
	"slices"

	"github.com/ehbilling/ehbilling/checkpoint"
)

var _ checkpoint.Mirror = Ledger{}

// ListSources implements checkpoint.Mirror.
func (l Ledger) ListSources(ctx context.Context) ([]string, error) {
	return l.positions.ListSources(ctx)
}

// LoadPositions implements checkpoint.Mirror.
func (l Ledger) LoadPositions(ctx context.Context, source, partition string) (snapshot checkpoint.Snapshot, err error) {
	err = l.runStatement(ctx, "LoadPositions", func() error {
		snapshot, err = l.positions.LoadPositions(context.WithoutCancel(ctx), source, partition)
		snapshot.Ledger = l.id
		if at := l.controls.LastActionAt; !at.IsZero() {
			snapshot.LastAction = at.String()
		}
		return err
	})
	return snapshot, err
}

// MovePositions implements checkpoint.Mirror.
func (l Ledger) MovePositions(ctx context.Context, source, server string, moves []checkpoint.Move, incidents []checkpoint.Incident) error {
	return l.runStatement(ctx, "MovePositions", func() error {
		before, err := l.positions.LoadPositions(context.WithoutCancel(ctx), source, "")
		if err == nil {
			err = l.positions.MovePositions(context.WithoutCancel(ctx), source, server, moves, incidents)
		}
		if err == nil && (len(moves) > 0 && len(before.Entries) == 0 || slices.ContainsFunc(moves, checkpoint.Move.IsBackward)) {
			l.controls.RepairsRequested++
		}
		return err
	})
}

// PauseForRollback implements checkpoint.Mirror.
func (l Ledger) PauseForRollback(ctx context.Context, reason string) error {
	return l.exec(ctx, "PauseForRollback", func() {
		l.controls.Paused, l.controls.RollbackDetected, l.controls.PauseReason = true, true, reason
		l.controls.RepairsRequested++
	})
}

// PauseForReread implements checkpoint.Mirror.
func (l Ledger) PauseForReread(ctx context.Context, reason string) error {
	return l.SetPaused(ctx, true, reason)
}
