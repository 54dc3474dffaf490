package operator

import (
	"context"
	"iter"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger"
)

// PurgeAction names the action of PurgeDeadLetters.
var PurgeAction = ActionNames{Name: "purge", Verb: "purge", PastTense: "purged"}

// PurgeDeadLetters returns a sequence that deletes, as it is iterated, each discarded dead letter that was last seen before the given time.
func (b Bulk) PurgeDeadLetters(ctx context.Context, lastSeenBefore time.Time, options BulkOptions) (iter.Seq2[Result, error], error) {
	discarded := listExisting(ctx, b.Ledger.ListDeadLetters, ledger.DeadLetterFilter{State: billing.DeadLetterDiscarded},
		func(row ledger.DeadLetterSummary) int64 { return row.Number })
	return bulkJob{
		concurrency: 16,
		options:     options,
		targets: func(yield func(target, error) bool) {
			for row, err := range discarded {
				if (err != nil || row.LastSeen.Before(lastSeenBefore)) && !yield(target{SelectedRow{ID: row.ID, ReasonCode: row.ReasonCode}, row.ID}, err) {
					return
				}
			}
		},
		apply: func(ctx context.Context, id string, options ActionOptions) ([]billing.Charge, error) {
			if options.DryRun {
				return nil, nil
			}
			purged, err := b.Ledger.PurgeDeadLetter(ctx, id, lastSeenBefore)
			if err == nil && !purged {
				err = billing.NewNotAllowedError("dead letter %s was read again or deleted after it was selected", id)
			}
			return nil, err
		},
	}.start(ctx)
}
