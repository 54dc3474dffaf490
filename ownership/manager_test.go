package ownership_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/ownership"
	"github.com/ehbilling/ehbilling/test/memhub"
)

// The defaults, on virtual time.
const (
	interval = 5 * time.Second
	expiry   = 2 * time.Minute
	margin   = time.Minute
	latency  = 20 * time.Millisecond
)

var errUnavailable = errors.New("down")

type fixture struct {
	*testing.T
	blobs      memhub.Blobs
	partitions []string

	mu         sync.Mutex
	leases     map[*ownership.Lease]*instance
	claims     int
	releasedAt map[string]time.Time
	gap        time.Duration // the longest that a partition went unread between owners
}

type instance struct {
	stop          func()
	unready       atomic.Bool
	drainDuration atomic.Int64 // how long each partition's work takes to finish
	requests      atomic.Int64
	network       atomic.Pointer[memhub.Network]
	reportedErr   atomic.Pointer[error]
	metrics       *prometheus.Registry
}

func runWithFixture(t *testing.T, partitions int, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		test(&fixture{T: t, blobs: memhub.NewBlobs(), partitions: generateNames("", partitions), leases: map[*ownership.Lease]*instance{}, releasedAt: map[string]time.Time{}})
	})
}

func (p *instance) setNetwork(network memhub.Network) { p.network.Store(&network) }

func healthyNetwork(_ context.Context, _ string, call func() error) error { return call() }
func failingNetwork(context.Context, string, func() error) error          { return errUnavailable }

func (p *instance) kill() {
	p.setNetwork(failingNetwork)
	p.stop()
}

func (f *fixture) startInstance(id string) *instance {
	p := &instance{metrics: prometheus.NewRegistry()}
	p.setNetwork(healthyNetwork)
	store := f.blobs.Via(func(ctx context.Context, operation string, call func() error) error {
		p.requests.Add(1)
		time.Sleep(latency)
		return (*p.network.Load())(ctx, operation, call)
	}).Claims()
	manager, err := ownership.New(ownership.Config{
		ID: id, Store: store, Partitions: func() []string { return f.partitions }, Registerer: p.metrics,
		Ready: func() bool { return !p.unready.Load() }, Report: func(err error) { p.reportedErr.Store(&err) },
	})
	require.NoError(f, err)
	ctx, cancel := context.WithCancel(f.Context())
	var running sync.WaitGroup
	running.Go(func() {
		manager.Run(ctx, func(ctx context.Context, lease *ownership.Lease) {
			f.mu.Lock()
			f.leases[lease] = p
			f.claims++
			if at, released := f.releasedAt[lease.Partition]; released {
				f.gap = max(f.gap, time.Since(at))
			}
			f.mu.Unlock()
			<-ctx.Done()
			time.Sleep(time.Duration(p.drainDuration.Load()))
			f.mu.Lock()
			defer f.mu.Unlock()
			delete(f.leases, lease)
			f.releasedAt[lease.Partition] = time.Now()
		})
	})
	p.stop = func() { cancel(); running.Wait() }
	f.Cleanup(p.stop)
	return p
}

