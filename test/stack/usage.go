package stack

import (
	"encoding/json/v2"
	"fmt"
	"strings"
)

// Period is the billing period of NewUsage and NewUsages.
const Period = "2026-10"

// Usage is a valid billing event.
type Usage struct {
	Account       string `json:"accountId,omitzero"`
	Order         string `json:"orderId,omitzero"`
	Period        string `json:"billingPeriod"` // as the ledger stores it: 2026-10 or 2026-10-31
	AmountMinor   int64  `json:"amountCents"`
	Currency      string `json:"currency,omitzero"` // ComparePayments treats empty as usd
	Customer      string `json:"stripeCustomerId"`
	PaymentMethod string `json:"paymentMethodId,omitzero"`
	Units         int64  `json:"unitsConsumed,omitzero"`
}

// NewUsage returns an event whose account is derived from customer: cus_ada has the account acc-ada.
func NewUsage(customer string, amountMinor int64) Usage {
	return Usage{Account: "acc-" + strings.TrimPrefix(customer, "cus_"), Period: Period, AmountMinor: amountMinor, Customer: customer}
}

// NewUsages returns count events with distinct amounts, for the customers cus_<prefix>0, cus_<prefix>1 and so on.
func NewUsages(prefix string, count int) []Usage {
	usages := make([]Usage, count)
	for i := range usages {
		usages[i] = NewUsage(fmt.Sprintf("cus_%s%d", prefix, i), int64(1000+i))
	}
	return usages
}

// Message encodes the usage as JSON, with its customer as the partition key.
func (u Usage) Message() Message {
	body, err := json.Marshal(u)
	if err != nil {
		panic(err) // Marshal fails only on invalid UTF-8; build a Message directly to send that.
	}
	return Message{Key: u.Customer, Body: body}
}
