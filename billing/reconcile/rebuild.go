package reconcile

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/internal/intents"
	"github.com/ehbilling/ehbilling/internal/wait"
)

const (
	rebuildJob           = "repair"
	leaseReleaseTimeout  = 500 * time.Millisecond
	rebuildLease         = 15 * time.Second
	progressSaveInterval = 250 * time.Millisecond
	progressLogInterval  = 10 * time.Second
)

// ErrRebuildSuperseded means that the repair continues elsewhere: on another instance, or in a newer scan.
var ErrRebuildSuperseded = errors.New("another instance or a newer scan is repairing the ledger")

// RebuildOptions are the options of Rebuild.
type RebuildOptions struct {
	// ServerStart and KeyID identify the database server and the Stripe API key that the caller has checked.
	ServerStart time.Time
	KeyID       string
	// IsAwaited reports whether a charge is waiting for the scan. Otherwise its requests have background priority.
	IsAwaited func() bool
	// OnProgress is called after each change of the stored progress.
	OnProgress func()
}

// rebuilder holds the state of one call of Rebuild.
type rebuilder struct {
	Reconciler
	RebuildOptions

	// mu guards the fields below, which the lists write and the save loop reads.
	mu   sync.Mutex
	scan billing.Scan
	// lastPageAt is when Stripe last returned a page. The lease is extended only while pages arrive.
	lastPageAt time.Time
	warnedAt   time.Time
}

// Rebuild starts or resumes the pending repair, which gives the ledger a row for each of its PaymentIntents at Stripe, and
// loads the external payments. One instance does this for all. It stores its progress, so charges proceed while it runs.
func (r Reconciler) Rebuild(ctx context.Context, options RebuildOptions) error {
	b := &rebuilder{Reconciler: r, RebuildOptions: options}
	b.Retry.OnRetry = b.logStall
	if err := b.claimLease(ctx); err != nil {
		return err
	}
	defer b.releaseLease(ctx)
	controls, err := r.Syncer.Ledger.GetControls(ctx)
	if err != nil || !controls.NeedsRepair() || controls.Settings.Scope == "" || !controls.ServerStart.Equal(options.ServerStart) {
		return err
	}
	if err := b.startOrResume(ctx, controls); err != nil {
		return err
	}
	var oldest time.Time
	if rules := r.Syncer.Rules; rules.FirstPeriod != "" {
		oldest = billing.GetEarliestPaymentTime(rules.PeriodKind, rules.FirstPeriod, r.Syncer.MaxAdvance)
	}
	if err := b.scanLists(ctx, oldest); err != nil {
		return err
	}
	if err := b.saveScan(ctx, b.scan.StartedAt, b.scan); err != nil {
		return err
	}
	watermark := billing.Watermark{Time: b.scan.Watermark, ServerStart: options.ServerStart}
	if !b.scan.Intents.From.IsZero() {
		watermark.Time = time.Time{} // older PaymentIntents were not read, so each charge must still list them
	}
	r.Syncer.Log.Info("the ledger is repaired", zap.Int("intents", b.scan.Intents.Count), zap.Int("payments", b.scan.Payments.Count))
	defer options.OnProgress()
	return r.Syncer.Ledger.FinishRepair(ctx, b.scan.Repair, options.KeyID, watermark)
}

func (b *rebuilder) claimLease(ctx context.Context) error {
	claimed, err := b.Syncer.Ledger.ClaimJob(ctx, rebuildJob, b.Syncer.Actor, rebuildLease)
	if err == nil && !claimed {
		return ErrRebuildSuperseded
	}
	return err
}

// releaseLease lets another instance continue at once, also during a shutdown. If it fails, the lease expires by itself.
func (b *rebuilder) releaseLease(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaseReleaseTimeout)
	defer cancel()
	_, _ = b.Syncer.Ledger.ClaimJob(ctx, rebuildJob, b.Syncer.Actor, 0)
}

func (b *rebuilder) startOrResume(ctx context.Context, controls billing.Controls) error {
	if err := billing.NewImmutableSettings(b.Syncer.Rules, b.Syncer.Stripe).Check(controls.Settings); err != nil {
		return err
	}
	if controls.HasCurrentScan(b.KeyID) {
		b.scan = controls.Scan
		b.Syncer.Log.Info("resuming the repair of the ledger from Stripe", zap.Time("backTo", b.scan.Intents.From))
		return nil
	}
	b.scan = controls.NewScan(b.KeyID)
	b.Syncer.Log.Info("repairing the ledger from Stripe, newest payments first")
	return b.saveScan(ctx, controls.Scan.StartedAt, b.scan)
}

// saveScan fails if the progress may cover rows that the database has lost, or pages of another Stripe account.
func (b *rebuilder) saveScan(ctx context.Context, storedStartedAt time.Time, scan billing.Scan) error {
	if b.KeyID != b.Syncer.Stripe.KeyID() {
		return ErrRebuildSuperseded
	}
	saved, err := b.Syncer.Ledger.SaveScan(ctx, scan, storedStartedAt, b.ServerStart)
	if err == nil && !saved {
		return ErrRebuildSuperseded
	}
	return err
}

// scanLists lists PaymentIntents, Stripe Charges and refunds back to oldest, in parallel, because each endpoint has its own rate limit.
func (b *rebuilder) scanLists(ctx context.Context, oldest time.Time) error {
	ctx, cancel := context.WithCancelCause(ctx)
	var saver sync.WaitGroup
	defer saver.Wait()
	defer cancel(nil)
	saver.Go(func() { cancel(b.runSaveLoop(ctx)) })

	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return scanList(groupCtx, b, &b.scan.Intents, oldest, b.Syncer.Stripe.ListIntents, func(i billing.Intent) time.Time { return i.Created }, b.rebuildRows)
	})
	group.Go(func() error {
		return scanList(groupCtx, b, &b.scan.Payments, oldest, b.Syncer.Stripe.ListCharges, func(p billing.Payment) time.Time { return p.Created },
			b.storePayments)
	})
	group.Go(func() error {
		return scanList(groupCtx, b, &b.scan.Refunds, oldest, b.listRefundsIfPermitted, func(r billing.Reversal) time.Time { return r.Created },
			b.Syncer.RestoreFromRefunds)
	})
	if err := group.Wait(); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

