package payment

import (
	"context"

	"github.com/ehbilling/ehbilling/billing"
)

// methodSelection is the payment method of an attempt, or the reason why there is none.
type methodSelection struct {
	id     string
	reason billing.Reason
}

// selectMethod returns the result of Charge.SelectMethodID, else the customer's only saved method.
// Only the last needs a request. intent must have its customer expanded.
func (j *chargeJob) selectMethod(ctx context.Context, c billing.Charge, intent billing.Intent) (methodSelection, error) {
	if id := c.SelectMethodID(intent.DefaultMethodID); id != "" {
		return methodSelection{id: id}, nil
	}
	ids, err := j.stripe.ListPaymentMethodIDs(ctx, c.CustomerID, 2)
	reason := noDefaultMethodReason
	switch failure := billing.AsStripeError(err, billing.KindNotFound, billing.KindInvalidRequest); {
	case failure != nil:
		reason.Text += ", and their saved methods cannot be listed: " + failure.Message
	case err != nil:
		return methodSelection{}, err
	case len(ids) == 1:
		return methodSelection{id: ids[0]}, nil
	case len(ids) > 1:
		reason.Text += ", and has several saved methods; make one of them the default"
	}
	return methodSelection{reason: reason}, nil
}

var noDefaultMethodReason = billing.Reason{Code: billing.ReasonNoPaymentMethod, Text: "the customer has no default payment method"}

// getNoMethodReason returns the reason that attachIntent stored with an empty MethodID, unless another has replaced it.
func getNoMethodReason(c billing.Charge) billing.Reason {
	if c.ReasonCode == billing.ReasonNoPaymentMethod {
		return billing.Reason{Code: c.ReasonCode, Text: c.Reason}
	}
	return noDefaultMethodReason
}

// replaceIntent cancels a PaymentIntent that rejected the payment method's type, so that reuseIntent creates another.
// The allowed types are fixed at creation, and the account may have enabled this one since.
func (j *chargeJob) replaceIntent(ctx context.Context, c billing.Charge, requestID string) (billing.Charge, error) {
	// The row is written first, because a prepared charge whose PaymentIntent is canceled becomes failed.
	next := c.WithNextAttempt().MarkInProgress(j.syncer.Lease)
	c, written, err := j.syncer.WriteCharge(ctx, c, next, billing.HistoryEntry{Action: billing.ActionRekeyed, RequestID: requestID})
	if !written {
		return c, err
	}
	return c, j.syncer.CancelIntents(ctx, []billing.Intent{{ID: c.IntentID}}, "", billing.CancelDuplicate)
}
