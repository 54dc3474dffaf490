package checkpoint

import (
	"context"
	"slices"

	"go.uber.org/zap"
)

// Begin must succeed before any partition is opened. It runs the checks of Verify and, at a first start, stores
// every partition's position. The caller should retry any error that does not wrap ErrOperatorRequired.
func (t *Tracker) Begin(ctx context.Context) error {
	return retryOnConflict(func() error {
		s, err := t.loadVerifiedState(ctx)
		if err != nil || t.isInitialized(s) {
			return err
		}
		moves, err := t.planInitialPositions(ctx, s)
		if err != nil {
			// The other consumer may be one of our own instances that has just completed the first start.
			if reloaded, reloadErr := t.loadState(ctx); reloadErr == nil && t.isInitialized(reloaded) {
				return ErrConflict
			}
			return err
		}
		if err := t.commitMoves(ctx, s.Server, moves); err != nil {
			return err
		}
		t.Logger.Info("first start", zap.String("source", t.Source), zap.Stringer("position", t.Start))
		if t.Mirror != nil {
			return nil // each record is written when its partition is opened
		}
		return t.overwriteRecords(ctx, s, moves)
	})
}

// CheckStart returns the error that Begin would return, without writing anything.
func (t *Tracker) CheckStart(ctx context.Context) error {
	s, err := t.loadState(ctx)
	if err == nil {
		err = t.checkLedgerID(s.Snapshot, s.records)
	}
	if err == nil && !t.isInitialized(s) {
		_, err = t.planInitialPositions(ctx, s)
	}
	return err
}

// isInitialized reports whether the first start is complete. A store has no transactions, so without a ledger the
// first partition's record is written last and marks completion.
func (t *Tracker) isInitialized(s sourceState) bool {
	if t.Mirror == nil && len(s.layout.Partitions) > 0 {
		return s.Entries[s.layout.Partitions[0]].Revision > 0
	}
	return len(s.Entries) > 0
}

func (t *Tracker) planInitialPositions(ctx context.Context, s sourceState) ([]Move, error) {
	if t.FindOtherConsumer != nil {
		consumer, err := t.FindOtherConsumer(ctx)
		if err != nil {
			return nil, err
		}
		if consumer != "" {
			return nil, newOperatorError("consumer %q is still reading %s: stop it and wait for its leases to expire, or use another consumer group", consumer, t.Source)
		}
	}
	bounds, err := GetAllBounds(ctx, t.Log, s.layout.Partitions)
	if err != nil {
		return nil, err
	}
	start := Earliest
	if slices.ContainsFunc(bounds, func(b Bounds) bool { return b.CountEventsAfter(Beginning.Sequence) > 0 }) {
		start = t.Start
		if err := t.validateStart(ctx, s); err != nil {
			return nil, err
		}
	}
	moves, err := mapPartitions(ctx, s.layout.Partitions, func(ctx context.Context, i int, partition string) (Move, error) {
		if entry, exists := s.Entries[partition]; exists {
			return s.newMove(partition, entry.Position), nil
		}
		if start == Stored && !s.records[partition].exists() && bounds[i].CountEventsAfter(Beginning.Sequence) > 0 {
			t.Logger.Warn("no checkpoint to take over: reading from the earliest event", zap.String("partition", partition))
		}
		position, err := t.resolveStart(ctx, start, s.layout, partition, bounds[i], s.records[partition])
		return s.newMove(partition, position), err
	})
	if err != nil {
		return nil, err
	}
	return moves, t.checkOtherGroups(ctx, moves, bounds)
}

// validateStart checks Config.Start for a log that has events, which another system may have handled.
func (t *Tracker) validateStart(ctx context.Context, s sourceState) error {
	hasForeignRecords, isRolledBack := false, false
	for partition, record := range s.records {
		hasForeignRecords = hasForeignRecords || record.Revision == 0
		isRolledBack = isRolledBack || s.isRolledBack(partition)
	}
	switch {
	case t.Start == Earliest:
		return nil
	case isRolledBack:
		return newOperatorError("the ledger was restored from before it first read %s: set EHBILLING_START_POSITION=earliest, "+
			"or choose a position with `ehbilling checkpoints reset`", t.Source)
	case hasForeignRecords && t.Start != Stored:
		return newOperatorError("%s has checkpoints from another system: set EHBILLING_START_POSITION to checkpoint to resume from them, "+
			"or to earliest to read every retained event", t.Source)
	case t.Start == Start{}:
		return newOperatorError("%s already holds events, which another system may have handled: set EHBILLING_START_POSITION to "+
			"earliest to read them all, to latest to skip them, or to a time", t.Source)
	case t.Start == Stored && len(s.records) == 0:
		if finder, ok := t.Store.(LegacyLayoutFinder); ok {
			if layout, err := finder.FindLegacyLayout(ctx); err != nil {
				return err
			} else if layout != "" {
				return newOperatorError("the checkpoints of %s are in %s, which cannot be resumed: set EHBILLING_START_POSITION to earliest, "+
					"or to a time before the oldest event that the previous consumer had not handled", t.Source, layout)
			}
		}
		return newOperatorError("EHBILLING_START_POSITION is checkpoint, but %s has none: check the consumer group and the checkpoint store", t.Source)
	}
	return nil
}

// GetAllBounds reads the bounds of several partitions concurrently.
func GetAllBounds(ctx context.Context, log Log, partitions []string) ([]Bounds, error) {
	return mapPartitions(ctx, partitions, func(ctx context.Context, _ int, partition string) (Bounds, error) {
		return log.Bounds(ctx, partition)
	})
}

// newMove returns a Move to the given position, with a revision higher than any written so far.
func (s sourceState) newMove(partition string, to Position) Move {
	from := s.Entries[partition]
	return Move{partition, from, Entry{to, s.layout.ID, max(from.Revision, s.records[partition].Revision, s.findLatestWrite(partition).Revision) + 1}}
}

// overwriteRecords writes moves to the store, even backwards. It writes moves[0] last; see isInitialized.
func (t *Tracker) overwriteRecords(ctx context.Context, s sourceState, moves []Move) error {
	if len(moves) == 0 {
		return nil
	}
	for _, batch := range [][]Move{moves[1:], moves[:1]} {
		var partitions []string
		for _, move := range batch {
			partitions = append(partitions, move.Partition)
		}
		_, err := mapPartitions(ctx, partitions, func(ctx context.Context, i int, partition string) (string, error) {
			return t.Store.Put(ctx, partition, Record{Entry: batch[i].To, Ledger: s.Ledger, Version: s.records[partition].Version})
		})
		if err != nil {
			return err
		}
	}
	return nil
}
