package selector

import (
	"fmt"
	"strings"

	"github.com/ehbilling/ehbilling/billing/event"
)

// DefaultPaymentMethod stands for the customer's default payment method.
const DefaultPaymentMethod = "default"

// ValidatePaymentMethod returns an Error unless method is empty, DefaultPaymentMethod or a Stripe id.
func ValidatePaymentMethod(method string) error {
	if method == "" || method == DefaultPaymentMethod || strings.Contains(method, "_") && event.ValidateID(method) == nil {
		return nil
	}
	return Error{fmt.Errorf("invalid payment method %s: expected an id such as pm_123, or default", event.Quote(method))}
}
