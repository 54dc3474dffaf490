package feed

import (
	"context"
	"time"

	"github.com/ehbilling/ehbilling/checkpoint"
)

// pollIntervalPerPartition limits the bounds requests of all instances together to ten a second. Event Hubs allows
// fifty for a consumer group.
const pollIntervalPerPartition = 100 * time.Millisecond

// maxBoundsLag is how long a partition's properties may lag behind the events that it has delivered. Azure's are
// known to lag, but the limit is not documented.
const maxBoundsLag = 5 * time.Minute

// watchBounds keeps the partition's bounds current, for the lag and the read-ahead, and interrupts a link that
// delivers nothing although events are unread.
func (r *reader) watchBounds(ctx context.Context) {
	var (
		stalledID    = -1 // the receiveID that had delivered nothing at the last poll
		stalledAt    time.Time
		stallTimeout = r.getPollInterval()
		position     = r.getPosition()
		behindSince  time.Time // since when isBehind has been true at this position
		isBehind     bool      // the last bounds ended before the position
	)
	for {
		var bounds checkpoint.Bounds
		if r.retryTask(ctx, "bounds "+r.partition, func() (err error) {
			if isBehind && r.getPosition() == position && time.Since(behindSince) > maxBoundsLag {
				bounds, err = r.cursor.CheckEnd(ctx)
			} else {
				bounds, err = r.Tracker.Log.Bounds(ctx, r.partition)
			}
			return err
		}) != nil {
			return
		}
		r.stream.SetEnd(bounds.Last.Sequence)

		r.mu.Lock()
		r.bounds = bounds
		wasBehind := isBehind && r.last == position
		if isBehind = bounds.Last.Sequence < r.last.Sequence; !wasBehind {
			behindSince = time.Now()
		}
		if r.last != position {
			position, stallTimeout = r.last, r.getPollInterval()
		}
		switch {
		case r.interrupt == nil || bounds.Last.Sequence <= r.last.Sequence:
			stalledID = -1
		case r.isBacklogExpired():
			r.interrupt(errReattach)
		case stalledID != r.receiveID:
			stalledID, stalledAt = r.receiveID, time.Now()
		case time.Since(stalledAt) >= stallTimeout:
			r.logger.Warn("the link delivers nothing although the partition has unread events: reattaching")
			r.interrupt(errReattach)
			stallTimeout = min(2*stallTimeout, 5*time.Minute) // the attach itself may be slow
		}
		r.mu.Unlock()

		if !waitForNextPoll(ctx, max(r.getPollInterval(), time.Duration(len(r.Tracker.Partitions()))*pollIntervalPerPartition), r.refreshBounds) {
			return
		}
	}
}
