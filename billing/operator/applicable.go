package operator

import (
	"context"
	"errors"

	"github.com/ehbilling/ehbilling/billing"
)

// CanApply reports whether action would change c. It makes a dry run, so that it follows the action's own rules.
func (o *Operator) CanApply(ctx context.Context, action ChargeAction, c billing.Charge) (bool, error) {
	if action.isRelevant != nil && !action.isRelevant(c) {
		return false, nil
	}
	_, err := action.apply(o, ctx, c.ChargeID, ActionOptions{DryRun: true, TotalMinor: new(max(c.GetTotal().AmountMinor-1, 1))})
	if errors.Is(err, billing.ErrNotAllowed) {
		return false, nil
	}
	return err == nil, err
}

// isRefundable reports whether c is paid, and is not yet refunded and adjusted to zero.
func isRefundable(c billing.Charge) bool {
	return c.State == billing.Succeeded && (c.GetNetMinor() != 0 || c.GetTotal().AmountMinor != 0)
}

// AppliesTo reports whether the action is meant for a dead letter in that state and of that kind. It may still be rejected.
func (a DeadLetterAction) AppliesTo(deadLetter billing.DeadLetter) bool {
	return deadLetter.State == billing.DeadLetterOpen && (!a.DecodesEvent || a.IsCorrection == (deadLetter.ChargeID != ""))
}
