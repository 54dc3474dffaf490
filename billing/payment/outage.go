package payment

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/internal/retry"
	"github.com/ehbilling/ehbilling/internal/wait"
)

const (
	healthInterval = time.Second
	// failureTTL exceeds any retry delay, so an operation that is still failing never looks healthy.
	failureTTL = 4 * retry.MaxDelay
	// outageChargeCount keeps one bad charge, or a few lost replies, from making the instance unready.
	outageChargeCount = 8
)

// outageDetector tells an outage of a dependency from errors of single charges. It tracks each
// operation separately, because a missing permission or a full disk fails only some of them.
type outageDetector struct {
	mu         sync.Mutex
	operations map[string]operationStatus
}

type operationStatus struct {
	succeededAt, failedAt time.Time
	err                   error
	lastChargeID          string
	// chargeCount counts the changes of lastChargeID since the operation last succeeded.
	chargeCount int
}

// recordResult returns err, and counts it unless ctx has ended. An error without a chargeID is an outage by itself.
func (d *outageDetector) recordResult(ctx context.Context, operation, chargeID string, err error) error {
	if err != nil && ctx.Err() != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.operations == nil {
		d.operations = map[string]operationStatus{}
	}
	if err == nil {
		d.operations[operation] = operationStatus{succeededAt: time.Now()}
		return nil
	}
	status := d.operations[operation]
	switch {
	case chargeID == "" || billing.HasErrorKind(err, billing.KindUnauthorized):
		status.chargeCount = outageChargeCount
	case chargeID != status.lastChargeID:
		status.chargeCount++
	}
	status.failedAt, status.err, status.lastChargeID = time.Now(), err, chargeID
	d.operations[operation] = status
	return err
}

func (d *outageDetector) hasSucceededSince(operation string, since time.Time) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.operations[operation].succeededAt.After(since)
}

// findOutage reports whether any operation is failing, and returns the error if the failures amount to an outage.
func (d *outageDetector) findOutage() (failing bool, outage error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var firstOperation string // in alphabetical order, so that the reported error is stable
	for operation, status := range d.operations {
		if status.err == nil || time.Since(status.failedAt) > failureTTL {
			continue
		}
		failing = true
		if status.chargeCount >= outageChargeCount && (outage == nil || operation < firstOperation) {
			outage, firstOperation = status.err, operation
		}
	}
	return failing, outage
}

// newHealthInterceptor records each Stripe request of a charge. A reply about the charge itself, such as a decline, is a success.
func (s *Service) newHealthInterceptor(chargeID string) billing.Interceptor {
	return func(ctx context.Context, operation billing.StripeOperation, send func() error) error {
		err := send()
		if billing.HasErrorKind(err, billing.KindUnknown, billing.KindStored, billing.KindUnauthorized) {
			return s.stripeOutages.recordResult(ctx, string(operation), chargeID, err)
		}
		_ = s.stripeOutages.recordResult(ctx, string(operation), chargeID, nil)
		return err
	}
}

func (s *Service) reportHealth(dependency string, err error) {
	s.config.Report(dependency, "billing", err)
}

// runLedgerHealthLoop reports on an interval, so that callers with different results cannot make the health flap.
func (s *Service) runLedgerHealthLoop(ctx context.Context) {
	for wait.Sleep(ctx, healthInterval) {
		if s.controls.firstReadDone.Load() {
			_, outage := s.ledgerOutages.findOutage()
			s.reportHealth("ledger", outage)
		}
	}
}

// runStripeHealthLoop probes Stripe only while requests are failing, so an idle instance uses none of Stripe's monthly read limit.
func (s *Service) runStripeHealthLoop(ctx context.Context) {
	down := false
	for wait.Sleep(ctx, healthInterval) {
		failing, outage := s.stripeOutages.findOutage()
		if !failing && !down {
			continue
		}
		if outage == nil {
			_, outage = s.account.Probe(ctx)
			if _, fromStripe := errors.AsType[*billing.StripeError](outage); outage != nil && !fromStripe {
				continue
			}
			if billing.HasErrorKind(outage, billing.KindRateLimited, billing.KindBusy) {
				outage = nil
			}
		}
		down = outage != nil
		s.reportHealth("stripe", outage)
	}
}
