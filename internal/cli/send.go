package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/internal/output"
	"github.com/ehbilling/ehbilling/internal/service"
	"github.com/ehbilling/ehbilling/internal/settings"
	"github.com/ehbilling/ehbilling/processor"
)

// A file is published in batches, so that memory use does not depend on its size.
const (
	sendBatchEvents = 10_000
	sendBatchBytes  = 4 << 20
)

func (a *app) newSendCommand() *cobra.Command {
	var live bool
	cmd := &cobra.Command{
		Use:   "send FILE",
		Short: "Publish a file of events to the source",
		Long: `Send publishes each record of a file as one event, unchanged. A running service
will charge them, so run 'ehbilling check FILE' first. Invalid records are also
sent, and become dead letters. Sending a file again does not charge anyone twice.

FILE contains JSON Lines or a JSON array; - is standard input.`,
		Example: `  ehbilling send october.jsonl
  produce-events | ehbilling send --live -`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return a.sendFile(cmd.Context(), args[0], live) },
	}
	cmd.Flags().BoolVar(&live, "live", false, "confirm that these events charge real customers; required with a live Stripe key")
	return cmd
}

func (a *app) sendFile(ctx context.Context, path string, live bool) error {
	if err := a.loadSettingsWithOptionalStripe(settings.NeedSource); err != nil {
		return err
	}
	if !a.cfg.IsSet("CURRENCY") {
		// Records are published unchanged. They are decoded only to find the partition key, so any currency works.
		a.environ = append(slices.Clip(a.environ), settings.Prefix+"CURRENCY=usd")
	}
	if err := a.loadSettings(settings.NeedEvents); err != nil {
		return err
	}
	if a.cfg.Stripe.IsLive() && !live {
		return newUsageError("%sSTRIPE_API_KEY is a live key, so these events would charge real customers; add --live to send them", settings.Prefix)
	}
	records, err := a.readEvents(path)
	if err != nil {
		return err
	}
	source, err := a.resources.NewSource(ctx, service.SourceOptions{})
	if err != nil {
		return err
	}

	s := sender{source: source, progress: output.NewProgress(a.stderr, "sending", "event")}
	err = s.sendRecords(ctx, records)
	s.progress.Done()
	if err != nil {
		if s.sentCount > 0 {
			a.printNotef("Published at least %s. It is safe to send the whole file again.", output.FormatCount(s.sentCount, "event"))
		}
		return err
	}
	a.printf("Sent %s.", output.FormatCount(s.sentCount, "event"))
	if s.ignoredCount > 0 {
		a.printNotef("The mapping ignores %s. Events are sent without properties, so $properties is empty.", output.FormatCount(s.ignoredCount, "event"))
	}
	if s.invalidCount > 0 {
		a.printNotef("Expect %s; 'ehbilling check --problems %s' lists the reasons.", output.FormatCount(s.invalidCount, "dead letter"), path)
	}
	return nil
}

type sender struct {
	source                                processor.Source
	progress                              *output.Progress
	batch                                 []processor.Message
	batchBytes                            int
	sentCount, invalidCount, ignoredCount int
}

func (s *sender) sendRecords(ctx context.Context, records iter.Seq2[event.Record, error]) error {
	for record, err := range records {
		if err != nil {
			return err
		}
		if errors.Is(record.Err, event.ErrIgnored) {
			s.ignoredCount++
		} else if record.Err != nil {
			s.invalidCount++
		}
		if record.Output != nil && record.Output.Index > 0 {
			continue // the event was sent with its first output
		}
		s.batch = append(s.batch, processor.Message{Key: record.Request.CustomerID, Body: bytes.Clone(record.Raw)})
		s.batchBytes += len(record.Raw)
		if len(s.batch) >= sendBatchEvents || s.batchBytes >= sendBatchBytes {
			if err := s.flushBatch(ctx); err != nil {
				return err
			}
		}
	}
	return s.flushBatch(ctx)
}

func (s *sender) flushBatch(ctx context.Context) error {
	if len(s.batch) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 4*commandTimeout)
	defer cancel()
	if err := s.source.Send(ctx, s.batch); err != nil {
		return fmt.Errorf("publish: %w", err)
	}
	s.sentCount += len(s.batch)
	s.progress.Add(len(s.batch))
	s.batch, s.batchBytes = nil, 0
	return nil
}
