package feed

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/internal/retry"
	"github.com/ehbilling/ehbilling/internal/wait"
	"github.com/ehbilling/ehbilling/processor"
)

const (
	// linkHealthyAfter is how long a link must run without an error to count as healthy. An idle partition gives
	// no other evidence.
	linkHealthyAfter = 2 * time.Second
	// maxEventsPastEnd is how far past the known end a link reads before the bounds are read again, which may
	// increase its read-ahead.
	maxEventsPastEnd = 100
)

// errReattach ends a link that returned no error but may have stalled or dropped events.
var errReattach = errors.New("attach the link again")

// errSequenceReused means that an event after the last offset fed has a sequence number that was already fed, as
// after the forced promotion of a geo-replicated hub.
var errSequenceReused = errors.New("the hub reuses sequence numbers")

// reader feeds the stream of one partition session.
type reader struct {
	*Feed
	partition     string
	cursor        *checkpoint.Cursor
	stream        *processor.Stream
	logger        *zap.Logger
	refreshBounds chan struct{} // makes watchBounds read the bounds now

	mu        sync.Mutex          // readEvents and watchBounds share the fields below
	last      checkpoint.Position // the last event fed
	bounds    checkpoint.Bounds
	receiveID int                     // changes whenever a call to Link.Receive starts or ends
	interrupt context.CancelCauseFunc // ends the link; nil unless it is in Receive
}

// readEvents feeds the stream until ctx ends. Each new link starts from the last offset fed, never from the SDK's
// own position.
func (r *reader) readEvents(ctx context.Context) {
	defer r.reportLinkResult(nil)
	backOff, failures := retry.NewBackOff(), 0
	for ctx.Err() == nil {
		from, startedAt := r.getPosition(), time.Now()
		err := r.readLink(ctx)
		if r.getPosition() != from || time.Since(startedAt) > time.Minute {
			backOff.Reset()
			failures = 0
		}
		if errors.Is(err, errReattach) || ctx.Err() != nil {
			continue
		}
		// A rejection counts only for a link that fed nothing, because only that was attached at the position.
		if r.getPosition() == from && (errors.Is(err, checkpoint.ErrPositionRejected) && failures > 0 || errors.Is(err, errSequenceReused)) {
			r.logger.Warn("the partition no longer contains its position", zap.Error(err))
			evidence := "the hub rejected the offset, or reuses sequence numbers"
			_ = r.retryTask(ctx, "rewind "+r.partition, func() error { return r.cursor.Rewind(ctx, evidence) }) // the session ends either way
			return
		}
		// One dropped link is routine. It may also be the first sign of a recreated hub.
		if failures++; failures > 1 {
			r.reportLinkResult(err)
		}
		if failures <= 2 {
			wait.Signal(r.refreshLayout)
			wait.Signal(r.refreshBounds)
		}
		wait.Sleep(ctx, backOff.NextBackOff())
	}
}

func (r *reader) reportLinkResult(err error) {
	r.reportResult("link "+r.partition, err)
}

// readLink attaches one link and feeds its events to the stream, until an error. It never returns nil.
func (r *reader) readLink(ctx context.Context) error {
	if err := r.skipExpired(ctx); err != nil {
		return err
	}
	link, err := r.Attach(r.partition, r.getPosition())
	if err != nil {
		return err
	}
	defer link.Close()
	reportHealthy := func() { r.reportLinkResult(nil) }
	defer time.AfterFunc(linkHealthyAfter, reportHealthy).Stop()

	linkCtx, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	for isNewLink := true; ; {
		backlog := r.setInterrupt(interrupt)
		events, err := link.Receive(linkCtx, backlog)
		r.setInterrupt(nil)
		if linkCtx.Err() != nil {
			return context.Cause(linkCtx)
		}
		if err != nil {
			return err
		}
		last := r.getPosition()
		next := last.Sequence + 1
		if events[0].Sequence < next && last.Offset != "" && events[0].Offset != last.Offset {
			return errSequenceReused
		}
		for len(events) > 0 && events[0].Sequence < next {
			events = events[1:] // a link that starts without an offset may deliver earlier events
		}
		if len(events) == 0 {
			continue
		}
		if isNewLink {
			reportHealthy()
		}
		if err := r.feedContiguous(ctx, events, isNewLink); err != nil {
			return err
		}
		isNewLink = false
	}
}

// feedContiguous feeds events up to the first gap in their sequence numbers. The SDK can drop events itself, so
// only a gap at the start of a new link is recorded as real.
func (r *reader) feedContiguous(ctx context.Context, events []processor.Event, isNewLink bool) error {
	next := r.getPosition().Sequence + 1
	if first := events[0].Sequence; isNewLink && first > next {
		if err := r.recordGap(ctx, next, first-1); err != nil {
			return err
		}
		next = first
	}
	contiguous := 0
	for contiguous < len(events) && events[contiguous].Sequence == next+int64(contiguous) {
		contiguous++
	}
	if contiguous > 0 {
		if err := r.stream.Feed(events[:contiguous]...); err != nil {
			return err
		}
		r.advancePosition(checkpoint.Position{Sequence: events[contiguous-1].Sequence, Offset: events[contiguous-1].Offset})
	}
	if contiguous < len(events) {
		return errReattach
	}
	return nil
}

// skipExpired moves past the unread events if all of them have expired. Otherwise their loss would be detected
// only when a producer sends the next event.
func (r *reader) skipExpired(ctx context.Context) error {
	r.mu.Lock()
	last, end, expired := r.last, r.bounds.Last, r.isBacklogExpired()
	r.mu.Unlock()
	if !expired {
		return nil
	}
	if err := r.recordGap(ctx, last.Sequence+1, end.Sequence); err != nil {
		return err
	}
	r.stream.Skip(processor.Position{Sequence: end.Sequence, Offset: end.Offset})
	r.advancePosition(end)
	return nil
}

// isBacklogExpired reports whether there are unread events and all have expired. The caller holds mu.
func (r *reader) isBacklogExpired() bool {
	return r.bounds.Last.Sequence > r.last.Sequence && r.bounds.CountEventsAfter(r.last.Sequence) == 0
}

func (r *reader) recordGap(ctx context.Context, from, to int64) error {
	return r.retryTask(ctx, "incident "+r.partition, func() error { return r.cursor.RecordGap(ctx, from, to) })
}

func (r *reader) getPosition() checkpoint.Position {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.last
}

func (r *reader) advancePosition(to checkpoint.Position) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.last = to
	if to.Sequence > r.bounds.Last.Sequence+maxEventsPastEnd {
		wait.Signal(r.refreshBounds)
	}
}

// setInterrupt tells watchBounds how to interrupt the next Receive; nil means that Receive has returned.
// It returns the number of events known to be unread.
func (r *reader) setInterrupt(interrupt context.CancelCauseFunc) (backlog int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.receiveID++
	r.interrupt = interrupt
	return r.bounds.CountEventsAfter(r.last.Sequence)
}