// scanList continues one list from progress, which it updates under the rebuilder's lock.
func scanList[T any](ctx context.Context, b *rebuilder, progress *billing.ListProgress, oldest time.Time,
	list func(context.Context, billing.ListQuery) (billing.Page[T], error), getCreated func(T) time.Time,
	store func(context.Context, []T) error,
) error {
	if !progress.HasPassed(oldest) {
		scan := parallelScan[T]{retry: b.Retry, getCreated: getCreated}
		scan.list = func(ctx context.Context, query billing.ListQuery) (billing.Page[T], error) {
			if !b.IsAwaited() {
				ctx = billing.WithBackgroundPriority(ctx)
			}
			page, err := list(ctx, query)
			if err == nil {
				b.withLock(func() { b.lastPageAt = time.Now() })
			}
			return page, err
		}
		scan.visit = func(items []T, from time.Time) error {
			err := store(ctx, items)
			if err == nil {
				b.withLock(func() {
					*progress = billing.ListProgress{From: from.UTC(), Count: progress.Count + len(items), Done: from.Equal(oldest)}
				})
			}
			return err
		}
		if err := scan.run(ctx, billing.TimeRange{From: oldest, To: progress.From}); err != nil {
			return err
		}
	}
	b.withLock(func() { progress.Done = true })
	return nil
}

func (b *rebuilder) withLock(access func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	access()
}

func (b *rebuilder) storePayments(ctx context.Context, page []billing.Payment) error {
	if err := b.Syncer.SaveExternalPayments(ctx, page); err != nil {
		return err
	}
	return b.Syncer.RestoreRefundedAmounts(ctx, page)
}

// rebuildRows is the only writer of scan.Watermark.
func (b *rebuilder) rebuildRows(ctx context.Context, page []billing.Intent) error {
	if err := b.Syncer.CheckIntentSettings(page); err != nil || len(page) == 0 {
		return err
	}
	watermark := b.scan.Watermark
	if b.scan.Intents.Count == 0 {
		watermark = page[0].Created.Add(-intents.WatermarkMargin)
	}
	watermark, err := b.Syncer.ReconcileIntents(ctx, page, watermark)
	if err == nil {
		b.withLock(func() { b.scan.Watermark = watermark.UTC() })
	}
	return err
}

// runSaveLoop stores the progress and extends the lease, until ctx ends or the scan is superseded.
func (b *rebuilder) runSaveLoop(ctx context.Context) error {
	var saved billing.Scan
	claimedAt, loggedAt := time.Now(), time.Now()
	for wait.Sleep(ctx, progressSaveInterval) {
		var (
			scan       billing.Scan
			lastPageAt time.Time
			err        error
		)
		b.withLock(func() { scan, lastPageAt = b.scan, b.lastPageAt })
		if time.Since(claimedAt) > rebuildLease/3 && lastPageAt.After(claimedAt) {
			claimedAt, err = time.Now(), b.claimLease(ctx)
		}
		if err == nil && (scan != saved || time.Since(loggedAt) > progressLogInterval) {
			if err = b.saveScan(ctx, scan.StartedAt, scan); err == nil {
				saved = scan
				b.OnProgress()
			}
		}
		if errors.Is(err, ErrRebuildSuperseded) {
			return err
		}
		if err != nil && ctx.Err() == nil {
			b.logStall(err, progressSaveInterval)
		}
		if time.Since(loggedAt) > progressLogInterval {
			loggedAt = time.Now()
			b.Syncer.Log.Info("repairing the ledger", zap.Int("intents", scan.Intents.Count), zap.Time("backTo", scan.Intents.From))
		}
	}
	return nil
}

// logStall logs an error that delays the scan, at most once per progressLogInterval.
func (b *rebuilder) logStall(err error, delay time.Duration) {
	b.withLock(func() {
		if time.Since(b.warnedAt) > progressLogInterval {
			b.warnedAt = time.Now()
			b.Syncer.Log.Warn("the repair of the ledger is delayed by an error, and will retry", zap.Duration("delay", delay), zap.Error(err))
		}
	})
}

// RebuildRecent follows a restart, failover or restore of the database, which may have lost the newest rows
// without losing a checkpoint position. chargeLease is how long before LastVerified a charge may have been in flight.
func (r Reconciler) RebuildRecent(ctx context.Context, controls billing.Controls, chargeLease time.Duration) error {
	query := billing.ListQuery{From: controls.LastVerified.Time.Add(-chargeLease - intents.WatermarkMargin)}
	err := intents.ForEachPage(ctx, r.Retry.Do, query, r.Syncer.Stripe.ListIntents, func(page []billing.Intent) error {
		_, err := r.Syncer.ReconcileIntents(ctx, page, time.Time{})
		return err
	})
	if err == nil {
		err = intents.ForEachPage(ctx, r.Retry.Do, query, r.listRefundsIfPermitted, func(page []billing.Reversal) error { return r.Syncer.RestoreFromRefunds(ctx, page) })
	}
	if err != nil {
		return err
	}
	return r.Syncer.Ledger.RecordVerified(ctx, billing.Watermark{Time: time.Now(), ServerStart: controls.ServerStart})
}
