package payment

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/internal/intents"
	"github.com/ehbilling/ehbilling/billing/internal/store"
	"github.com/ehbilling/ehbilling/billing/stripe"
	"github.com/ehbilling/ehbilling/internal/wait"
)

const (
	// maxRekeyWait is the longest that a charge waits in its lane for a new idempotency key. The sweeper does longer waits.
	maxRekeyWait = 15 * time.Second
	// failuresBeforeProbing takes about ten seconds of retries, which a transient error rarely outlasts.
	failuresBeforeProbing = 8
	// isolatedFailureLimit is how often a charge must then fail while Stripe is healthy before it is deferred.
	isolatedFailureLimit = 2
)

// chargeJob is one goroutine's work on one charge, started by an event or by the sweeper.
type chargeJob struct {
	service  *Service
	chargeID string
	guard    Guard
	// event is nil unless an event started the job.
	event *DecodedEvent
	// stripe and syncer share permit, and report their errors to the service's outage detector.
	stripe billing.PaymentStripe
	syncer intents.Syncer
	permit *stripe.Permit
	// adjustment is kept between retries. It is nil until the job finds an open adjustment.
	adjustment *adjustmentJob
	// createdIntentID is the latest PaymentIntent that this job created.
	createdIntentID string
	// isPoll is set while the job is only a poll, which has no lane and must not run another job's attempt.
	isPoll bool
	// returnURL is set if a customer started the job through a payment link.
	returnURL string
}

func (s *Service) newChargeJob(chargeID string, guard Guard) *chargeJob {
	job := &chargeJob{service: s, chargeID: chargeID, guard: guard, syncer: s.syncer, permit: s.limiter.NewPermit()}
	job.stripe = billing.InterceptPaymentStripe(s.config.Stripe,
		s.endErrorStreakOnSuccess, s.newHealthInterceptor(chargeID), s.account.Intercept, job.permit.Intercept)
	job.syncer.Stripe, job.syncer.Lease = job.stripe, s.config.ChargeLease
	job.syncer.CheckAccountError = s.checkAccountError
	return job
}

// retryOrDefer retries operation until it succeeds. If it keeps failing while Stripe serves other
// requests, the charge is deferred to the sweeper, so that it cannot stall its partition.
func (j *chargeJob) retryOrDefer(ctx context.Context, operation func() error) error {
	var (
		failureCount, isolatedFailureCount int
		firstFailureAt                     time.Time
	)
	s := j.service
	return s.retry.Do(ctx, func() error {
		// The probe comes first, so that the last failure of an outage is not attributed to the charge.
		if failureCount >= failuresBeforeProbing {
			if _, err := s.account.Probe(ctx); err != nil {
				isolatedFailureCount = 0
				return err
			}
		}
		err := operation()
		j.permit.Release()
		failure, ok := errors.AsType[*billing.StripeError](err)
		if !ok || billing.HasErrorKind(err, billing.KindBusy, billing.KindRateLimited, billing.KindUnauthorized) {
			return err
		}
		if failureCount++; failureCount == 1 {
			firstFailureAt = time.Now()
		}
		// With one lane, or no other work, no other request can show that the endpoint works.
		timedOut := time.Since(firstFailureAt) > s.config.ChargeLease
		if failureCount > failuresBeforeProbing && (timedOut || s.stripeOutages.hasSucceededSince(string(failure.Operation), firstFailureAt)) {
			isolatedFailureCount++
		}
		if isolatedFailureCount >= isolatedFailureLimit || time.Until(failure.RetryAt) > maxRekeyWait {
			return j.deferToSweeper(ctx, failure)
		}
		if !failure.RetryAt.IsZero() {
			wait.Sleep(ctx, time.Until(failure.RetryAt))
		}
		return err
	})
}

// deferToSweeper makes the row due again at failure.RetryAt, or else after a delay that grows with its age.
func (j *chargeJob) deferToSweeper(ctx context.Context, failure *billing.StripeError) error {
	c, err := j.syncer.Ledger.GetCharge(ctx, j.chargeID)
	if err != nil || !c.Exists() {
		return errors.Join(err, store.ErrRowLost)
	}
	if c.DueAt.IsZero() && !c.State.InProgress() {
		return nil
	}
	next, entry := c, billing.HistoryEntry{}
	// A history entry sets ChangedAt, from which the wait for a new key is measured, so it must not be repeated during that wait.
	if c.State.InProgress() && (failure.RetryAt.IsZero() || c.ReasonCode != billing.ReasonStripeError) {
		next = c.WithState(c.State, billing.Reason{Code: billing.ReasonStripeError, Text: failure.Error()})
		entry = billing.HistoryEntry{Action: billing.ActionDeferred, RequestID: failure.RequestID}
	}
	next.DueAt = time.Now().Add(j.syncer.ComputeDelay(time.Since(c.CreatedAt), time.Hour))
	if !failure.RetryAt.IsZero() {
		next.DueAt = failure.RetryAt
	}
	_, _, err = j.syncer.WriteCharge(ctx, c, next, entry)
	j.syncer.Log.Warn("a charge keeps failing, and is deferred to the sweeper", zap.String("charge", c.ChargeID),
		store.OptionalField("event", j.syncer.Origin), store.OptionalField("stripeRequest", failure.RequestID), zap.Error(failure))
	return err
}
