package checkpoint

import (
	"context"
	"errors"
)

// recordAction raises the revision of one open partition after a new operator action. A rollback that
// loses the action then also loses that revision, and is detected even if no position has moved.
func (t *Tracker) recordAction(ctx context.Context, lastAction string, cursors map[*Cursor]Entry) error {
	t.mu.Lock()
	isRecorded := lastAction == t.recordedAction
	t.mu.Unlock()
	if isRecorded {
		return nil
	}
	for cursor, entry := range cursors {
		if entry.Sequence == Beginning.Sequence {
			continue // the partition has no record in the store
		}
		switch err := cursor.save(ctx, entry.Position, true); {
		case errors.Is(err, ErrStale):
		case err != nil:
			return err
		default:
			t.mu.Lock()
			defer t.mu.Unlock()
			t.recordedAction = lastAction
			return nil
		}
	}
	return nil
}
