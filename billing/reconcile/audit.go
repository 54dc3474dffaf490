package reconcile

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/internal/wait"
)

const (
	// sweepsPerAudit makes the audit hourly by default.
	sweepsPerAudit = 120
	// maxAuditAge is how long a difference is compared again, and so how long its alert lasts unless it is fixed.
	maxAuditAge = 24 * time.Hour
)

// RunAuditLoop periodically compares recent payments with the ledger, and records refunds that no webhook reported.
// While there is no difference each payment is listed once, which takes about 2% of the rate limit.
// Payments newer than chargeLease may still be in flight, and are left to the next audit.
func (r Reconciler) RunAuditLoop(ctx context.Context, chargeLease time.Duration) {
	interval := sweepsPerAudit * r.Syncer.SweepInterval
	for wait.Sleep(ctx, interval/4) {
		if err := r.runAudit(ctx, interval, min(chargeLease, interval/4)); err != nil && ctx.Err() == nil {
			r.Syncer.Log.Warn("could not compare recent payments with Stripe", zap.Error(err))
		}
	}
}

func (r Reconciler) runAudit(ctx context.Context, interval, minAge time.Duration) error {
	s := r.Syncer
	controls, err := s.Ledger.GetControls(ctx)
	if err != nil || !controls.HasCharges || controls.NeedsRepair() {
		return err
	}
	// The holder differs each time, so the lease is never extended and it spaces the audits of all instances.
	now := time.Now()
	if claimed, err := s.Ledger.ClaimJob(ctx, "audit", s.Actor+" "+now.Format(time.RFC3339Nano), interval); err != nil || !claimed {
		return err
	}
	created := billing.TimeRange{From: billing.MaxTime(controls.AuditFrom, now.Add(-maxAuditAge)), To: now.Add(-minAge)}
	result, err := r.Compare(ctx, Comparison{TimeRange: created, OnDifference: func(d billing.Difference) error {
		s.Log.Error("Stripe and the ledger differ; run `ehbilling reconcile`", zap.String("kind", string(d.Kind)),
			zap.String("charge", d.ChargeID), zap.String("payment", d.PaymentID), zap.String("detail", d.Detail))
		return nil
	}})
	if err != nil {
		return err
	}
	reversalsErr := r.syncReversals(ctx, created)
	nextFrom := created.To
	if result.Differences > 0 || reversalsErr != nil {
		nextFrom = created.From
	}
	if err := s.Ledger.FinishAudit(ctx, nextFrom, result.Differences); err != nil {
		return err
	}
	return reversalsErr
}
