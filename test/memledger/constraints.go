package memledger

import (
	"fmt"
	"slices"

	"github.com/ehbilling/ehbilling/billing"
)

// checkConstraints applies the constraints of the charges table, under their names in the schema.
func checkConstraints(c billing.Charge) error {
	hasState := func(states ...billing.State) bool { return slices.Contains(states, c.State) }
	for _, constraint := range [...]struct {
		name      string
		satisfied bool
	}{
		{"attempt_holds_an_intent", c.IntentID != "" ||
			!hasState(billing.Prepared, billing.Succeeded, billing.Processing, billing.RequiresAction, billing.Declined)},
		{"charge_says_who_owes_for_when", (c.AccountID != "" || c.OrderID != "") && c.CustomerID != "" && c.Period != ""},
		{"closed_charge_holds_no_intent", c.IntentID == "" || !hasState(billing.PaidElsewhere, billing.Canceled, billing.Skipped)},
		{"only_a_decline_is_retried_by_schedule", c.RetryAt.IsZero() || hasState(billing.Declined)},
		{"only_a_payment_is_reversed", c.RefundedMinor == 0 && !c.Disputed || hasState(billing.Succeeded)},
		{"paid_exactly_when_it_has_a_time", !c.PaidAt.IsZero() == hasState(billing.Succeeded, billing.PaidElsewhere)},
		{"state_is_known", hasState(billing.States...)},
		{"zero_is_never_charged", c.AmountMinor > 0 || c.AmountMinor == 0 && hasState(billing.Skipped, billing.PaidElsewhere)},
	} {
		if !constraint.satisfied {
			return fmt.Errorf("the row violates check constraint %q", constraint.name)
		}
	}
	return nil
}
