package stripe

import (
	"context"
	"slices"
	"time"

	"github.com/ehbilling/ehbilling/billing"
)

// permitTTL prevents a burst from the charges that waited through an outage.
const permitTTL = 5 * time.Second

// Intercept is a billing.Interceptor for requests outside a charge. Up to three of them share a permit, if their endpoints differ.
func (l *RateLimiter) Intercept(ctx context.Context, operation billing.StripeOperation, send func() error) error {
	if err := l.waitForPermit(ctx, priorityHigh, operation); err != nil {
		return err
	}
	if err := l.concurrency.acquireSlot(ctx); err != nil {
		return err
	}
	return l.sendRequest(ctx, send)
}

// sendRequest releases the caller's concurrency slot after the request, and slows down after a 429.
func (l *RateLimiter) sendRequest(ctx context.Context, send func() error) error {
	defer l.concurrency.releaseSlot()
	err := send()
	switch failure := billing.AsStripeError(err, billing.KindRateLimited); {
	case failure == nil:
	case failure.ConcurrencyLimited:
		l.concurrency.lowerLimit()
	default:
		l.pausePermits(ctx)
	}
	return err
}

// NewPermit returns a permit for the requests of one charge. Charges in flight, probes and webhooks go before its first request.
func (l *RateLimiter) NewPermit() *Permit { return &Permit{limiter: l, priority: priorityNewCharge} }

// A Permit allows one request to each of three endpoints, so no endpoint gets more than a third of the rate.
// It renews itself when it does not cover a request. It is not safe for concurrent use.
type Permit struct {
	limiter  *RateLimiter
	priority priority
	issuedAt time.Time
	used     []billing.StripeOperation
	hasSlot  bool // in the concurrency limiter
}

// RaisePriority makes the first request go before those of new charges, for a customer who is waiting.
func (p *Permit) RaisePriority() { p.priority = priorityHigh }

// Intercept is a billing.Interceptor that counts each request against the permit.
func (p *Permit) Intercept(ctx context.Context, operation billing.StripeOperation, send func() error) error {
	if err := p.Acquire(ctx, operation, 0); err != nil {
		return err
	}
	p.used, p.hasSlot = append(p.used, operation), false
	return p.limiter.sendRequest(ctx, send)
}

// Acquire waits until a request for the operation can be sent without delay at any time within validFor.
// The caller must then send that request or call Release.
func (p *Permit) Acquire(ctx context.Context, operation billing.StripeOperation, validFor time.Duration) error {
	if time.Since(p.issuedAt) >= permitTTL-validFor || len(p.used) == requestsPerPermit || slices.Contains(p.used, operation) {
		p.Release()
		if err := p.limiter.waitForPermit(ctx, p.priority, wholePermit); err != nil {
			return err
		}
		p.priority, p.issuedAt, p.used = priorityHigh, time.Now(), p.used[:0]
	}
	if err := ctx.Err(); err != nil || p.hasSlot {
		return err
	}
	err := p.limiter.concurrency.acquireSlot(ctx)
	p.hasSlot = err == nil
	return err
}

// Release undoes an Acquire whose request was not sent. Otherwise it does nothing.
func (p *Permit) Release() {
	if p.hasSlot {
		p.hasSlot = false
		p.limiter.concurrency.releaseSlot()
	}
}