// advanceTime advances the clock by d, asserting each second that no partition has two valid leases. It returns
// how many partitions each instance is processing.
func (f *fixture) advanceTime(d time.Duration, instances ...*instance) []int {
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(time.Second) {
		synctest.Wait()
		assert.LessOrEqual(f, f.countMaxValidLeases(), 1)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	counts := make([]int, len(instances))
	for _, owner := range f.leases {
		for i, p := range instances {
			if p == owner {
				counts[i]++
			}
		}
	}
	return counts
}

func (f *fixture) countMaxValidLeases() (maxCount int) {
	now, cancel := context.WithCancel(f.Context())
	cancel()
	f.mu.Lock()
	defer f.mu.Unlock()
	validLeases := map[string]int{}
	for lease := range f.leases {
		if lease.Wait(now) == nil {
			validLeases[lease.Partition]++
			maxCount = max(maxCount, validLeases[lease.Partition])
		}
	}
	return maxCount
}

func (f *fixture) getStats() (claims int, gap time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.claims, f.gap
}

func (f *fixture) countClaims() int {
	claims, _ := f.getStats()
	return claims
}

func (p *instance) reportsDuplicateID(t require.TestingT) bool {
	families, err := p.metrics.Gather()
	require.NoError(t, err)
	require.Equal(t, "ehbilling_duplicate_instance", families[0].GetName())
	return families[0].GetMetric()[0].GetGauge().GetValue() == 1
}

func TestRollingUpdateMovesEachPartitionWithinTwoIntervals(t *testing.T) {
	for _, partitions := range []int{4, 1024} {
		runWithFixture(t, partitions, func(f *fixture) {
			old := []*instance{f.startInstance("old-1"), f.startInstance("old-2")}
			f.advanceTime(3*interval + 2*time.Second)
			var replacements []*instance
			for i, id := range []string{"new-1", "new-2"} {
				replacements = append(replacements, f.startInstance(id))
				f.advanceTime(interval + 2*time.Second)
				old[i].stop()
			}
			require.Equal(f, []int{partitions / 2, partitions / 2}, f.advanceTime(3*interval, replacements...))
			_, gap := f.getStats()
			require.Less(f, gap, 2*interval)
			f.Logf("%d partitions: unread for at most %s", partitions, gap)
		})
	}
}

func TestSlowWorkKeepsItsClaimThroughADrain(t *testing.T) {
	runWithFixture(t, 2, func(f *fixture) {
		a := f.startInstance("a")
		a.drainDuration.Store(int64(3 * expiry))
		f.advanceTime(interval)
		b := f.startInstance("b")
		require.Equal(f, []int{2, 0}, f.advanceTime(expiry, a, b))
		go a.stop()
		require.Equal(f, []int{2, 0}, f.advanceTime(expiry+expiry/2, a, b))
		require.Equal(f, []int{0, 2}, f.advanceTime(2*expiry, a, b))
	})
}

func TestCrashedInstancesShareMovesOnceAfterTheExpiry(t *testing.T) {
	runWithFixture(t, 4, func(f *fixture) {
		a, b := f.startInstance("a"), f.startInstance("b")
		require.Equal(f, []int{2, 2}, f.advanceTime(4*interval, a, b))
		b.kill()
		require.Equal(f, []int{2}, f.advanceTime(expiry-21*time.Second, a))
		require.Equal(f, []int{4}, f.advanceTime(21*time.Second+2*interval, a))
	})
}

func TestMemberThatNeverClaimsCausesNoThrashing(t *testing.T) {
	runWithFixture(t, 4, func(f *fixture) {
		a := f.startInstance("a")
		f.advanceTime(interval)
		require.NoError(f, f.blobs.Claims().Announce(f.Context(), ownership.Claim{Owner: "crashed"}))
		require.Equal(f, []int{4}, f.advanceTime(7*interval, a))
		f.advanceTime(2 * expiry)
		require.Equal(f, 6, f.countClaims())
		f.advanceTime(10 * expiry)
		listing, err := f.blobs.Claims().List(f.Context())
		require.NoError(f, err)
		require.NotContains(f, listing.Members, "crashed")
	})
}

func TestRestartUnderTheSameIDResumesImmediately(t *testing.T) {
	runWithFixture(t, 4, func(f *fixture) {
		a, b := f.startInstance("a"), f.startInstance("b")
		f.advanceTime(4 * interval)
		a.kill()
		restarted := f.startInstance("a")
		require.Equal(f, []int{2, 2}, f.advanceTime(time.Second, restarted, b))
		f.advanceTime(expiry)
		require.False(f, restarted.reportsDuplicateID(f))
	})
}

func TestDuplicateInstanceIDIsReportedWithoutThrashing(t *testing.T) {
	runWithFixture(t, 4, func(f *fixture) {
		first := f.startInstance("a")
		f.advanceTime(interval)
		second := f.startInstance("a")
		time.Sleep(2 * interval)
		require.Equal(f, []int{0, 4}, f.advanceTime(2*expiry, first, second))
		require.Equal(f, 8, f.countClaims())
		require.True(f, first.reportsDuplicateID(f))
		second.stop()
		require.Equal(f, []int{4}, f.advanceTime(2*expiry, first))
		require.False(f, first.reportsDuplicateID(f))
	})
}

func TestDisconnectedOwnerBlocksBeforeItsClaimExpires(t *testing.T) {
	hangingNetwork := func(ctx context.Context, _ string, _ func() error) error {
		<-ctx.Done()
		return ctx.Err()
	}
	for _, fault := range []memhub.Network{failingNetwork, hangingNetwork} {
		runWithFixture(t, 1, func(f *fixture) {
			a := f.startInstance("a")
			f.advanceTime(interval)
			b := f.startInstance("b")
			a.setNetwork(fault)
			f.advanceTime(expiry - margin)
			require.Zero(f, f.countMaxValidLeases())
			require.Equal(f, []int{1, 1}, f.advanceTime(margin+5*interval, a, b))
			require.Error(f, *a.reportedErr.Load())
			a.setNetwork(healthyNetwork)
			counts := f.advanceTime(2*expiry, a, b)
			require.Equal(f, 1, counts[0]+counts[1])
			require.NoError(f, *a.reportedErr.Load())
		})
	}
}

func TestSingleOwnerKeepsItsPartitionsThroughAnOutage(t *testing.T) {
	runWithFixture(t, 4, func(f *fixture) {
		a := f.startInstance("a")
		f.advanceTime(interval)
		a.setNetwork(failingNetwork)
		f.advanceTime(5 * expiry)
		a.setNetwork(healthyNetwork)
		require.Equal(f, []int{4}, f.advanceTime(2*interval, a))
		require.Equal(f, 1, f.countMaxValidLeases())
		require.Equal(f, 4, f.countClaims())
	})
}

func TestFirstInstanceToRecoverFromAnOutagePreemptsNoOwner(t *testing.T) {
	runWithFixture(t, 4, func(f *fixture) {
		a, b := f.startInstance("a"), f.startInstance("b")
		f.advanceTime(4 * interval)
		claims := f.countClaims()
		a.setNetwork(failingNetwork)
		b.setNetwork(failingNetwork)
		f.advanceTime(2 * expiry)
		a.setNetwork(healthyNetwork)
		f.advanceTime(interval + time.Second)
		b.setNetwork(healthyNetwork)
		require.Equal(f, []int{2, 2}, f.advanceTime(expiry, a, b))
		require.Equal(f, claims, f.countClaims())

		a.setNetwork(failingNetwork)
		b.kill()
		f.advanceTime(2 * expiry)
		a.setNetwork(healthyNetwork)
		require.Equal(f, []int{4}, f.advanceTime(6*interval, a), "a crashed instance's claims are taken after the grace period")
	})
}

func TestStaleListingsPreemptNoOwner(t *testing.T) {
	runWithFixture(t, 4, func(f *fixture) {
		a, b := f.startInstance("a"), f.startInstance("b")
		f.advanceTime(4 * interval)
		claims := f.countClaims()
		for _, delay := range []time.Duration{expiry - time.Second, 2 * expiry} {
			b.setNetwork(func(ctx context.Context, operation string, call func() error) error {
				err := call()
				if operation == "List" {
					select {
					case <-time.After(delay):
					case <-ctx.Done():
						return ctx.Err()
					}
				}
				return err
			})
			require.Equal(f, []int{2, 2}, f.advanceTime(3*expiry, a, b))
		}
		require.Equal(f, claims, f.countClaims())
	})
}

func TestLostRepliesLoseNoPartition(t *testing.T) {
	runWithFixture(t, 1, func(f *fixture) {
		a := f.startInstance("a")
		var swaps atomic.Int64
		a.setNetwork(func(_ context.Context, operation string, call func() error) error {
			if err := call(); err != nil || operation != "Swap" || swaps.Add(1)%2 == 0 {
				return err
			}
			return errUnavailable
		})
		require.Equal(f, []int{1}, f.advanceTime(3*expiry, a))
		require.Equal(f, 1, f.countClaims())
	})
}

func TestUnreadyInstanceReleasesOnlyToAReadyOne(t *testing.T) {
	runWithFixture(t, 4, func(f *fixture) {
		a, b := f.startInstance("a"), f.startInstance("b")
		f.advanceTime(4 * interval)
		claims := f.countClaims()
		a.unready.Store(true)
		f.advanceTime(interval)
		a.unready.Store(false)
		f.advanceTime(expiry)
		a.unready.Store(true)
		b.unready.Store(true)
		require.Equal(f, []int{2, 2}, f.advanceTime(3*expiry, a, b))
		require.Equal(f, claims, f.countClaims(), "neither a brief failure nor a shared outage causes rebalancing")
		b.unready.Store(false)
		require.Equal(f, []int{0, 4}, f.advanceTime(8*interval, a, b))
	})
}

func TestIdleInstanceRequestRate(t *testing.T) {
	runWithFixture(t, 4, func(f *fixture) {
		a := f.startInstance("a")
		f.advanceTime(time.Minute + time.Second)
		before := a.requests.Load()
		f.advanceTime(10 * time.Minute)
		require.InDelta(f, 12+3*(4+1), (a.requests.Load()-before)/10, 1, "a minute has 12 listings, and 3 renewals of each claim and the membership")
	})
}

func TestNewRejectsAnExpiryThatLeavesNoTimeToRenew(t *testing.T) {
	_, err := ownership.New(ownership.Config{ID: "a", Expiry: 69 * time.Second, Margin: time.Minute})
	require.ErrorContains(t, err, "two intervals")
}
