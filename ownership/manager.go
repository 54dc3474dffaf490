package ownership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
	"uuid"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/internal/wait"
)

// DefaultExpiry is how long a claim lasts unless Config says otherwise.
const DefaultExpiry = 2 * time.Minute

const (
	// maxConcurrentRequests limits the claims, renewals and releases in flight.
	maxConcurrentRequests = 64
	// graceIntervals is how many intervals a partition may stay unowned, or a member unready, before rebalancing.
	graceIntervals = 3
)

// Config sets up a Manager. ID, Store and Partitions are required.
type Config struct {
	ID         string
	Store      Store
	Partitions func() []string // called in every round, so the list may grow

	Expiry   time.Duration // how long a claim lasts without renewal
	Interval time.Duration // between rebalancing rounds; default 5 seconds
	// Margin is the time for which the claim is guaranteed to remain valid after Lease.Wait returns nil. The
	// default is half of Expiry.
	Margin time.Duration

	// Ready reports whether the process can do work; nil means always. A process that stays unready releases its
	// partitions if another process is ready.
	Ready func() bool
	// Report is called after each round with the store's error, or nil.
	Report     func(error)
	Logger     *zap.Logger
	Registerer prometheus.Registerer
}

// Work processes one partition. When ctx ends it should complete irreversible work in flight and return. The claim
// is renewed until it returns.
type Work func(ctx context.Context, lease *Lease)

// Manager keeps one process's fair share of the partitions.
type Manager struct {
	Config

	process    string
	metrics    *Metrics
	semaphore  chan struct{}
	wake       chan struct{} // triggers a round immediately
	goroutines sync.WaitGroup
	state      rebalanceState // accessed only by Run's goroutine

	mu           sync.Mutex
	leases       map[string]*Lease // added by claimPartition, removed when the lease's goroutine ends
	isMember     bool              // written by runHeartbeatLoop, as is heartbeatErr
	heartbeatErr error
}

// New returns a Manager. It does no I/O.
func New(config Config) (*Manager, error) {
	config.Expiry = cmp.Or(config.Expiry, DefaultExpiry)
	config.Interval = cmp.Or(config.Interval, 5*time.Second)
	config.Margin = cmp.Or(config.Margin, config.Expiry/2)
	config.Logger = cmp.Or(config.Logger, zap.NewNop())
	if config.Ready == nil {
		config.Ready = func() bool { return true }
	}
	if config.Report == nil {
		config.Report = func(error) {}
	}
	switch {
	case config.ID == "":
		return nil, errors.New("ownership.Config.ID is required")
	case config.Interval < 0 || config.Margin < 0 || config.Expiry < config.Margin+2*config.Interval:
		return nil, fmt.Errorf("expiry (%s) must be at least the margin (%s) plus two intervals (%s each)", config.Expiry, config.Margin, config.Interval)
	}
	return &Manager{
		Config: config, process: uuid.New().String(), metrics: NewMetrics(config.Registerer),
		semaphore: make(chan struct{}, maxConcurrentRequests), wake: make(chan struct{}, 1), leases: map[string]*Lease{},
	}, nil
}

// Run claims partitions and calls work for each, until ctx ends. Then it leaves the group, releases each partition
// as soon as its work has returned, and returns. Store errors are reported and retried. Call it once.
func (m *Manager) Run(ctx context.Context, work Work) {
	m.setMember(m.Ready())
	m.goroutines.Go(func() { m.runHeartbeatLoop(ctx) })
	ticker := time.NewTicker(m.Interval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		err := m.rebalance(ctx, work)
		if errors.Is(err, ErrConflict) {
			err = m.rebalance(ctx, work) // another process won a claim; a new listing may show other unowned partitions
		}
		if ctx.Err() == nil {
			m.Report(m.getStoreError(err))
		}
		select {
		case <-ticker.C:
		case <-m.wake:
		case <-ctx.Done():
		}
	}
	m.goroutines.Wait()
}

// Wake triggers a round immediately. Call it when the list of partitions has changed.
func (m *Manager) Wake() { wait.Signal(m.wake) }

// getStoreError returns err, the error of the last round, or else the error of a failing renewal or heartbeat.
func (m *Manager) getStoreError(err error) error {
	if err != nil && !errors.Is(err, ErrConflict) {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, lease := range m.leases {
		if err := lease.getRenewError(); err != nil && lease.held.Err() == nil {
			return err
		}
	}
	return m.heartbeatErr
}

// getRenewInterval leaves time for two renewals to fail before Lease.Wait blocks. It is at most 20 seconds,
// because the Azure SDKs' processors treat a claim as expired after a minute.
func (m *Manager) getRenewInterval() time.Duration {
	return min((m.Expiry-m.Margin)/3, 20*time.Second)
}

func (m *Manager) getRequestTimeout() time.Duration {
	return max(m.getRenewInterval(), releaseTimeout)
}

// callStore runs one store request with a timeout, within the limit of maxConcurrentRequests.
func (m *Manager) callStore(ctx context.Context, timeout time.Duration, request func(context.Context) error) error {
	select {
	case m.semaphore <- struct{}{}:
		defer func() { <-m.semaphore }()
	case <-ctx.Done():
		return ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return request(ctx)
}

// isOwnClaim reports whether this process wrote c.
func (m *Manager) isOwnClaim(c Claim) bool { return c.Owner == m.ID && c.Process == m.process }
