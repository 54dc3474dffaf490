package payment

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/reconcile"
	"github.com/ehbilling/ehbilling/internal/wait"
)

// newRebuilder returns a Reconciler that retries through outages, and reports them to the health check.
func (s *Service) newRebuilder() reconcile.Reconciler {
	rebuilder := reconcile.Reconciler{Syncer: s.syncer, Account: s.account, Retry: s.retry}
	rebuilder.Syncer.Stripe = billing.InterceptStripe(s.syncer.Stripe, s.newHealthInterceptor(""))
	return rebuilder
}

// runRebuildLoop runs the pending repair whenever the controls loop requests it. It fails only with billing.ErrSettingsChanged.
func (s *Service) runRebuildLoop(ctx context.Context) error {
	rebuilder := s.newRebuilder()
	for {
		var checked *controlsSnapshot
		select {
		case checked = <-s.rebuildRequests:
		case <-ctx.Done():
			return nil
		}
		err := rebuilder.Rebuild(ctx, reconcile.RebuildOptions{
			ServerStart: checked.ServerStart, KeyID: checked.keyID,
			IsAwaited:  func() bool { return s.scanWaiterCount.Load() > 0 },
			OnProgress: func() { wait.Signal(s.controls.refreshRequests) },
		})
		switch {
		case errors.Is(err, billing.ErrSettingsChanged):
			return err
		case err == nil, ctx.Err() != nil:
		case errors.Is(err, reconcile.ErrRebuildSuperseded):
			wait.Sleep(ctx, controlsRetryDelay)
		default:
			s.config.Log.Warn("the repair of the ledger stopped on an error, and will resume", zap.Error(err))
			wait.Sleep(ctx, healthInterval)
		}
	}
}

// requestRebuild passes controls whose database server and Stripe key are checked to the rebuild loop. It replaces an older request.
func (s *Service) requestRebuild(checked controlsSnapshot) {
	select {
	case <-s.rebuildRequests:
	default:
	}
	s.rebuildRequests <- &checked // only the controls loop sends
}
