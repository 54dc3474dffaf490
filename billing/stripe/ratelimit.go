package stripe

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/internal/wait"
)

const (
	// requestsPerPermit is the cost of one charge: create, list and confirm.
	requestsPerPermit = 3
	// maxWindow bounds the window that an instance reserves at once, and so the wait of the other instances.
	// On a slow database it grows to two round trips.
	maxWindow = 100 * time.Millisecond
	// maxRoundTrip keeps one stalled statement from causing a long window.
	maxRoundTrip = 500 * time.Millisecond
	// rateLimitPause is how long a 429 stops new permits, on every instance.
	rateLimitPause = 500 * time.Millisecond
	// permitsPerBackgroundPermit gives background work a twentieth of the permits while new charges wait.
	permitsPerBackgroundPermit = 20
)

// priority orders the waiters, highest first.
type priority int

const (
	priorityHigh priority = iota
	priorityNewCharge
	priorityBackground
	priorityCount
)

// wholePermit is the operation of a waiter that does not share its permit.
const wholePermit billing.StripeOperation = ""

// RateLimiter issues evenly spaced permits from windows that it reserves in the ledger, so one rate holds for all instances.
// It runs a goroutine only while a caller waits.
type RateLimiter struct {
	store       billing.RateStore
	interval    time.Duration // between two permits of any instance; zero is no limit
	concurrency concurrencyLimiter

	mu     sync.Mutex
	queues [priorityCount][]*waiter
	// reservedCount is the number of permits whose timer has not fired.
	reservedCount int
	// stopReserving ends the reserveWindows goroutine. It is nil while none runs.
	stopReserving context.CancelFunc
	// windowEnd is the end of this instance's latest window, and roundTrip the duration of its reservation.
	windowEnd time.Time
	roundTrip time.Duration
	// contendedAt is when another instance last had a window before one of ours.
	contendedAt time.Time
	pausedUntil time.Time
	// backgroundDebt is the number of permits that new charges get before background work gets the next.
	backgroundDebt int
}

type waiter struct {
	operation billing.StripeOperation
	result    chan error
}

// NewRateLimiter returns a limiter for the given requests per second; zero is no limit.
func NewRateLimiter(store billing.RateStore, rate float64) *RateLimiter {
	l := &RateLimiter{store: store}
	if rate > 0 {
		l.interval = time.Duration(requestsPerPermit / rate * float64(time.Second))
	}
	return l
}

func (l *RateLimiter) waitForPermit(ctx context.Context, p priority, operation billing.StripeOperation) error {
	l.mu.Lock()
	if l.interval == 0 {
		remainingPause := time.Until(l.pausedUntil)
		l.mu.Unlock()
		wait.Sleep(ctx, remainingPause)
		return ctx.Err()
	}
	if billing.HasBackgroundPriority(ctx) {
		p = priorityBackground
	}
	w := &waiter{operation, make(chan error, 1)}
	l.queues[p] = append(l.queues[p], w)
	l.startReserving()
	l.mu.Unlock()
	select {
	case err := <-w.result:
		return err
	case <-ctx.Done():
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if index := slices.Index(l.queues[p], w); index >= 0 {
		l.queues[p] = slices.Delete(l.queues[p], index, index+1)
	}
	if l.countWaiters() == 0 && l.stopReserving != nil {
		l.stopReserving()
	}
	return ctx.Err()
}

func (l *RateLimiter) countWaiters() int {
	return len(l.queues[priorityHigh]) + len(l.queues[priorityNewCharge]) + len(l.queues[priorityBackground])
}

// startReserving starts reserveWindows if some waiter has no reserved permit. It needs mu held.
func (l *RateLimiter) startReserving() {
	if l.stopReserving == nil && l.countWaiters() > l.reservedCount {
		var ctx context.Context
		ctx, l.stopReserving = context.WithCancel(context.Background())
		go l.reserveWindows(ctx)
	}
}

// reserveWindows reserves windows until every waiter has a permit coming. An error of the ledger fails all waiters.
func (l *RateLimiter) reserveWindows(ctx context.Context) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for ctx.Err() == nil && l.countWaiters() > l.reservedCount {
		// The delay is checked again after each interval, because a caller with a higher priority may have arrived.
		if delay := time.Until(l.getNextReservationTime()); delay > 0 {
			l.mu.Unlock()
			wait.Sleep(ctx, min(delay, l.interval))
			l.mu.Lock()
		} else if err := l.reserveWindow(ctx); err != nil && ctx.Err() == nil {
			for _, w := range slices.Concat(l.queues[:]...) {
				w.result <- err
			}
			clear(l.queues[:])
		}
	}
	l.stopReserving()
	l.stopReserving = nil
	l.startReserving() // for a caller that arrived after ctx ended
}

