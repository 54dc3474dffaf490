package billing

import "context"

type backgroundKey struct{}

// WithBackgroundPriority marks the Stripe requests made with the returned context as background work, such as polls.
// While new charges wait, the rate limiter gives such requests at most a twentieth of its permits.
func WithBackgroundPriority(ctx context.Context) context.Context {
	return context.WithValue(ctx, backgroundKey{}, true)
}

// HasBackgroundPriority reports whether ctx comes from WithBackgroundPriority.
func HasBackgroundPriority(ctx context.Context) bool { return ctx.Value(backgroundKey{}) != nil }
