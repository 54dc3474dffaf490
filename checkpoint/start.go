package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

// Start is the position to begin at, in a first start or a reset. The zero value means unset, which is valid only
// for a log without events.
type Start struct {
	text string
	time time.Time
}

// The Start values that are not a time.
var (
	Earliest = Start{text: "earliest"}
	Latest   = Start{text: "latest"}
	Stored   = Start{text: "checkpoint"} // the store's checkpoints, including another system's
)

// At returns the Start for the first event enqueued at or after t.
func At(t time.Time) Start {
	return Start{text: t.UTC().Format(time.RFC3339Nano), time: t}
}

// ParseStart parses "earliest", "latest", "checkpoint", an RFC 3339 time, a date (midnight UTC) or "".
func ParseStart(text string) (Start, error) {
	text = strings.TrimSpace(text)
	for _, start := range []Start{{}, Earliest, Latest, Stored} {
		if strings.EqualFold(text, start.text) {
			return start, nil
		}
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02 15:04:05Z07:00", time.DateOnly} {
		if t, err := time.Parse(layout, strings.ToUpper(text)); err == nil {
			return At(t), nil
		}
	}
	return Start{}, fmt.Errorf("%q is not earliest, latest, checkpoint, a date, or a time with its zone such as 2026-10-01T00:00:00Z", text)
}

// UnmarshalText implements encoding.TextUnmarshaler with ParseStart.
func (s *Start) UnmarshalText(text []byte) (err error) {
	*s, err = ParseStart(string(text))
	return err
}

func (s Start) String() string { return s.text }

// ErrOperatorRequired marks an error that a retry cannot fix. Its message says what the operator must do.
var ErrOperatorRequired = errors.New("operator action required")

func newOperatorError(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrOperatorRequired, fmt.Sprintf(format, args...))
}

// resolveStart converts start to a position in one partition.
func (t *Tracker) resolveStart(ctx context.Context, start Start, layout Layout, partition string, bounds Bounds, stored Record) (Position, error) {
	switch {
	case start == Latest:
		return bounds.Last, nil
	case !start.time.IsZero():
		if start.time.After(time.Now()) {
			return Position{}, newOperatorError("the start time %s is in the future", start)
		}
		return t.Log.Before(ctx, partition, start.time)
	case start == Stored && stored.exists():
		return t.adoptRecord(ctx, layout, partition, bounds, stored)
	}
	return Position{Sequence: bounds.First - 1}, nil
}

// adoptRecord returns the position of a stored checkpoint, unless it was written for an earlier log.
func (t *Tracker) adoptRecord(ctx context.Context, layout Layout, partition string, bounds Bounds, stored Record) (Position, error) {
	// Modified has a resolution of one second.
	predates := !stored.Modified.IsZero() && stored.Modified.Add(time.Second).Before(layout.Created)
	// A reported end can be stale. A log with offsets rejects an invalid one when the partition is read.
	locator, hasOffsets := t.Log.(OffsetLocator)
	isPastEnd := stored.Sequence > bounds.Last.Sequence && (!hasOffsets || stored.Offset == "")
	if predates || stored.Log != "" && stored.Log != layout.ID || isPastEnd {
		return Position{}, newOperatorError("the checkpoint of partition %s is from before %s was recreated; start at earliest instead", partition, t.Source)
	}
	if stored.Sequence >= 0 || stored.Offset == "" {
		return stored.Position, nil
	}
	if !hasOffsets {
		return Position{}, newOperatorError("the checkpoint of partition %s has no sequence number", partition)
	}
	return locator.Locate(ctx, partition, stored.Offset)
}

func (r Record) exists() bool { return r != Record{} }
