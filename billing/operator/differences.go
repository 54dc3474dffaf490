package operator

import (
	"context"
	"slices"
	"strings"

	"github.com/ehbilling/ehbilling/billing"
)

// AcknowledgeDifferences accepts the stored differences of the given charge or payment ids, so that comparisons stop
// reporting them, and returns those that were not yet acknowledged. It changes nothing unless every id has a difference.
func (o *Operator) AcknowledgeDifferences(ctx context.Context, ids []string, options ActionOptions) ([]billing.Difference, error) {
	if strings.TrimSpace(options.Note) == "" {
		return nil, billing.NewNotAllowedError("cannot acknowledge a difference without a note that says why it is acceptable")
	}
	stored, err := o.syncer.Ledger.ListDifferences(ctx, "")
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		if !slices.ContainsFunc(stored, func(d billing.Difference) bool { return d.ChargeID == id || d.PaymentID == id }) {
			return nil, billing.NewNotAllowedError("cannot acknowledge %s: it has no recorded difference; run `ehbilling reconcile` to list them", id)
		}
	}
	selected := slices.DeleteFunc(stored, func(d billing.Difference) bool {
		return d.IsAcknowledged() || !slices.Contains(ids, d.ChargeID) && !slices.Contains(ids, d.PaymentID)
	})
	if options.DryRun {
		return selected, nil
	}
	for i, d := range selected {
		if err := o.syncer.Ledger.AcknowledgeDifference(ctx, d.DifferenceKey, o.syncer.Actor, options.Note); err != nil {
			return selected[:i], err
		}
	}
	return selected, nil
}
