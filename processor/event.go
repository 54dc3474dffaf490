package processor

import (
	"context"
	"strconv"
	"time"
)

// Event is one message of a source.
type Event struct {
	Body       []byte
	Properties Properties
	Source     string // the hub, topic or queue
	Partition  string
	Sequence   int64  // increases within a partition
	Offset     string // the source's own position token, if it cannot resume from Sequence
	EnqueuedAt time.Time
	// HasUnknownAge means that the event may have been enqueued long before EnqueuedAt, which is when it was received.
	HasUnknownAge bool
}

// Origin identifies the event as SOURCE/PARTITION#SEQUENCE@TIME. It includes the enqueued time because a recreated
// hub or topic reuses sequence numbers. With HasUnknownAge, "<" precedes the time.
func (e Event) Origin() string {
	separator := "@"
	if e.HasUnknownAge {
		separator = "@<"
	}
	return e.Source + "/" + e.Partition + "#" + strconv.FormatInt(e.Sequence, 10) + separator + e.EnqueuedAt.UTC().Format(time.RFC3339Nano)
}

// Size estimates the bytes of memory that the event's body and properties use.
func (e Event) Size() int {
	if e.Properties == nil {
		return len(e.Body)
	}
	return len(e.Body) + e.Properties.estimateSize()
}

// Position returns the position just after the event.
func (e Event) Position() Position {
	return Position{Sequence: e.Sequence, Offset: e.Offset, EnqueuedAt: e.EnqueuedAt}
}

// Position is a point in a partition, identified by the last event before it. Sequence is -1 before a partition's
// first event.
type Position struct {
	Sequence   int64
	Offset     string
	EnqueuedAt time.Time
}

// Guard is called just before an irreversible step. It blocks while ownership of the partition is uncertain, and
// fails if ctx or the call's own context ends. The context that it returns outlives a drain or a lost partition,
// ends only at the hard stop, and has none of ctx's values.
type Guard = func(ctx context.Context) (context.Context, error)

// Call is one unit of work for an event.
type Call struct {
	// Lane orders calls. Calls with an empty Lane are unordered.
	Lane string
	// FilterKey is passed to Config.Filter for this call. A call with a nil FilterKey bypasses the filter.
	FilterKey any
	// RetainedBytes is memory besides the event's Size, such as its decompressed form, that stays in use until the
	// event is done. It counts towards Config.WindowBytes.
	RetainedBytes int
	// Run returns nil once its outcome is durable. After an error it is retried with backoff. Its context ends
	// immediately on a drain or when the partition is lost.
	Run func(ctx context.Context, guard Guard) error
}

// Handler turns an event into calls, without blocking. Streams call it concurrently.
type Handler func(Event) []Call
