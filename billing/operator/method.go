package operator

import (
	"cmp"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/selector"
)

// replacePaymentMethod keeps the event's method in ReplacedMethodID, so that a redelivery of the event is still a duplicate.
func replacePaymentMethod(c billing.Charge, method string) (billing.Charge, error) {
	if method == "" {
		return c, nil
	}
	if err := selector.ValidatePaymentMethod(method); err != nil {
		return c, billing.NewNotAllowedError("cannot retry charge %s: %s", c.ChargeID, err)
	}
	c.ReplacedMethodID, c.PaymentMethodID = cmp.Or(c.ReplacedMethodID, c.PaymentMethodID), method
	if method == selector.DefaultPaymentMethod {
		c.PaymentMethodID = ""
	}
	return c.WithoutLinkCard(), nil
}
