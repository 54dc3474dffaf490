package payment

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/internal/wait"
)

// outcomePollInterval is how often a request reads the row of an attempt, which any instance may be running.
const outcomePollInterval = 200 * time.Millisecond

// linkAttempt is an attempt that a customer has started and is waiting for.
type linkAttempt struct{ chargeID, returnURL string }

// The methods below serve a payment link. Each takes the row that the caller read, and changes nothing if that row has changed,
// does not await the customer, or charging is paused. Each returns the page at Stripe that the customer must visit next, or "".

// PayWithSavedMethod starts an on-session attempt with the customer's current payment method.
func (s *Service) PayWithSavedMethod(ctx context.Context, c billing.Charge, urls billing.LinkURLs) (redirectURL string, err error) {
	if !c.HasLinkUsesLeft() {
		return "", nil
	}
	next := c.WithRetry()
	next.Collection.LinkUseCount++
	if _, err := s.startLinkAttempt(ctx, c, next, urls); err != nil {
		return "", err
	}
	return s.WaitForAttempt(ctx, c.ChargeID)
}

// OpenCheckout continues the charge's Checkout Session, or creates one. A charge has one at a time, so that
// a customer's return needs no parameter, and cannot be replayed once its card is used.
func (s *Service) OpenCheckout(ctx context.Context, c billing.Charge, urls billing.LinkURLs) (redirectURL string, err error) {
	if controls, err := s.waitForChargeControls(ctx, c); err != nil || controls.Paused || !c.AwaitsCustomer() {
		return "", err
	}
	switch session, err := s.getCheckoutSession(ctx, c); {
	case err != nil || session.URL != "":
		return session.URL, err
	case session.MethodID != "": // the customer saved a card and did not return
		return s.payWithNewCard(ctx, c, session, urls)
	case !c.HasLinkUsesLeft():
		return "", nil
	}
	session, err := s.linkStripe.CreateCheckoutSession(ctx, c, urls)
	if err != nil {
		return "", err
	}
	next := c
	next.Attempt++ // so that a concurrent write cannot overwrite the count
	next.Collection.SessionID, next.Collection.LinkUseCount = session.ID, c.Collection.LinkUseCount+1
	current, written, err := s.syncer.WriteCharge(ctx, c, next, billing.HistoryEntry{})
	if err == nil && !written { // a second click may have stored its own session
		session, err = s.getCheckoutSession(ctx, current)
	}
	if err != nil || !current.AwaitsCustomer() || current.CustomerID != c.CustomerID {
		return "", err
	}
	return session.URL, nil
}

// FinishCheckout starts an on-session attempt if Stripe reports that the charge's Checkout Session saved a card.
func (s *Service) FinishCheckout(ctx context.Context, c billing.Charge, urls billing.LinkURLs) (redirectURL string, err error) {
	session, err := s.getCheckoutSession(ctx, c)
	if err != nil || session.MethodID == "" {
		return "", err
	}
	return s.payWithNewCard(ctx, c, session, urls)
}

// FinishAuthentication records the status of the charge's PaymentIntent, also while charging is paused.
func (s *Service) FinishAuthentication(ctx context.Context, c billing.Charge, _ billing.LinkURLs) (redirectURL string, err error) {
	if c.IntentID == "" {
		return "", nil
	}
	return "", s.syncer.SyncIntent(ctx, c.IntentID, false)
}

// WaitForAttempt blocks while an attempt that a link started is in progress, and returns the bank's page if it needs authentication.
func (s *Service) WaitForAttempt(ctx context.Context, chargeID string) (redirectURL string, err error) {
	for {
		c, err := s.config.Ledger.GetCharge(ctx, chargeID)
		switch {
		case err != nil || !c.Collection.ViaLink:
			return "", err
		case c.State == billing.RequiresAction:
			if controls, err := s.waitForChargeControls(ctx, c); err != nil || controls.Paused {
				return "", err
			}
			return s.linkStripe.GetAuthenticationURL(ctx, c.IntentID)
		case !c.State.InProgress() || !wait.Sleep(ctx, outcomePollInterval):
			return "", nil
		}
	}
}

