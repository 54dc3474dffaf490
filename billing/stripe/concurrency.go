package stripe

import (
	"context"
	"slices"
	"sync"
	"time"
)

// increaseInterval is how often a lowered limit rises by one request.
const increaseInterval = time.Second

// concurrencyLimiter bounds the requests in flight, once Stripe has rejected one for its concurrency limit,
// which it does not publish. The limit falls to nine tenths of the other requests in flight, and then rises linearly.
type concurrencyLimiter struct {
	mu            sync.Mutex
	inFlightCount int
	// lowestLimit is the limit at loweredAt. There is no limit while loweredAt is zero.
	lowestLimit int
	loweredAt   time.Time
	// waiters is a queue. Closing a channel gives its receiver a slot.
	waiters []chan struct{}
}

func (c *concurrencyLimiter) hasFreeSlot() bool {
	return c.loweredAt.IsZero() || c.inFlightCount < c.getLimit()
}

func (c *concurrencyLimiter) getLimit() int {
	return c.lowestLimit + int(time.Since(c.loweredAt)/increaseInterval)
}

func (c *concurrencyLimiter) acquireSlot(ctx context.Context) error {
	c.mu.Lock()
	if len(c.waiters) == 0 && c.hasFreeSlot() {
		c.inFlightCount++
		c.mu.Unlock()
		return nil
	}
	granted := make(chan struct{})
	c.waiters = append(c.waiters, granted)
	c.mu.Unlock()
	select {
	case <-granted:
		return nil
	case <-ctx.Done():
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if index := slices.Index(c.waiters, granted); index >= 0 {
		c.waiters = slices.Delete(c.waiters, index, index+1)
	} else {
		c.passSlotOn()
	}
	return ctx.Err()
}

func (c *concurrencyLimiter) releaseSlot() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.passSlotOn()
}

// passSlotOn frees one slot, and grants the free slots to waiters. It needs mu held.
func (c *concurrencyLimiter) passSlotOn() {
	for c.inFlightCount--; len(c.waiters) > 0 && c.hasFreeSlot(); c.inFlightCount++ {
		close(c.waiters[0])
		c.waiters = c.waiters[1:]
	}
}

// lowerLimit is called by the holder of a slot whose request was rejected.
func (c *concurrencyLimiter) lowerLimit() {
	c.mu.Lock()
	defer c.mu.Unlock()
	limit := max(1, (c.inFlightCount-1)*9/10)
	if !c.loweredAt.IsZero() {
		limit = min(limit, c.getLimit())
	}
	c.lowestLimit, c.loweredAt = limit, time.Now()
}
