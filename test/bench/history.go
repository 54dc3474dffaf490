package main

import (
	"context"
	"fmt"
	"time"

	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/test/stack"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

const defaultScope = "default"

// newOrderHistoryWorkload times the charges of a customer who has pastPayments payments at Stripe. The instance
// rebuilds their ledger rows at startup.
func newOrderHistoryWorkload(pastPayments int) workload {
	return func(ctx context.Context, t *trial) error {
		const orders = 50
		if err := t.openStack(ctx, stack.Config{Partitions: 1, Settings: stack.Settings{"IDENTITY": "order"}}); err != nil {
			return err
		}
		usages := make([]stack.Usage, t.scaleCount(pastPayments)+orders)
		for i := range usages {
			usages[i] = stack.Usage{Order: fmt.Sprint("order-", i), Period: stack.Period, AmountMinor: 1000, Customer: "cus_regular"}
		}
		warmUpUsage := stack.Usage{Order: "warm", Period: stack.Period, AmountMinor: 1000, Customer: "cus_warm"}
		past, rules := usages[orders:], event.Rules{Scope: defaultScope, Identity: event.ByOrder}
		for i, usage := range past {
			t.seedPayment(usage, rules.ChargeID(usage.Order, usage.Period), time.Now().Add(time.Duration(i-len(past))*time.Minute))
		}
		if _, err := t.startInstance("a"); err != nil {
			return err
		}
		if err := t.publishAndWait(ctx, []stack.Usage{warmUpUsage}); err != nil {
			return err
		}
		t.Stripe.SetLatency(fastLatency)
		startTime := time.Now()
		if err := t.publishAndWait(ctx, usages[:orders]); err != nil {
			return err
		}
		payments := t.Stripe.Payments()
		payments = payments[len(payments)-orders:]
		t.report("ms per charge", toMilliseconds(payments[orders-1].At.Sub(startTime))/orders)
		t.report("ms to the first payment", toMilliseconds(payments[0].At.Sub(startTime)))
		return nil
	}
}

// seedPayment inserts a payment with ehbilling's metadata into the Stripe simulator, and returns its intent id.
func (t *trial) seedPayment(usage stack.Usage, chargeID string, at time.Time) string {
	t.ExpectPayment(usage)
	return t.Stripe.Seed(stripesim.Intent{
		Charge: chargeID, Customer: usage.Customer, Amount: usage.AmountMinor, Created: at,
		Metadata: map[string]string{
			"ehbilling_scope": defaultScope, "ehbilling_account": usage.Account, "ehbilling_order": usage.Order, "ehbilling_period": usage.Period,
		},
	})
}