// getCheckoutSession returns the zero value unless the charge awaits its customer, and has a session for that customer.
func (s *Service) getCheckoutSession(ctx context.Context, c billing.Charge) (billing.CheckoutSession, error) {
	if c.Collection.SessionID == "" || !c.AwaitsCustomer() {
		return billing.CheckoutSession{}, nil
	}
	switch session, err := s.linkStripe.GetCheckoutSession(ctx, c.Collection.SessionID); {
	case billing.HasErrorKind(err, billing.KindNotFound):
		return billing.CheckoutSession{}, nil
	case err != nil || session.CustomerID != c.CustomerID:
		return billing.CheckoutSession{}, err
	default:
		return session, nil
	}
}

func (s *Service) payWithNewCard(ctx context.Context, c billing.Charge, session billing.CheckoutSession, urls billing.LinkURLs) (string, error) {
	next := c.WithRetry()
	next.Collection.SessionID, next.Collection.CardID, next.Collection.BypassedMethodID = "", session.MethodID, session.DefaultMethodID
	started, err := s.startLinkAttempt(ctx, c, next, urls)
	if err != nil {
		return "", err
	}
	// A customer with two saved methods and no default could not be charged in the next period.
	if started && session.DefaultMethodID == "" && c.PaymentMethodID == "" {
		if err := s.linkStripe.SetDefaultMethod(ctx, c.CustomerID, session.MethodID); err != nil {
			s.config.Log.Warn("could not make a new card the customer's default", zap.String("charge", c.ChargeID), zap.Error(err))
		}
	}
	return s.WaitForAttempt(ctx, c.ChargeID)
}

// startLinkAttempt runs the hold rules for next, as for any retry, and passes the charge to runLinkLoop.
// If this instance stops first, the sweeper finishes the attempt off session.
func (s *Service) startLinkAttempt(ctx context.Context, c, next billing.Charge, urls billing.LinkURLs) (started bool, err error) {
	controls, err := s.waitForChargeControls(ctx, c)
	if err != nil || controls.Paused || !c.AwaitsCustomer() {
		return false, err
	}
	writer := s.syncer.Writer
	writer.Lease, next.Collection.ViaLink = s.config.ChargeLease, true
	if c, started, err = writer.ScheduleCharge(ctx, c, next, billing.ActionLinkUsed, controls.Controls); !started || !c.State.InProgress() {
		return started, err
	}
	select {
	case s.linkAttempts <- linkAttempt{c.ChargeID, urls.AfterBank}:
		return true, nil
	case <-ctx.Done():
		return true, ctx.Err()
	}
}

// runLinkLoop runs the payment steps apart from the customer's request, so that a disconnect interrupts none and a drain waits for each.
func (s *Service) runLinkLoop(ctx context.Context, runtime Runtime) {
	var workers sync.WaitGroup
	defer workers.Wait()
	for {
		select {
		case <-ctx.Done():
			return
		case attempt := <-s.linkAttempts:
			workers.Go(func() {
				defer s.inFlight.add(attempt.chargeID)()
				// It has no lane, because the customer should not wait for their own queued events.
				_ = runtime.Do(ctx, "", func(ctx context.Context, guard Guard) error { return s.runLinkAttempt(ctx, guard, attempt) })
			})
		}
	}
}

func (s *Service) runLinkAttempt(ctx context.Context, guard Guard, attempt linkAttempt) error {
	job := s.newChargeJob(attempt.chargeID, guard)
	job.returnURL = attempt.returnURL
	job.permit.RaisePriority()
	return job.retryOrDefer(ctx, func() error {
		c, err := job.syncer.Ledger.GetCharge(ctx, attempt.chargeID)
		if err != nil || !c.Collection.ViaLink {
			return err
		}
		return job.resumeCharge(ctx, c)
	})
}

// sendConfirm confirms off session, unless this job's customer started the row's attempt.
func (j *chargeJob) sendConfirm(ctx context.Context, c billing.Charge) (billing.Intent, error) {
	if j.returnURL != "" && c.Collection.ViaLink {
		return j.stripe.ConfirmIntentOnSession(ctx, c, j.returnURL)
	}
	return j.stripe.ConfirmIntent(ctx, c)
}
