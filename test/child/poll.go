package child

import (
	"context"
	"fmt"
	"time"
)

// Timeout limits every wait whose context has no deadline. It is long because only a failing test reaches it.
const Timeout = 2 * time.Minute

// Poll calls check until it returns nil. Use it to wait for another process, which cannot signal on a channel. On
// timeout, the error wraps the last error from check.
func Poll(ctx context.Context, check func(context.Context) error) error {
	if _, hasDeadline := ctx.Deadline(); !hasDeadline {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, Timeout)
		defer cancel()
	}
	for interval := 5 * time.Millisecond; ; interval = min(2*interval, 400*time.Millisecond) {
		err := check(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
		case <-time.After(interval):
		}
		if ctx.Err() != nil {
			return fmt.Errorf("%w: %w", err, context.Cause(ctx))
		}
	}
}
