package payment

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/internal/wait"
)

const (
	// controlsTTL plus maxPreconditionAge is the one second within which a pause takes effect.
	controlsTTL = 800 * time.Millisecond
	// controlsRefreshAge makes a busy instance read the controls again before they expire, so that no charge waits for the read.
	controlsRefreshAge = controlsTTL / 2
)

// controlsCache blocks charges until the ledger can be trusted. The controls loop publishes a snapshot only after it
// has verified the checkpoints on this database server, started any rebuild, and checked the Stripe key.
type controlsCache struct {
	current  atomic.Pointer[controlsSnapshot]
	getKeyID func() string
	// refreshRequests wakes the controls loop.
	refreshRequests chan struct{}
	// firstReadDone is set once the controls loop has reported the result of its first read.
	firstReadDone atomic.Bool
	// expiredAt, in Unix nanoseconds, invalidates every snapshot whose read was sent earlier.
	expiredAt atomic.Int64
}

type controlsSnapshot struct {
	billing.Controls

	keyID string
	// readAt is when the read was sent, so the snapshot includes every earlier pause, however long the reply took.
	readAt time.Time
	// replaced is closed when the next snapshot is published.
	replaced chan struct{}
}

func newControlsCache(getKeyID func() string) *controlsCache {
	cache := &controlsCache{getKeyID: getKeyID, refreshRequests: make(chan struct{}, 1)}
	cache.current.Store(&controlsSnapshot{replaced: make(chan struct{})})
	return cache
}

func (c *controlsCache) publishSnapshot(next *controlsSnapshot) {
	next.replaced = make(chan struct{})
	close(c.current.Swap(next).replaced)
}

// waitForControls blocks until there is a fresh snapshot for the current Stripe key.
// rowWatermark, unless zero, is that of a row just read, whose database server the snapshot must match.
func (c *controlsCache) waitForControls(ctx context.Context, rowWatermark billing.Watermark) (*controlsSnapshot, error) {
	for waitCount := 0; ; waitCount++ {
		snapshot := c.current.Load()
		age := time.Since(snapshot.readAt)
		// If the servers differ, either the row or the snapshot predates a failover. After two more snapshots, it is the row.
		sameServer := rowWatermark.ServerStart.IsZero() || rowWatermark.ServerStart.Equal(snapshot.ServerStart) || waitCount >= 2
		valid := age < controlsTTL && snapshot.readAt.UnixNano() >= c.expiredAt.Load() && sameServer && snapshot.keyID == c.getKeyID()
		if !valid || age > controlsRefreshAge {
			wait.Signal(c.refreshRequests)
		}
		if valid {
			return snapshot, ctx.Err()
		}
		select {
		case <-snapshot.replaced:
		case <-ctx.Done():
			return snapshot, ctx.Err()
		}
	}
}

// ExpireControls must be called before the first event of each stream. Positioning a partition
// can request a repair, which its events must wait for although the cached controls predate it.
func (s *Service) ExpireControls() { s.controls.expiredAt.Store(time.Now().UnixNano()) }

// waitForChargeControls is waitForControls for a charge. While a repair runs, it also blocks until
// the ledger has every PaymentIntent and external payment that could be for the charge.
func (s *Service) waitForChargeControls(ctx context.Context, c billing.Charge) (*controlsSnapshot, error) {
	isReady := func(controls *controlsSnapshot) bool {
		return !controls.NeedsRepair() || controls.HasScanPassed(c.GetScanTarget(s.config.Rules.PeriodKind, s.config.MaxAdvance))
	}
	controls, err := s.controls.waitForControls(ctx, c.ScanWatermark)
	if err != nil || isReady(controls) {
		return controls, err
	}
	s.scanWaiterCount.Add(1)
	defer s.scanWaiterCount.Add(-1)
	for err == nil && !isReady(controls) {
		wait.SleepUntilSignal(ctx, controlsRefreshAge, controls.replaced)
		controls, err = s.controls.waitForControls(ctx, c.ScanWatermark)
	}
	return controls, err
}

// GetControls returns controls that are less than a second old.
func (s *Service) GetControls(ctx context.Context) (billing.Controls, error) {
	snapshot, err := s.controls.waitForControls(ctx, billing.Watermark{})
	return snapshot.Controls, err
}
