package billing

import (
	"context"
	"errors"
)

// StripeOperation names a Stripe endpoint. Its value is a metric label.
type StripeOperation string

// The endpoints that ehbilling calls.
const (
	OpCreateIntent   StripeOperation = "create"
	OpListIntents    StripeOperation = "list"
	OpConfirmIntent  StripeOperation = "confirm"
	OpGetIntent      StripeOperation = "read"
	OpCancelIntent   StripeOperation = "cancel"
	OpListCharges    StripeOperation = "list_payments"
	OpCreateRefund   StripeOperation = "refund"
	OpListRefunds    StripeOperation = "list_refunds"
	OpListDisputes   StripeOperation = "list_disputes"
	OpListMethods    StripeOperation = "list_methods"
	OpCreateSession  StripeOperation = "create_checkout"
	OpGetSession     StripeOperation = "read_checkout"
	OpUpdateCustomer StripeOperation = "update_customer"
)

// Interceptor runs around each Stripe request, and calls send to make it.
// Rate limiting, metrics, health tracking and the account check are interceptors.
type Interceptor func(ctx context.Context, operation StripeOperation, send func() error) error

// InterceptStripe decorates a client. The first interceptor is the outermost.
func InterceptStripe(next Stripe, interceptors ...Interceptor) Stripe {
	return &interceptedStripe{next, interceptors}
}

// InterceptPaymentStripe is InterceptStripe for a client that can move money.
func InterceptPaymentStripe(next PaymentStripe, interceptors ...Interceptor) PaymentStripe {
	return &interceptedPaymentStripe{interceptedStripe{next, interceptors}, next}
}

func intercept[T any](ctx context.Context, chain []Interceptor, operation StripeOperation, request func() (T, error)) (reply T, err error) {
	err = runInterceptors(ctx, chain, operation, func() (err error) {
		reply, err = request()
		if failure, ok := errors.AsType[*StripeError](err); ok {
			if failure.Kind == KindUnknown && ctx.Err() != nil {
				return ctx.Err() // the caller gave up, which says nothing about Stripe
			}
			failure.Operation = operation
		}
		return err
	})
	return reply, err
}

func runInterceptors(ctx context.Context, chain []Interceptor, operation StripeOperation, send func() error) error {
	if len(chain) == 0 {
		return send()
	}
	return chain[0](ctx, operation, func() error { return runInterceptors(ctx, chain[1:], operation, send) })
}

type interceptedStripe struct {
	next  Stripe
	chain []Interceptor
}

func (s *interceptedStripe) KeyID() string { return s.next.KeyID() }
func (s *interceptedStripe) Mode() string  { return s.next.Mode() }

func (s *interceptedStripe) CancelIntent(ctx context.Context, intentID string, reason CancelReason) (Intent, error) {
	return intercept(ctx, s.chain, OpCancelIntent, func() (Intent, error) { return s.next.CancelIntent(ctx, intentID, reason) })
}

func (s *interceptedStripe) GetIntent(ctx context.Context, intentID string, expansion Expansion) (Intent, error) {
	return intercept(ctx, s.chain, OpGetIntent, func() (Intent, error) { return s.next.GetIntent(ctx, intentID, expansion) })
}

func (s *interceptedStripe) ListIntents(ctx context.Context, query ListQuery) (Page[Intent], error) {
	return intercept(ctx, s.chain, OpListIntents, func() (Page[Intent], error) { return s.next.ListIntents(ctx, query) })
}

func (s *interceptedStripe) ListCharges(ctx context.Context, query ListQuery) (Page[Payment], error) {
	return intercept(ctx, s.chain, OpListCharges, func() (Page[Payment], error) { return s.next.ListCharges(ctx, query) })
}

func (s *interceptedStripe) ListRefunds(ctx context.Context, query ListQuery) (Page[Reversal], error) {
	return intercept(ctx, s.chain, OpListRefunds, func() (Page[Reversal], error) { return s.next.ListRefunds(ctx, query) })
}

func (s *interceptedStripe) ListDisputes(ctx context.Context, query ListQuery) (Page[Reversal], error) {
	return intercept(ctx, s.chain, OpListDisputes, func() (Page[Reversal], error) { return s.next.ListDisputes(ctx, query) })
}

type interceptedPaymentStripe struct {
	interceptedStripe

	payments PaymentStripe
}

func (s *interceptedPaymentStripe) CreateIntent(ctx context.Context, scope string, charge Charge) (Intent, error) {
	return intercept(ctx, s.chain, OpCreateIntent, func() (Intent, error) { return s.payments.CreateIntent(ctx, scope, charge) })
}

func (s *interceptedPaymentStripe) ListPaymentMethodIDs(ctx context.Context, customerID string, limit int) ([]string, error) {
	return intercept(ctx, s.chain, OpListMethods, func() ([]string, error) { return s.payments.ListPaymentMethodIDs(ctx, customerID, limit) })
}

func (s *interceptedPaymentStripe) ConfirmIntent(ctx context.Context, charge Charge) (Intent, error) {
	return intercept(ctx, s.chain, OpConfirmIntent, func() (Intent, error) { return s.payments.ConfirmIntent(ctx, charge) })
}

func (s *interceptedPaymentStripe) ConfirmIntentOnSession(ctx context.Context, charge Charge, returnURL string) (Intent, error) {
	return intercept(ctx, s.chain, OpConfirmIntent, func() (Intent, error) { return s.payments.ConfirmIntentOnSession(ctx, charge, returnURL) })
}

func (s *interceptedPaymentStripe) GetAuthenticationURL(ctx context.Context, intentID string) (string, error) {
	return intercept(ctx, s.chain, OpGetIntent, func() (string, error) { return s.payments.GetAuthenticationURL(ctx, intentID) })
}

func (s *interceptedPaymentStripe) CreateCheckoutSession(ctx context.Context, charge Charge, urls LinkURLs) (CheckoutSession, error) {
	return intercept(ctx, s.chain, OpCreateSession, func() (CheckoutSession, error) { return s.payments.CreateCheckoutSession(ctx, charge, urls) })
}

func (s *interceptedPaymentStripe) GetCheckoutSession(ctx context.Context, sessionID string) (CheckoutSession, error) {
	return intercept(ctx, s.chain, OpGetSession, func() (CheckoutSession, error) { return s.payments.GetCheckoutSession(ctx, sessionID) })
}

func (s *interceptedPaymentStripe) SetDefaultMethod(ctx context.Context, customerID, methodID string) error {
	_, err := intercept(ctx, s.chain, OpUpdateCustomer, func() (any, error) { return nil, s.payments.SetDefaultMethod(ctx, customerID, methodID) })
	return err
}

func (s *interceptedPaymentStripe) CreateRefund(ctx context.Context, request RefundRequest) (Reversal, error) {
	return intercept(ctx, s.chain, OpCreateRefund, func() (Reversal, error) { return s.payments.CreateRefund(ctx, request) })
}
