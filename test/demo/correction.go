package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/ehbilling/ehbilling/billing/money"
	"github.com/ehbilling/ehbilling/test/stack"
)

// runCorrection sends a paid event again with a lower amount, applies it, and waits for the one refund.
func (d *demo) runCorrection(ctx context.Context, paid stack.Usage) error {
	const differenceMinor = 500
	corrected := paid
	corrected.AmountMinor -= differenceMinor
	d.printLine("\n%s was overcharged. Sending its event again, with %s instead of %s.",
		paid.Account, money.Format(corrected.AmountMinor, "usd"), money.Format(paid.AmountMinor, "usd"))
	if err := d.Send(ctx, corrected.Message()); err != nil {
		return err
	}
	if err := d.WaitUntil(ctx, d.CheckIdle); err != nil {
		return err
	}
	args := []string{"dead-letters", "apply", "--customer", paid.Customer, "--include-paid", "--yes"}
	d.printLine("$ ehbilling %s", strings.Join(args, " "))
	result, err := d.Exec(ctx, stack.Command{Args: args})
	if err != nil || result.Err() != nil {
		return fmt.Errorf("apply the correction: %w", cmp.Or(err, result.Err()))
	}
	return d.WaitUntil(ctx, func(context.Context) error {
		refunds := d.Stripe.Refunds()
		if len(refunds) != 1 || refunds[0].Amount != differenceMinor {
			return fmt.Errorf("expected one refund of %d, but Stripe has %v", differenceMinor, refunds)
		}
		d.printLine("Stripe refunded %s to %s.", money.Format(refunds[0].Amount, "usd"), refunds[0].Customer)
		return nil
	})
}
