package service

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/payment"
	"github.com/ehbilling/ehbilling/processor"
	"github.com/ehbilling/ehbilling/shutdown"
)

// NewHandler returns a handler that makes one call for each record of an event. The lane is the Stripe
// customer, so one customer's charges run in order and do not delay those of other customers.
func NewHandler(payments *payment.Service, rules event.Rules, recorder *EventRecorder) processor.Handler {
	return func(e processor.Event) []processor.Call {
		records, origin := removeIgnoredRecords(rules.DecodeMessage(e.Body, e.Properties), recorder), e.Origin()
		decoded := &payment.DecodedEvent{Body: e.Body, Properties: e.Properties, Records: records, Origin: origin}
		calls := make([]processor.Call, len(records))
		for i := range records {
			record := &records[i]
			calls[i] = processor.Call{
				Lane:      record.Request.CustomerID,
				FilterKey: billing.Occurrence{Request: &record.Request, Origin: origin},
				Run: func(ctx context.Context, guard processor.Guard) error {
					defer recorder.offerSample(record, origin) // only the sample of a stored charge is saved
					return payments.HandleRecord(ctx, guard, decoded, i)
				},
			}
		}
		if len(calls) > 0 {
			calls[0].RetainedBytes = records[0].DecompressedBytes
		}
		return calls
	}
}

// removeIgnoredRecords counts the ignored records. It copies the others, so that their calls do not retain the whole slice.
func removeIgnoredRecords(records []event.Record, recorder *EventRecorder) []event.Record {
	kept := slices.DeleteFunc(records, func(record event.Record) bool { return errors.Is(record.Err, event.ErrIgnored) })
	if len(kept) == len(records) {
		return records
	}
	for range len(records) - len(kept) {
		recorder.countIgnored()
	}
	return append([]event.Record(nil), kept...)
}

// Workers are the long-running parts of an instance.
type Workers struct {
	Payments *payment.Service
	// Processor has the Handler from NewHandler, and Payments.FilterDuplicates as its Filter.
	Processor processor.Config
	// RunSource is processor.Source.Run.
	RunSource func(context.Context, *processor.Processor) error
	// VerifyCheckpoints is processor.CheckpointedSource.Verify, or nil for a source without checkpoints.
	VerifyCheckpoints func(context.Context) error
	// RunNotifier may be nil.
	RunNotifier func(context.Context)
}

// RunWorkers returns when the drain is complete. The first worker to fail begins the drain.
func RunWorkers(stages shutdown.Stages, workers Workers) error {
	var group errgroup.Group
	startWorker := func(run func(context.Context) error) {
		group.Go(func() error {
			err := run(stages.Running)
			if err != nil {
				stages.Drain()
			}
			return err
		})
	}
	// Payments retries every error of this function, so a fatal one must stop the instance from here.
	verifyCheckpoints := func(ctx context.Context) error {
		if workers.VerifyCheckpoints == nil {
			return nil
		}
		err := workers.VerifyCheckpoints(ctx)
		if processor.IsFatal(err) {
			startWorker(func(context.Context) error { return err })
		}
		return err
	}
	workers.Processor.OnOpen = workers.Payments.ExpireControls
	scheduler := processor.New(stages.HardStop, workers.Processor)
	startWorker(func(ctx context.Context) error { return workers.RunSource(ctx, scheduler) })
	startWorker(func(ctx context.Context) error {
		return workers.Payments.Run(ctx, payment.Runtime{
			Do: scheduler.Do, Concurrency: workers.Processor.Concurrency, VerifyCheckpoints: verifyCheckpoints,
		})
	})
	if workers.RunNotifier != nil {
		startWorker(func(ctx context.Context) error { workers.RunNotifier(ctx); return nil })
	}
	return group.Wait()
}
