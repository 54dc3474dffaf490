package checkpoint

import (
	"context"
	"fmt"
	"maps"
	"slices"
)

// Change is what a reset does to one partition.
type Change struct {
	Partition string
	From, To  Position
}

// Reset moves the given partitions, or all if none is given, and assigns their checkpoints to this ledger. The
// caller must ensure that no consumer is reading them. With dryRun it only returns the changes. It is safe to
// repeat after a partial failure.
//
// Adopting another ledger's checkpoints pauses charging as a rollback does, because this ledger lacks the other's
// rows. Only in that case may to be the zero Start, which means Earliest: the pause makes the replay safe.
func (t *Tracker) Reset(ctx context.Context, to Start, partitions []string, dryRun bool) ([]Change, error) {
	s, err := t.loadState(ctx)
	if err != nil {
		return nil, err
	}
	adopting := t.checkLedgerID(s.Snapshot, s.records) != nil
	if adopting && to == (Start{}) {
		to = Earliest
	}
	if partitions, err = t.selectResetPartitions(s, to, partitions, adopting); err != nil {
		return nil, err
	}
	moves, err := mapPartitions(ctx, partitions, func(ctx context.Context, _ int, partition string) (Move, error) {
		bounds, err := t.Log.Bounds(ctx, partition)
		if err != nil {
			return Move{}, err
		}
		position, err := t.resolveStart(ctx, to, s.layout, partition, bounds, s.records[partition])
		if entry := s.Entries[partition]; to == Stored && !s.records[partition].exists() && entry.Log == s.layout.ID {
			position = entry.Position // a missing record means the ledger's position
		}
		return s.newMove(partition, position), err
	})
	if err != nil {
		return nil, err
	}
	changes, incidents := s.describeMoves(moves)
	if dryRun {
		return changes, nil
	}
	if adopting && t.Mirror != nil {
		err = t.Mirror.PauseForRollback(ctx, fmt.Sprintf("this ledger replaced another as the consumer of %s, and lacks the charges that the other recorded", t.Source))
	} else {
		_, err = t.pauseIfRolledBack(ctx, s) // check first: the moves raise the revisions that reveal a rollback
	}
	if err != nil {
		return nil, err
	}
	if err := t.commitMoves(ctx, s.Server, moves, incidents...); err != nil {
		return nil, err
	}
	return changes, t.overwriteRecords(ctx, s, moves)
}

// selectResetPartitions validates the arguments of Reset and returns the partitions to move.
func (t *Tracker) selectResetPartitions(s sourceState, to Start, requested []string, adopting bool) ([]string, error) {
	all := s.layout.Partitions
	switch {
	case to == Start{}:
		return nil, newOperatorError("--to is required: earliest, latest, checkpoint or a time")
	case to == Stored && len(s.records) == 0:
		return nil, newOperatorError("%s has no checkpoints to resume from", t.Source)
	case len(requested) == 0:
		return all, nil
	case adopting || !t.isInitialized(s):
		return nil, newOperatorError("this ledger has not been reading %s, so all partitions must be reset together", t.Source)
	}
	unique := map[string]bool{}
	for _, partition := range requested {
		if !slices.Contains(all, partition) {
			return nil, newOperatorError("%s has no partition %q", t.Source, partition)
		}
		unique[partition] = true
	}
	return slices.Sorted(maps.Keys(unique)), nil
}

// describeMoves returns the change that each move makes, and an incident for each range of events skipped.
func (s sourceState) describeMoves(moves []Move) (changes []Change, incidents []Incident) {
	for _, move := range moves {
		from := Beginning
		switch record := s.records[move.Partition]; {
		case move.From.Log == s.layout.ID:
			from = move.From.Position
		case move.From.Revision > 0:
			incidents = append(incidents, newRecreatedIncident(move.Partition, move.From))
		case record.exists():
			from = record.Position
		}
		changes = append(changes, Change{move.Partition, from, move.To.Position})
		if move.To.Sequence > from.Sequence {
			incidents = append(incidents, Incident{Skipped, move.Partition, s.layout.ID, from.Sequence + 1, move.To.Sequence})
		}
	}
	return changes, incidents
}
