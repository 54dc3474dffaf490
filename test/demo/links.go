package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/ehbilling/ehbilling/test/stack"
)

// printLinks prints the payment link of one customer who must authenticate, and of one whose card was declined.
func (d *demo) printLinks(ctx context.Context) error {
	d.printLine("\nPayment links, with a simulated bank and Checkout:")
	for _, state := range []string{"requires_action", "declined"} {
		charges, err := d.ListCharges(ctx, "--state", state, "--limit", "1")
		if err != nil || len(charges) == 0 {
			return cmp.Or(err, fmt.Errorf("no charge has the state %s", state))
		}
		result, err := d.Exec(ctx, stack.Command{Args: []string{"charges", "link", charges[0].ID}})
		if err := cmp.Or(err, result.Err()); err != nil {
			return err
		}
		d.printLine("%-16s %s", state, strings.TrimSpace(result.Stdout))
	}
	return nil
}
