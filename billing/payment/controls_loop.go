package payment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/internal/store"
	"github.com/ehbilling/ehbilling/billing/reconcile"
	"github.com/ehbilling/ehbilling/internal/wait"
)

const (
	// controlsIdleInterval is how often an idle instance reads the controls, to detect an outage or a requested repair.
	// It also bounds how recent an operator action can be whose loss in a failover goes undetected.
	controlsIdleInterval = 500 * time.Millisecond
	controlsReadTimeout  = 5 * time.Second
	controlsRetryDelay   = 250 * time.Millisecond
	// An error that keeps the controls from being published is logged as a warning after stallWarningDelay, and then every stallWarningInterval.
	stallWarningDelay    = 10 * time.Second
	stallWarningInterval = 5 * time.Minute
)

// runControlsLoop keeps the controls cache fresh while charging is safe.
func (s *Service) runControlsLoop(ctx context.Context, verifyCheckpoints func(context.Context) error) error {
	refresher := controlsRefresher{service: s, verifyCheckpoints: verifyCheckpoints, rollbacks: rollbackDetector{service: s}, rebuilder: s.newRebuilder()}
	refresher.rebuilder.Retry.OnRetry = func(err error, _ time.Duration) { refresher.logStall(err) }
	for ctx.Err() == nil {
		published, err := refresher.refreshControls(ctx)
		switch {
		case errors.Is(err, billing.ErrSettingsChanged):
			return err
		case err != nil:
			refresher.logStall(err)
			if billing.HasErrorKind(err, billing.KindUnknown, billing.KindStored, billing.KindUnauthorized, billing.KindInvalidRequest) {
				s.reportHealth("stripe", err)
				wait.Sleep(ctx, healthInterval)
			}
			wait.Sleep(ctx, controlsRetryDelay)
		case published:
			refresher.nextWarningAt = time.Time{}
			wait.SleepUntilSignal(ctx, controlsIdleInterval, s.controls.refreshRequests)
		}
	}
	return nil
}

// controlsRefresher holds what the controls loop has already checked.
type controlsRefresher struct {
	service           *Service
	rebuilder         reconcile.Reconciler
	verifyCheckpoints func(context.Context) error
	rollbacks         rollbackDetector

	settingsSaved       bool
	verifiedServerStart time.Time
	checkedKeyID        string
	// slowSince is the start of the current series of reads that took longer than controlsTTL, or zero.
	slowSince time.Time
	// nextWarningAt is zero unless an error has occurred since the controls were last published.
	nextWarningAt time.Time
}

func (r *controlsRefresher) logStall(err error) {
	level := zap.DebugLevel
	if r.nextWarningAt = cmp.Or(r.nextWarningAt, time.Now().Add(stallWarningDelay)); time.Now().After(r.nextWarningAt) {
		level, r.nextWarningAt = zap.WarnLevel, time.Now().Add(stallWarningInterval)
	}
	r.service.config.Log.Log(level, "charging is delayed by an error, which will be retried", zap.Error(err))
}

