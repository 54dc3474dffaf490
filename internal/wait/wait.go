// Package wait provides the sleeps of background loops. Each returns as soon as its context ends.
package wait

import (
	"context"
	"time"
)

// Sleep waits for d, and reports whether ctx is still active.
func Sleep(ctx context.Context, d time.Duration) bool { return SleepUntilSignal(ctx, d, nil) }

// SleepUntilSignal is like Sleep, but also returns on a signal from wake.
func SleepUntilSignal(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-wake:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// Signal sends on c without blocking. Give c a buffer of one, so that a signal sent while the receiver is busy is
// kept, and several signals coalesce.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
