package operator

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/money"
)

// bulkBatchSize is the number of targets that are read, processed and yielded together.
const bulkBatchSize = 2000

// Bulk applies an Operator's actions to selections. Ledger must be the Operator's ledger.
type Bulk struct {
	*Operator

	Ledger *ledger.Ledger
}

// BulkOptions are the options of an action on a selection.
type BulkOptions struct {
	ActionOptions

	// Digest, unless empty, is the Selection.Digest of a preview. If the selection has another, nothing is changed.
	Digest string
	// MaxRows, unless zero, rejects a larger selection before anything is changed.
	MaxRows int
	// OnProgress, unless nil, is called concurrently, once for each target that was processed.
	OnProgress func()
}

// A Result is the outcome of an action on one charge or dead letter.
type Result struct {
	SelectedRow

	// Charges are the affected charges after the action. They may be missing if it was rejected.
	Charges []billing.Charge
	// Transfers is set for an action that can adjust a paid charge.
	Transfers Transfers
	// Rejection matches billing.ErrNotAllowed. It is nil if the action was applied.
	Rejection error
}

// A Summary totals Results.
type Summary struct {
	// Selection covers every result, including the rejected ones.
	Selection Selection
	// Applied counts results and sums their charges. Held counts and sums the charges that are now held.
	Applied, Held money.Tally
	Transfers     Transfers
	RejectedCount int
	// HasScheduled is true if a running instance will now collect any of the charges.
	HasScheduled bool
}

// Add includes result in the summary.
func (s *Summary) Add(result Result) {
	s.Selection.Add(result.SelectedRow)
	if result.Rejection != nil {
		s.RejectedCount++
		return
	}
	s.Applied.Count++
	s.Transfers.add(result.Transfers)
	for _, c := range result.Charges {
		request := c.GetRequest()
		s.Applied.Add(0, request.AmountMinor, request.Currency)
		s.HasScheduled = s.HasScheduled || c.State.InProgress()
		if c.State == billing.Held {
			s.Held.Add(1, c.AmountMinor, c.Currency)
		}
	}
}

// A target is a charge or dead letter to act on. Targets with the same orderingKey, normally
// the customer id, are processed in order, so that the cap per customer holds the latest ones.
type target struct {
	SelectedRow

	orderingKey string
}

// A bulkJob applies one action to many targets.
type bulkJob struct {
	targets iter.Seq2[target, error]
	apply   func(ctx context.Context, id string, options ActionOptions) ([]billing.Charge, error)
	// estimateTransfers, unless nil, is called with the charges of each result that was applied.
	estimateTransfers func(context.Context, []billing.Charge) (Transfers, error)
	// concurrency limits the ordering keys in progress, whose writes the ledger may commit together.
	concurrency int
	options     BulkOptions
}

// start checks the size and the digest, if they are given, before it returns the sequence of run.
func (j bulkJob) start(ctx context.Context) (_ iter.Seq2[Result, error], err error) {
	if j.options.Digest != "" || j.options.MaxRows > 0 {
		if j.targets, err = verifyTargets(j.targets, j.options.Digest, j.options.MaxRows); err != nil {
			return nil, err
		}
	}
	return j.run(ctx), nil
}

// run yields results in the order of the targets. An error other than a rejection
// ends the sequence, after the result of every target that was processed.
func (j bulkJob) run(ctx context.Context) iter.Seq2[Result, error] {
	return func(yield func(Result, error) bool) {
		var batch []target
		flushBatch := func() bool {
			results, err := j.processBatch(ctx, batch)
			batch = batch[:0]
			for _, result := range results {
				if result.ID != "" && !yield(result, nil) {
					return false
				}
			}
			if err != nil {
				yield(Result{}, err)
			}
			return err == nil
		}
		for next, err := range j.targets {
			if err != nil {
				yield(Result{}, fmt.Errorf("read the selection from the ledger: %w", err))
				return
			}
			if batch = append(batch, next); len(batch) == bulkBatchSize && !flushBatch() {
				return
			}
		}
		flushBatch()
	}
}

// processBatch returns the zero Result for each target that it did not process.
func (j bulkJob) processBatch(ctx context.Context, batch []target) ([]Result, error) {
	indexesByKey := map[string][]int{}
	for i, t := range batch {
		indexesByKey[t.orderingKey] = append(indexesByKey[t.orderingKey], i)
	}
	results := make([]Result, len(batch))
	j.options.controlsReads = &singleflight.Group{}
	// Actions get ctx, not groupCtx: a failure must not cancel those in flight, or the results would not match the ledger.
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(j.concurrency)
	for first, t := range batch {
		indexes := indexesByKey[t.orderingKey]
		if indexes[0] != first {
			continue
		}
		group.Go(func() error {
			for _, i := range indexes {
				if err := groupCtx.Err(); err != nil {
					return err
				}
				options := j.options.ActionOptions
				if j.options.Digest != "" {
					options.VerifiedRow = batch[i].SelectedRow
				}
				charges, err := j.apply(ctx, batch[i].ID, options)
				if err != nil && !errors.Is(err, billing.ErrNotAllowed) {
					return err
				}
				results[i] = Result{SelectedRow: batch[i].SelectedRow, Charges: charges, Rejection: err}
				if err == nil && j.estimateTransfers != nil {
					if results[i].Transfers, err = j.estimateTransfers(ctx, charges); err != nil {
						return err
					}
				}
				if j.options.OnProgress != nil {
					j.options.OnProgress()
				}
			}
			return nil
		})
	}
	return results, group.Wait()
}

// listExisting lists, oldest first, the rows that exist when iteration starts, so that an action excludes rows that arrive while it runs.
func listExisting[F, T any](ctx context.Context, list func(context.Context, F, ledger.Range) iter.Seq2[T, error], filter F,
	getNumber func(T) int64,
) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for newest, err := range list(ctx, filter, ledger.Range{NewestFirst: true, Limit: 1}) {
			if err != nil {
				yield(newest, err)
				return
			}
			list(ctx, filter, ledger.Range{Below: getNumber(newest) + 1})(yield)
		}
	}
}