// refreshControls reads the controls. It publishes them, or else runs the first check that is still outstanding.
func (r *controlsRefresher) refreshControls(ctx context.Context) (published bool, err error) {
	s := r.service
	next := &controlsSnapshot{readAt: time.Now(), keyID: s.config.Stripe.KeyID()}
	next.Controls, err = r.readControls(ctx)
	if errors.Is(err, billing.ErrSettingsChanged) {
		return false, err
	}
	err = s.ledgerOutages.recordResult(ctx, "controls", "", err)
	if !s.controls.firstReadDone.Swap(true) && ctx.Err() == nil {
		s.reportHealth("ledger", err)
	}
	var controlsChanged bool
	if err == nil {
		controlsChanged, err = r.rollbacks.checkControls(ctx, next.Controls)
	}
	switch {
	case err != nil, controlsChanged:
	case next.Settings.Scope == "": // the database was replaced by an empty one
		r.settingsSaved = false
	case next.keyID != r.checkedKeyID:
		r.checkedKeyID = "" // so that the previous key is checked, and reported healthy, if it comes back
		if err = r.checkKey(ctx, next); err == nil {
			r.checkedKeyID = next.keyID
			s.reportHealth("stripe", nil)
		}
	case !next.ServerStart.Equal(r.verifiedServerStart):
		if err = r.verifyCheckpoints(ctx); err == nil {
			r.settingsSaved = r.verifiedServerStart.IsZero() // another server may have older published settings
			r.verifiedServerStart = next.ServerStart
		}
	case next.NeedsRepair() && !next.HasCurrentScan(next.keyID):
		s.requestRebuild(*next)
		wait.SleepUntilSignal(ctx, controlsRetryDelay, s.controls.refreshRequests)
	case !next.ServerStart.Equal(next.LastVerified.ServerStart):
		err = r.rebuilder.RebuildRecent(ctx, next.Controls, s.config.ChargeLease)
	default:
		if next.NeedsRepair() {
			s.requestRebuild(*next) // in case the instance that runs it has stopped
		}
		_ = s.ledgerOutages.recordResult(ctx, "controls latency", "", r.checkLatency(next.readAt))
		s.controls.publishSnapshot(next)
		return true, nil
	}
	return false, err
}

func (r *controlsRefresher) readControls(ctx context.Context) (billing.Controls, error) {
	ctx, cancel := context.WithTimeout(ctx, controlsReadTimeout)
	defer cancel()
	config := &r.service.config
	settings := billing.NewImmutableSettings(config.Rules, config.Stripe)
	if !r.settingsSaved {
		if err := store.SaveImmutableSettings(ctx, config.Ledger, settings); err != nil {
			return billing.Controls{}, err
		}
		if err := r.service.publishSettings(ctx); err != nil {
			return billing.Controls{}, err
		}
		r.settingsSaved = true
	}
	controls, err := config.Ledger.GetControls(ctx)
	if err != nil {
		return controls, err
	}
	return controls, settings.Check(controls.Settings)
}

// publishSettings first requests a repair if the source is new to the ledger, because another system may have billed its events.
func (s *Service) publishSettings(ctx context.Context) error {
	config := &s.config
	controls, err := config.Ledger.GetControls(ctx)
	if err != nil {
		return err
	}
	settings := billing.NewSourceSettings(config.Options)
	if settings.Kinds = controls.Sources[config.Source].Kinds; !slices.Contains(settings.Kinds, config.SourceKind) {
		settings.Kinds = slices.Concat(settings.Kinds, []string{config.SourceKind})
		// Until a source has published, a hub or a topic is recognized as new by its lack of positions. A queue never has any.
		isNewQueue := config.SourceKind == "rabbitmq" && config.Source != controls.UpgradedQueue
		if len(controls.Sources) > 0 || isNewQueue && !controls.NeedsRepair() {
			if err := config.Ledger.RequestRepair(ctx); err != nil {
				return err
			}
		}
	}
	return config.Ledger.PublishSettings(ctx, config.Source, settings)
}

// checkLatency returns an error once every snapshot for controlsReadTimeout has expired before it was published.
func (r *controlsRefresher) checkLatency(readAt time.Time) error {
	latency := time.Since(readAt)
	if latency < controlsTTL {
		r.slowSince = time.Time{}
		return nil
	}
	if r.slowSince = cmp.Or(r.slowSince, readAt); time.Since(r.slowSince) < controlsReadTimeout {
		return nil
	}
	return fmt.Errorf("reading the pause state takes longer than %s, so charging waits: check the latency and load of the database", controlsTTL)
}

// checkKey probes Stripe with a key that this instance has not used. Until a charge is paid, nothing shows
// that the latest repair read the right account, so another key requests another repair.
func (r *controlsRefresher) checkKey(ctx context.Context, next *controlsSnapshot) error {
	accountKnown, err := r.service.account.Probe(ctx)
	if err != nil || accountKnown || next.RepairKeyID == "" || next.RepairKeyID == next.keyID {
		return err
	}
	return r.service.config.Ledger.RequestRepair(ctx)
}
