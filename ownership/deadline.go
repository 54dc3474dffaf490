package ownership

import (
	"context"
	"sync"
	"time"
)

// Deadline is the time until which an owner may start a guarded step. Each renewal of its claims
// extends it. The zero Deadline has passed. It is safe for concurrent use.
type Deadline struct {
	mu       sync.Mutex
	until    time.Time
	extended chan struct{} // closed by the next Extend; nil until Wait needs it
}

// Extend moves the deadline to until, and wakes the callers of Wait.
func (d *Deadline) Extend(until time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.until = until
	if d.extended != nil {
		close(d.extended)
		d.extended = nil
	}
}

// Wait returns nil as soon as the deadline is in the future. It returns ErrLost once held has ended,
// and ctx's error if ctx ends while it waits.
func (d *Deadline) Wait(ctx, held context.Context) error {
	for held.Err() == nil {
		d.mu.Lock()
		if d.extended == nil {
			d.extended = make(chan struct{})
		}
		until, extended := d.until, d.extended
		d.mu.Unlock()
		// The monotonic clock stops while a machine is suspended, so the wall clock (Round(0)) is checked too.
		if now := time.Now(); now.Before(until) && now.Before(until.Round(0)) {
			return nil
		}
		select {
		case <-extended:
		case <-held.Done():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return ErrLost
}
