package checkpoint

import (
	"context"
	"fmt"
)

// Verify compares every stored checkpoint with the ledger. It pauses charging once for each database rollback, and
// rejects another ledger's checkpoints. Then it marks stale cursors, as Refresh does.
func (t *Tracker) Verify(ctx context.Context) error {
	err := retryOnConflict(func() error {
		_, err := t.loadVerifiedState(ctx)
		return err
	})
	if err != nil {
		return err
	}
	return t.markStaleCursors(ctx)
}

// Refresh detects added partitions, and marks as stale each open cursor whose log was recreated or whose ledger
// entry was rolled back. Call it every few seconds: an idle partition has no Save to detect these.
func (t *Tracker) Refresh(ctx context.Context) error {
	if _, err := t.readLayout(ctx); err != nil {
		return err
	}
	return t.markStaleCursors(ctx)
}

func (t *Tracker) loadVerifiedState(ctx context.Context) (sourceState, error) {
	s, err := t.loadState(ctx)
	if err != nil {
		return s, err
	}
	if err := t.checkLedgerID(s.Snapshot, s.records); err != nil {
		return s, err
	}
	moves, err := t.pauseIfRolledBack(ctx, s)
	if err != nil || len(moves) == 0 || !t.isInitialized(s) {
		return s, err
	}
	return s, t.commitMoves(ctx, s.Server, moves)
}

// pauseIfRolledBack pauses charging after a rollback. It returns moves that keep the ledger's positions and raise
// its revisions above the store's, so that the same rollback is not detected twice but a second restore is.
func (t *Tracker) pauseIfRolledBack(ctx context.Context, s sourceState) ([]Move, error) {
	var moves []Move
	for _, partition := range s.layout.Partitions {
		if !s.isRolledBack(partition) {
			continue
		}
		move := s.newMove(partition, Beginning)
		if move.From.Revision > 0 {
			move.To.Position, move.To.Log = move.From.Position, move.From.Log
		}
		moves = append(moves, move)
	}
	if len(moves) == 0 {
		return nil, nil
	}
	first := moves[0]
	return moves, t.pauseForRollback(ctx, first.Partition, s.findLatestWrite(first.Partition).Position, first.To.Position)
}

func (t *Tracker) pauseForRollback(ctx context.Context, partition string, checkpoint, inLedger Position) error {
	reason := fmt.Sprintf("database rollback detected: partition %s of %s has checkpoint %d but ledger position %d",
		partition, t.Source, checkpoint.Sequence, inLedger.Sequence)
	if checkpoint.Sequence == inLedger.Sequence {
		reason = fmt.Sprintf("database rollback detected: the ledger lacks the latest checkpoint write of partition %s of %s", partition, t.Source)
	}
	t.Logger.Error(reason)
	return t.Mirror.PauseForRollback(ctx, reason)
}

func (t *Tracker) markStaleCursors(ctx context.Context) error {
	// Copy the entries before reading the ledger, so that the ledger can be behind them only if it lost writes.
	before := map[*Cursor]Entry{}
	t.mu.Lock()
	for cursor := range t.cursors {
		before[cursor] = cursor.getEntry()
	}
	log := t.layout.ID
	t.mu.Unlock()

	for cursor, entry := range before {
		if entry.Log != log {
			cursor.markStale()
		}
	}
	if t.Mirror == nil || len(before) == 0 {
		return nil
	}
	snapshot, err := t.Mirror.LoadPositions(ctx, t.Source, "")
	if err != nil {
		return err
	}
	for cursor, entry := range before {
		stored := snapshot.Entries[cursor.partition]
		if snapshot.Server != cursor.server || snapshot.Ledger != cursor.ledger || stored.Revision < entry.Revision || stored.Sequence < entry.Sequence {
			cursor.markStale()
		}
	}
	return t.recordAction(ctx, snapshot.LastAction, before)
}
