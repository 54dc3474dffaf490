package payment

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/billing"
)

// errorStreakTracker updates the ledger's billing.ErrorStreak. While there is none, a successful request costs no query.
type errorStreakTracker struct {
	// lock is a semaphore that keeps this instance's updates from conflicting with each other.
	lock chan struct{}
	// latest is this instance's last read or write, which may be newer than the controls snapshot.
	latest atomic.Pointer[errorStreakSnapshot]
}

type errorStreakSnapshot struct {
	billing.ErrorStreak

	readAt time.Time
}

// updateErrorStreak calls update with the current controls until its result is saved or it reports no change.
// A non-empty pauseReason also pauses charging.
func (s *Service) updateErrorStreak(ctx context.Context,
	update func(billing.Controls) (next *billing.ErrorStreak, pauseReason string, err error),
) error {
	select {
	case s.errorStreak.lock <- struct{}{}:
		defer func() { <-s.errorStreak.lock }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for {
		controls, err := s.config.Ledger.GetControls(ctx)
		if err != nil {
			return err
		}
		s.errorStreak.latest.Store(&errorStreakSnapshot{controls.ErrorStreak, time.Now()})
		next, pauseReason, err := update(controls)
		if err != nil || next == nil {
			return err
		}
		next.Revision = controls.ErrorStreak.Revision + 1
		saved, err := s.config.Ledger.SaveErrorStreak(ctx, *next, pauseReason)
		if err != nil {
			return err
		}
		if saved {
			s.errorStreak.latest.Store(&errorStreakSnapshot{*next, time.Now()})
			if pauseReason != "" {
				s.config.Log.Error("charging is paused; fix the Stripe account, then run `ehbilling resume`", zap.String("reason", pauseReason))
			}
			return nil
		}
	}
}

// getKnownErrorStreak returns the newest streak that this instance has read or written, without a query.
func (s *Service) getKnownErrorStreak() billing.ErrorStreak {
	snapshot, latest := s.controls.current.Load(), s.errorStreak.latest.Load()
	if latest != nil && (latest.Revision > snapshot.ErrorStreak.Revision || latest.readAt.After(snapshot.readAt)) {
		return latest.ErrorStreak
	}
	return snapshot.ErrorStreak
}

// endErrorStreakOnSuccess is a billing.Interceptor.
func (s *Service) endErrorStreakOnSuccess(ctx context.Context, operation billing.StripeOperation, send func() error) error {
	if err := send(); err != nil {
		return err
	}
	if s.getKnownErrorStreak().IsEndedBy(operation) {
		// The reply must reach the caller, and the next success repeats a failed update.
		_ = s.updateErrorStreak(ctx, func(controls billing.Controls) (*billing.ErrorStreak, string, error) {
			if !controls.ErrorStreak.IsEndedBy(operation) {
				return nil, "", nil
			}
			return new(controls.ErrorStreak.WithSuccess(operation)), "", nil
		})
	}
	return nil
}

// checkAccountError counts a rejection that is not about the customer. It pauses charging if that completes
// a streak, and reports whether charging is paused.
func (s *Service) checkAccountError(ctx context.Context, c billing.Charge, failure *billing.StripeError) (paused bool, err error) {
	var completesStreak bool
	err = s.updateErrorStreak(ctx, func(controls billing.Controls) (*billing.ErrorStreak, string, error) {
		next := controls.ErrorStreak.WithError(c, failure.ComputeSignature(), time.Now())
		switch paused, completesStreak = controls.Paused, next.IsAccountWide(); {
		case paused:
			return nil, "", nil
		case completesStreak:
			reason := fmt.Sprintf("%d customers in a row got the same Stripe error: %s", billing.AccountErrorCustomerCount, failure.Message)
			return new(next.WithPause()), reason, nil
		default:
			return &next, "", nil
		}
	})
	if err == nil && completesStreak {
		return true, s.holdRejectedCharges(ctx)
	}
	return paused, err
}

// holdRejectedCharges holds the charges that an account-wide error has failed, or is about to fail. It must follow
// the pause, or the housekeeping loop would resume them. That loop also calls it, in case an instance died in between.
func (s *Service) holdRejectedCharges(ctx context.Context) error {
	if len(s.getKnownErrorStreak().ChargeIDsToHold) == 0 {
		return nil
	}
	return s.updateErrorStreak(ctx, func(controls billing.Controls) (*billing.ErrorStreak, string, error) {
		streak := controls.ErrorStreak
		if len(streak.ChargeIDsToHold) == 0 {
			return nil, "", nil
		}
		rows, err := s.config.Ledger.GetCharges(ctx, streak.ChargeIDsToHold)
		for _, id := range streak.ChargeIDsToHold {
			for c := rows[id]; err == nil && (c.State.InProgress() || c.IsRejected()); {
				next := s.syncer.Hold(c, billing.PausedReason)
				if c.IsRejected() {
					next = next.WithNextAttempt()
				}
				c, _, err = s.syncer.WriteCharge(ctx, c, next, billing.HistoryEntry{Action: billing.ActionPaused})
			}
		}
		streak.ChargeIDsToHold = nil
		return &streak, "", err
	})
}
