package checkpoint

import (
	"context"
	"strings"
)

// checkOtherGroups rejects the moves of a first start if the ledger has read the log as another consumer group, and
// they skip events that it has not read. A broker may accept a mistyped group, and Config.Start is usually still set
// from the real first start. bounds has one element for each move.
func (t *Tracker) checkOtherGroups(ctx context.Context, moves []Move, bounds []Bounds) error {
	entriesBySource, err := t.loadOtherGroups(ctx)
	if err != nil {
		return err
	}
	for i, move := range moves {
		furthestSource, furthest := "", Beginning
		for source, entries := range entriesBySource {
			if entry := entries[move.Partition]; entry.Log == move.To.Log && entry.Sequence >= furthest.Sequence {
				furthestSource, furthest = source, entry.Position
			}
		}
		skippedCount := bounds[i].CountEventsAfter(furthest.Sequence) - bounds[i].CountEventsAfter(move.To.Sequence)
		if furthestSource != "" && skippedCount > 0 {
			return newOperatorError("the ledger has read %s, and a first start on %s at %s would skip unread events (%d in partition %s): "+
				"correct EHBILLING_CONSUMER_GROUP, set EHBILLING_START_POSITION=earliest, or choose a position with `ehbilling checkpoints reset`",
				furthestSource, t.Source, t.Start, skippedCount, move.Partition)
		}
	}
	return nil
}

// loadOtherGroups returns the ledger's entries for the other consumer groups on the log, by source and partition.
func (t *Tracker) loadOtherGroups(ctx context.Context) (map[string]map[string]Entry, error) {
	entriesBySource := map[string]map[string]Entry{}
	if t.Mirror == nil || t.SourcePrefix == "" {
		return entriesBySource, nil
	}
	sources, err := t.Mirror.ListSources(ctx)
	if err != nil {
		return nil, err
	}
	for _, source := range sources {
		if source == t.Source || !strings.HasPrefix(source, t.SourcePrefix) {
			continue
		}
		snapshot, err := t.Mirror.LoadPositions(ctx, source, "")
		if err != nil {
			return nil, err
		}
		entriesBySource[source] = snapshot.Entries
	}
	return entriesBySource, nil
}
