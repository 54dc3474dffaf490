package ownership

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"
)

// ErrLost means that another process may own the partition now.
var ErrLost = errors.New("the partition was lost")

// releaseTimeout bounds the writes that release a claim or leave the group. If one fails, the record expires
// instead.
const releaseTimeout = 3 * time.Second

// Lease is this process's ownership of one partition.
type Lease struct {
	Partition string

	m         *Manager
	ctx       context.Context // ends when work should stop
	stop      context.CancelFunc
	held      context.Context // ends with ErrLost
	markLost  context.CancelCauseFunc
	recheck   chan struct{} // triggers a renewal immediately
	version   string        // accessed only by the goroutine in runWork
	claimedAt time.Time     // when the claim was sent
	deadline  Deadline

	mu       sync.Mutex // renewUntil writes renewErr while the Manager reads it
	renewErr error
}

// Held returns a context that ends, with the cause ErrLost, when the partition is lost. It stays open during a
// release, so use it for the final checkpoint.
func (l *Lease) Held() context.Context { return l.held }

// Wait returns nil when the claim is guaranteed to last for another Config.Margin. While renewals fail it blocks
// until one succeeds, ctx ends or the lease is lost.
func (l *Lease) Wait(ctx context.Context) error { return l.deadline.Wait(ctx, l.held) }

// extendDeadline follows a successful write of the claim, which was sent at sentAt.
func (l *Lease) extendDeadline(sentAt time.Time) {
	l.deadline.Extend(sentAt.Add(l.m.Expiry - l.m.Margin))
}

// runWork runs work and renews the claim until work returns, then releases it.
func (l *Lease) runWork(work Work) {
	log := l.m.Logger.With(zap.String("partition", l.Partition))
	l.m.metrics.RecordClaim()
	log.Info("partition claimed")
	l.extendDeadline(l.claimedAt)

	workCtx, markFinished := context.WithCancel(context.Background())
	go func() {
		defer markFinished()
		work(l.ctx, l)
	}()
	l.renewUntil(workCtx)
	lost := l.held.Err() != nil
	l.stop()
	if lost {
		l.m.metrics.RecordLoss()
		log.Warn("partition lost")
		<-workCtx.Done()
		return
	}
	l.markLost(ErrLost) // invalidates any remaining reference to the lease before the release
	l.m.metrics.RecordRelease()
	if err := l.releaseClaim(); err != nil && !errors.Is(err, ErrLost) {
		log.Warn("partition not released: its claim will expire", zap.Error(err))
		return
	}
	log.Info("partition released")
}

func (l *Lease) renewUntil(ctx context.Context) {
	timer := time.NewTimer(l.m.getRenewInterval() - time.Since(l.claimedAt))
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
		case <-l.recheck:
		case <-ctx.Done():
			return
		}
		sentAt := time.Now()
		err := l.m.callStore(ctx, l.m.getRequestTimeout(), func(ctx context.Context) error { return l.writeClaim(ctx, l.m.ID) })
		if errors.Is(err, ErrLost) {
			l.markLost(ErrLost)
			return
		}
		l.mu.Lock()
		l.renewErr = err
		l.mu.Unlock()
		if err == nil {
			l.extendDeadline(sentAt)
		}
		delay := l.m.getRenewInterval()
		if err != nil {
			delay = min(delay, l.m.Interval)
		}
		timer.Reset(delay - time.Since(sentAt))
	}
}

func (l *Lease) releaseClaim() error {
	// The timeout includes the wait for the semaphore, so that in an outage the releases do not time out one after
	// another.
	ctx, cancel := context.WithTimeout(context.Background(), releaseTimeout+time.Duration(len(l.m.Partitions()))*5*time.Millisecond)
	defer cancel()
	return l.m.callStore(ctx, releaseTimeout, func(ctx context.Context) error { return l.writeClaim(ctx, "") })
}

// writeClaim updates the claim conditionally, or returns ErrLost. A conflict may be with our own earlier write,
// whose response was lost, so it reads the claim before returning ErrLost.
func (l *Lease) writeClaim(ctx context.Context, owner string) error {
	for {
		version, err := l.m.Store.Swap(ctx, l.Partition, Claim{Owner: owner, Process: l.m.process, Version: l.version})
		if err == nil {
			l.version = version
		}
		if !errors.Is(err, ErrConflict) {
			return err
		}
		found, err := l.m.Store.Get(ctx, l.Partition)
		if err != nil {
			return err
		}
		if !l.m.isOwnClaim(found) || found.Version == l.version {
			return ErrLost
		}
		l.version = found.Version
	}
}

func (l *Lease) getRenewError() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.renewErr
}
