package payment

import (
	"context"
	"errors"
	"time"

	"github.com/ehbilling/ehbilling/billing"
)

// runHousekeepingLoop runs apart from the sweepers, so that neither a failed step nor a long sweep delays the other.
func (s *Service) runHousekeepingLoop(ctx context.Context) {
	s.repeatEachSweep(ctx, "a housekeeping step failed", func(ctx context.Context) error {
		verified := billing.Watermark{Time: time.Now(), ServerStart: s.controls.current.Load().ServerStart}
		verifyErr := s.config.Ledger.RecordVerified(ctx, verified)
		futureErr := s.syncer.ScheduleFutureCharges(ctx, s.controls.current.Load().Controls)
		// An instance can hold a charge for the pause just after the resume command has listed the held ones.
		_, scheduleErr := s.syncer.SchedulePausedCharges(ctx, func(int) {})
		return errors.Join(verifyErr, futureErr, scheduleErr, s.holdRejectedCharges(ctx), s.config.Ledger.CompactTotals(ctx))
	})
}
