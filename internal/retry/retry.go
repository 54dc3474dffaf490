// Package retry holds the one retry policy: exponential backoff with jitter,
// from 100 ms to MaxDelay.
package retry

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v7"
)

// MaxDelay is the longest delay between two attempts, before jitter. It bounds
// how long the end of an outage goes unnoticed.
const MaxDelay = 3 * time.Second

// Policy says when to stop retrying. The zero Policy retries every error until the context ends.
type Policy struct {
	// Timeout, unless zero, is the time after which no further attempt starts.
	Timeout time.Duration
	// IsPermanent reports the errors that another attempt cannot fix.
	IsPermanent func(error) bool
	// OnRetry is called before each delay.
	OnRetry func(err error, delay time.Duration)
}

// Do calls operation until it returns nil. Otherwise it returns the operation's last error, or ctx's cause if ctx ended.
func (p Policy) Do(ctx context.Context, operation func() error) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := operation()
		if err != nil && p.IsPermanent != nil && p.IsPermanent(err) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(NewBackOff()), backoff.WithMaxElapsedTime(p.Timeout), backoff.WithNotify(p.OnRetry))
	return backoff.LastError(err)
}

// NewBackOff returns the policy's delays, for a caller that schedules its own attempts.
func NewBackOff() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{
		InitialInterval: 100 * time.Millisecond, RandomizationFactor: 0.3, Multiplier: 2, MaxInterval: MaxDelay,
	}
}
