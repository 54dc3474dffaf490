// Package reconcile compares the ledger with Stripe, and rebuilds it from Stripe's metadata.
//
// Invariant: it inserts and updates rows and cancels duplicate PaymentIntents, but
// never moves money. Stripe is the source of truth for what was paid.
package reconcile

import (
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/internal/intents"
	"github.com/ehbilling/ehbilling/internal/retry"
)

// Reconciler is created by packages payment and operator.
type Reconciler struct {
	Syncer  intents.Syncer
	Account intents.AccountChecker
	// Retry applies to each page of a list.
	Retry retry.Policy
}

// FailFastRetry is the policy of commands and of the periodic comparison. Its timeout covers a failover or a locked
// PaymentIntent. It does not retry authentication errors, which the payment steps retry until the key is fixed.
var FailFastRetry = retry.Policy{
	Timeout: 15 * time.Second,
	IsPermanent: func(err error) bool {
		return billing.IsPermanent(err) || billing.HasErrorKind(err, billing.KindUnauthorized, billing.KindNotFound, billing.KindInvalidRequest)
	},
}