// getNextReservationTime lets a reservation reach the ledger just before the previous window ends, so that no permit is lost.
func (l *RateLimiter) getNextReservationTime() time.Time {
	next := billing.MaxTime(l.windowEnd.Add(-l.roundTrip*3/2-l.interval/2), l.pausedUntil)
	if l.hasOnlyBackgroundWaiters() { // the other instance may have new charges waiting
		next = billing.MaxTime(next, l.contendedAt.Add(permitsPerBackgroundPermit*l.interval))
	}
	return next
}

func (l *RateLimiter) hasOnlyBackgroundWaiters() bool {
	return l.countWaiters() == len(l.queues[priorityBackground])
}

// reserveWindow reserves one window and sets a timer for each of its permits. It needs mu held, and releases it during the statement.
func (l *RateLimiter) reserveWindow(ctx context.Context) error {
	count := max(1, min(l.countWaiters()-l.reservedCount, int(max(maxWindow, 2*l.roundTrip)/l.interval)))
	if l.hasOnlyBackgroundWaiters() && time.Since(l.contendedAt) < 2*permitsPerBackgroundPermit*l.interval {
		count = 1
	}
	length, requestedAt := time.Duration(count)*l.interval, time.Now()
	l.mu.Unlock()
	delay, err := l.store.ReserveRateWindow(ctx, length)
	l.mu.Lock()
	if err != nil {
		return err
	}
	now := time.Now()
	l.roundTrip = min(now.Sub(requestedAt), maxRoundTrip)
	// Without another instance, a window that does not start at once starts where our previous one ends.
	if delay > l.interval/100 && requestedAt.Add(delay).After(l.windowEnd.Add(l.interval/2)) {
		l.contendedAt = now
	}
	l.windowEnd, l.reservedCount = now.Add(delay+length), l.reservedCount+count
	for i := range count {
		time.AfterFunc(delay+time.Duration(i)*l.interval, l.issuePermit)
	}
	return nil
}

// issuePermit gives one permit to the first waiter in order of priority. It is discarded if nobody waits, or during a pause.
func (l *RateLimiter) issuePermit() {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.startReserving()
	l.reservedCount--
	if time.Now().Before(l.pausedUntil) {
		return
	}
	order := [...]priority{priorityHigh, priorityNewCharge, priorityBackground}
	if l.backgroundDebt = max(0, l.backgroundDebt-1); l.backgroundDebt == 0 {
		order[1], order[2] = order[2], order[1]
	}
	var granted []billing.StripeOperation
	for _, p := range order {
		l.queues[p] = slices.DeleteFunc(l.queues[p], func(w *waiter) bool {
			if len(granted) > 0 && !canSharePermit(granted, w.operation) {
				return false
			}
			if len(granted) == 0 && p == priorityBackground {
				l.backgroundDebt = permitsPerBackgroundPermit
			}
			granted = append(granted, w.operation)
			w.result <- nil
			return true
		})
	}
}

func canSharePermit(granted []billing.StripeOperation, operation billing.StripeOperation) bool {
	return granted[0] != wholePermit && operation != wholePermit && len(granted) < requestsPerPermit && !slices.Contains(granted, operation)
}

// pausePermits handles a 429. Further 429s during the pause do not extend it.
func (l *RateLimiter) pausePermits(ctx context.Context) {
	l.mu.Lock()
	starts := time.Now().After(l.pausedUntil)
	if starts {
		l.pausedUntil = time.Now().Add(rateLimitPause)
	}
	l.mu.Unlock()
	if starts && l.interval > 0 {
		_ = l.store.DelayRateWindow(ctx, rateLimitPause) // while the ledger is unavailable, no instance gets a window anyway
	}
}
