package checkpoint

import (
	"context"
	"errors"
	"fmt"
)

// RecordGap records that the events with sequence numbers in [from, to] were not delivered. It must succeed before
// any later event is handled.
func (c *Cursor) RecordGap(ctx context.Context, from, to int64) error {
	bounds, err := c.tracker.Log.Bounds(ctx, c.partition)
	if err != nil {
		return err
	}
	kind := Gap
	if from < bounds.First {
		kind = Retention
	}
	incident := Incident{kind, c.partition, c.getEntry().Log, from, to}
	return c.markStaleOnConflict(c.tracker.commitMoves(ctx, c.server, nil, incident))
}

// ErrPositionRejected marks a broker's reply that a position does not exist in its log.
var ErrPositionRejected = errors.New("the broker rejected the position")

// CheckEnd returns the partition's bounds, and calls Rewind if they end before the cursor. A reported end can be
// stale, so call it only after the broker has rejected a position, or such an end has persisted.
func (c *Cursor) CheckEnd(ctx context.Context) (Bounds, error) {
	entry := c.getEntry() // read before the bounds, which only increase
	bounds, err := c.tracker.Log.Bounds(ctx, c.partition)
	if err != nil || entry.Sequence <= bounds.Last.Sequence {
		return bounds, err
	}
	return bounds, c.Rewind(ctx, fmt.Sprintf("the partition ends at %d", bounds.Last.Sequence))
}

// Rewind handles a log that no longer contains the cursor's position, and returns ErrStale unless a request fails.
// If the log's id is unchanged, it pauses charging, records an incident and resets the position to Beginning: the
// earlier events are read again, and another system may have billed them.
func (c *Cursor) Rewind(ctx context.Context, evidence string) error {
	// A concurrent Save would look like another owner's write, and the evidence may not recur.
	if err := c.acquireSaveLock(ctx); err != nil {
		return err
	}
	defer c.releaseSaveLock()
	t, entry := c.tracker, c.getEntry()
	s, err := t.loadVerifiedState(ctx)
	if err == nil && s.layout.ID == entry.Log && s.Entries[c.partition] == entry {
		err = t.rewindPartition(ctx, s, c.partition, evidence)
	}
	if err != nil && !errors.Is(err, ErrConflict) {
		return err
	}
	c.markStale()
	return ErrStale
}

func (t *Tracker) rewindPartition(ctx context.Context, s sourceState, partition, evidence string) error {
	entry := s.Entries[partition]
	cause := fmt.Sprintf("partition %s of %s had checkpoint %d, but %s", partition, t.Source, entry.Sequence, evidence)
	if err := t.pauseForReread(ctx, cause); err != nil {
		return err
	}
	moves := []Move{s.newMove(partition, Beginning)}
	if err := t.commitMoves(ctx, s.Server, moves, newRecreatedIncident(partition, entry)); err != nil {
		return err
	}
	return t.overwriteRecords(ctx, s, moves)
}

func (t *Tracker) pauseForReread(ctx context.Context, cause string) error {
	reason := "checkpoint moved back: " + cause + "; it is read again from its earliest event, so cancel the held charges that are not owed"
	t.Logger.Error(reason)
	if t.Mirror == nil {
		return nil
	}
	return t.Mirror.PauseForReread(ctx, reason)
}
