package payment

import (
	"context"

	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/internal/intents"
	"github.com/ehbilling/ehbilling/billing/internal/store"
	"github.com/ehbilling/ehbilling/billing/reconcile"
)

// applyPendingImport marks the charge as paid elsewhere if an unfinished import lists it, and reports whether the row has changed.
func (j *chargeJob) applyPendingImport(ctx context.Context, c billing.Charge) (_ billing.Charge, changed bool, _ error) {
	if !j.service.controls.current.Load().ImportPending {
		return c, false, nil
	}
	current, err := j.syncer.ApplyImportRow(ctx, c)
	switch {
	case err != nil:
		return c, false, err
	case !current.Exists():
		return c, false, store.ErrRowLost
	case current.Version() == c.Version():
		return c, false, nil
	}
	return current, true, nil
}

// runImportLoop finishes an import whose command was interrupted after it had staged the file.
func (s *Service) runImportLoop(ctx context.Context) {
	s.repeatEachSweep(ctx, "could not finish an interrupted import", func(ctx context.Context) error {
		if !s.controls.current.Load().ImportPending {
			return nil
		}
		if claimed, err := s.config.Ledger.ClaimJob(ctx, intents.ImportJob, s.config.Actor, intents.ImportLease); err != nil || !claimed {
			return err
		}
		return s.syncer.ApplyImports(ctx, reconcile.FailFastRetry, func(_ int, collected []billing.ImportRow) {
			for _, row := range collected {
				s.config.Log.Warn("an imported charge was also collected by ehbilling; run `ehbilling reconcile`", zap.String("charge", row.Request.ChargeID))
			}
		})
	})
}
