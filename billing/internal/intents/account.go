package intents

import (
	"context"
	"fmt"

	"github.com/ehbilling/ehbilling/billing"
)

// AccountChecker detects an API key for another Stripe account than the ledger's. With such a key every object looks missing.
type AccountChecker struct {
	Ledger billing.ChargeStore
	// Stripe must not be decorated with this checker's Intercept.
	Stripe billing.Stripe
}

// CheckAccount reads a PaymentIntent that the ledger has as paid. It reports false if the ledger has none yet.
func (a AccountChecker) CheckAccount(ctx context.Context) (accountKnown bool, err error) {
	intentID, err := a.Ledger.FindPaidIntentID(ctx)
	if err != nil || intentID == "" {
		return false, err
	}
	_, err = a.Stripe.GetIntent(ctx, intentID, billing.ExpandNone)
	if billing.HasErrorKind(err, billing.KindNotFound) {
		err = &billing.StripeError{Kind: billing.KindUnauthorized, Message: fmt.Sprintf(
			"EHBILLING_STRIPE_API_KEY is for another account: it cannot read %s, which the ledger has as paid", intentID)}
	}
	return true, err
}

// Probe makes one read request, to check that Stripe is available and accepts the key for the ledger's account.
func (a AccountChecker) Probe(ctx context.Context) (accountKnown bool, err error) {
	if accountKnown, err = a.CheckAccount(ctx); err != nil || accountKnown {
		return accountKnown, err
	}
	_, err = a.Stripe.ListIntents(ctx, billing.ListQuery{Limit: 1})
	return false, err
}

// Intercept is a billing.Interceptor that returns a KindNotFound error only after CheckAccount has passed with the same key.
func (a AccountChecker) Intercept(ctx context.Context, _ billing.StripeOperation, send func() error) error {
	keyID := a.Stripe.KeyID()
	err := send()
	if !billing.HasErrorKind(err, billing.KindNotFound) {
		return err
	}
	if _, accountErr := a.CheckAccount(ctx); accountErr != nil {
		return accountErr
	}
	if keyID != a.Stripe.KeyID() {
		return &billing.StripeError{Kind: billing.KindBusy, Message: "the API key changed during the request"}
	}
	return err
}
