package checkpoint

import (
	"context"
	"time"
)

// Position identifies the last event handled. Reading resumes after it.
type Position struct {
	Sequence int64
	Offset   string // opaque; empty when only the sequence number is known
}

// Beginning is the position before the first event that a partition ever had.
var Beginning = Position{Sequence: -1}

// UnknownLogID is the Layout.ID of a log whose broker has no ids.
const UnknownLogID = "00000000000000000000000000000000"

// Layout describes a log.
type Layout struct {
	ID         string    // changes when the log is deleted and recreated
	Created    time.Time // zero if unknown
	Partitions []string
}

// Bounds are the first and last positions of a partition.
type Bounds struct {
	First int64    // the oldest retained sequence number; Last.Sequence+1 if none is
	Last  Position // the newest event ever enqueued; Beginning if none
}

// CountEventsAfter counts the retained events after a sequence number.
func (b Bounds) CountEventsAfter(sequence int64) int64 {
	return max(0, b.Last.Sequence-max(sequence, b.First-1))
}

// Log is the hub or topic that positions point into.
type Log interface {
	Layout(ctx context.Context) (Layout, error)
	Bounds(ctx context.Context, partition string) (Bounds, error)
	// Before returns the position from which reading starts with the first
	// event at or after t, or the last position if there is no such event.
	Before(ctx context.Context, partition string, t time.Time) (Position, error)
}

// OffsetLocator is a Log that can find the sequence number of a checkpoint that has only an offset.
type OffsetLocator interface {
	Locate(ctx context.Context, partition, offset string) (Position, error)
}
