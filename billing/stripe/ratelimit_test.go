package stripe_test

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/stripe"
)

// fakeRateStore is the ledger's rate limit row, on the synctest clock.
type fakeRateStore struct {
	mu         sync.Mutex
	nextFreeAt time.Time
	roundTrip  time.Duration
}

func (s *fakeRateStore) ReserveRateWindow(_ context.Context, length time.Duration) (time.Duration, error) {
	time.Sleep(2*time.Millisecond + s.roundTrip/2)
	defer time.Sleep(s.roundTrip / 2)
	s.mu.Lock()
	defer s.mu.Unlock()
	start := billing.MaxTime(s.nextFreeAt, time.Now())
	s.nextFreeAt = start.Add(length)
	return time.Until(start), nil
}

func (s *fakeRateStore) DelayRateWindow(_ context.Context, delay time.Duration) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.nextFreeAt = billing.MaxTime(s.nextFreeAt, time.Now().Add(delay))
	return nil
}

func sendNothing() error { return nil }

func TestRateIsReachedAndNotExceededForAnyDistributionOfCallers(t *testing.T) {
	for _, callerCounts := range [][]int{{256}, {256, 256, 256}, {200, 1, 1, 0}, {1, 1}} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			var (
				store   fakeRateStore
				mu      sync.Mutex
				sentAt  []time.Time
				callers sync.WaitGroup
			)
			for _, callerCount := range callerCounts {
				limiter := stripe.NewRateLimiter(&store, 72)
				for range callerCount {
					callers.Go(func() {
						for limiter.NewPermit().Intercept(ctx, billing.OpCreateIntent, sendNothing) == nil {
							mu.Lock()
							sentAt = append(sentAt, time.Now())
							mu.Unlock()
						}
					})
				}
			}
			callers.Wait()
			require.InDelta(t, 24*60, len(sentAt), 2)
			slices.SortFunc(sentAt, time.Time.Compare)
			for i := range len(sentAt) - 25 {
				require.Greater(t, sentAt[i+25].Sub(sentAt[i]), time.Second)
			}
		})
	}
}

func TestRateLimitErrorPausesEveryInstance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var store fakeRateStore
		require.Error(t, stripe.NewRateLimiter(&store, 72).Intercept(t.Context(), billing.OpCreateIntent, func() error {
			return &billing.StripeError{Kind: billing.KindRateLimited}
		}))
		limitedAt := time.Now()
		require.NoError(t, stripe.NewRateLimiter(&store, 72).Intercept(t.Context(), billing.OpCreateIntent, sendNothing))
		require.GreaterOrEqual(t, time.Since(limitedAt), 500*time.Millisecond)
	})
}

func TestPermitCoversOneRequestToEachOfThreeEndpoints(t *testing.T) {
	const create, list, confirm = billing.OpCreateIntent, billing.OpListIntents, billing.OpConfirmIntent
	for _, test := range []struct {
		operations      []billing.StripeOperation
		expectedPermits int
	}{
		{[]billing.StripeOperation{create, list, confirm}, 1},
		{[]billing.StripeOperation{create, list, list}, 2},
		{[]billing.StripeOperation{create, list, confirm, billing.OpCancelIntent}, 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			permit, startedAt := stripe.NewRateLimiter(&fakeRateStore{}, 3).NewPermit(), time.Now()
			for _, operation := range test.operations {
				require.NoError(t, permit.Intercept(t.Context(), operation, sendNothing))
			}
			require.EqualValues(t, test.expectedPermits-1, time.Since(startedAt)/time.Second)
		})
	}
}

// countRequests keeps callerCount callers of request busy until ctx ends, and counts the requests that were sent.
func countRequests(ctx context.Context, callers *sync.WaitGroup, callerCount int, request func(context.Context) error) *atomic.Int64 {
	var count atomic.Int64
	for range callerCount {
		callers.Go(func() {
			for request(ctx) == nil {
				count.Add(1)
			}
		})
	}
	return &count
}

func newChargeRequest(limiter *stripe.RateLimiter) func(context.Context) error {
	return func(ctx context.Context) error {
		return limiter.NewPermit().Intercept(ctx, billing.OpCreateIntent, sendNothing)
	}
}

func newBackgroundRequest(limiter *stripe.RateLimiter, operation billing.StripeOperation) func(context.Context) error {
	return func(ctx context.Context) error {
		return limiter.Intercept(billing.WithBackgroundPriority(ctx), operation, sendNothing)
	}
}

func TestPollsGetATwentiethWhileNewChargesWaitOnAnyInstance(t *testing.T) {
	for _, sameInstance := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			var store fakeRateStore
			var callers sync.WaitGroup
			charging := stripe.NewRateLimiter(&store, 60)
			polling := charging
			if !sameInstance {
				polling = stripe.NewRateLimiter(&store, 60)
			}
			charges := countRequests(ctx, &callers, 200, newChargeRequest(charging))
			polls := countRequests(ctx, &callers, 16, newBackgroundRequest(polling, billing.OpGetIntent))
			callers.Wait()
			require.InDelta(t, 19*60, charges.Load(), 10)
			require.InDelta(t, 60, polls.Load(), 10)
		})
	}
}

func TestEachEndpointGetsAThirdOfTheRateAtAnyDatabaseLatency(t *testing.T) {
	for _, roundTrip := range []time.Duration{0, 50 * time.Millisecond, 200 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			var callers sync.WaitGroup
			limiter := stripe.NewRateLimiter(&fakeRateStore{roundTrip: roundTrip}, 60)
			intentLists := countRequests(ctx, &callers, 32, newBackgroundRequest(limiter, billing.OpListIntents))
			chargeLists := countRequests(ctx, &callers, 32, newBackgroundRequest(limiter, billing.OpListCharges))
			callers.Wait()
			require.InDelta(t, 20*60, intentLists.Load(), 12, roundTrip)
			require.InDelta(t, 20*60, chargeLists.Load(), 12, roundTrip)
		})
	}
}
