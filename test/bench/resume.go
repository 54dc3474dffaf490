package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ehbilling/ehbilling/test/stack"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

// newResumeWorkload pauses charging, and holds orderCount orders of one customer and then one order each of 100 other
// customers. It times resume under a cap for each customer, and the payments of the other customers.
func newResumeWorkload(orderCount int) workload {
	return func(ctx context.Context, t *trial) error {
		const backlogCustomer = "cus_backlog"
		err := t.openStack(ctx, stack.Config{
			Partitions: 1,
			Stripe:     stripesim.Config{Latency: realisticLatency, Limits: stripeLimits},
			Settings:   stack.Settings{"IDENTITY": "order", "STRIPE_RATE": "60", "CAP_PER_CUSTOMER_PERIOD": "usd:100000000"},
		})
		if err != nil {
			return err
		}
		var usages []stack.Usage
		for range t.scaleCount(orderCount) {
			usages = append(usages, stack.NewUsage(backlogCustomer, 1000))
		}
		others := stack.NewUsages("other", 100)
		usages = append(usages, others...)
		for i := range usages {
			usages[i].Order = fmt.Sprint("order-", i)
		}
		for _, command := range []string{"migrate", "pause"} {
			if result, err := t.Exec(ctx, stack.Command{Args: []string{command}}); err != nil || result.Err() != nil {
				return errors.Join(err, result.Err())
			}
		}
		if _, err := t.startInstance("a"); err != nil {
			return err
		}
		if err := t.publishUsages(ctx, usages, t.partitionRoundRobin); err != nil {
			return err
		}
		if err := t.waitForCheckpoints(ctx); err != nil {
			return err
		}
		if err := t.timeCommand(ctx, "resume", "resume", "--yes"); err != nil {
			return err
		}
		err = t.WaitUntil(ctx, func(context.Context) error {
			unpaidCount := len(others)
			for _, payment := range t.Stripe.Payments() {
				if payment.Customer != backlogCustomer {
					unpaidCount--
				}
			}
			if unpaidCount > 0 {
				return fmt.Errorf("%d other customers have not paid", unpaidCount)
			}
			return nil
		})
		if err != nil {
			return err
		}
		// The time before the first payment is only the wait for the next sweep.
		t.report("seconds from the first payment until the other customers have paid", time.Since(t.Stripe.Payments()[0].At).Seconds())
		return nil
	}
}
