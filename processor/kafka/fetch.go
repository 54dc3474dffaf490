package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/internal/retry"
	"github.com/ehbilling/ehbilling/internal/wait"
	"github.com/ehbilling/ehbilling/processor"
)

// maxFetchBytes is small because each partition holds one fetch outside the window. A broker sends a larger batch
// whole, so no record is too large.
const maxFetchBytes = 64 << 10

// fetcher feeds one stream.
type fetcher struct {
	*assignment
	cursor     *checkpoint.Cursor
	stream     *processor.Stream
	next       int64            // the offset to read
	loss       *kgo.ErrDataLoss // not yet recorded as an incident
	isRejected bool             // the broker has rejected next as out of range
}

// run returns when ctx ends or the partition must be reopened.
func (f *fetcher) run(ctx context.Context) {
	backOff := retry.NewBackOff()
	for {
		from := f.next
		err := runWithTimeout(ctx, f.alignOffset)
		if err == nil {
			err = f.fetchRecords(ctx)
		}
		if errors.Is(err, checkpoint.ErrStale) {
			return
		}
		f.reportResult(ctx, f.name, err)
		if f.next > from {
			backOff.Reset()
		}
		if !wait.Sleep(ctx, backOff.NextBackOff()) {
			return
		}
	}
}

// alignOffset moves next to an offset that exists, and records the skipped offsets as an incident. Gaps between
// records are not losses: transactions and compaction leave them.
func (f *fetcher) alignOffset(ctx context.Context) error {
	if f.loss != nil {
		// A new leader lacks records that were already read, and reuses their offsets. The fetcher rewinds to read
		// the new records, but a checkpoint cannot move back, so the gap is recorded first.
		if err := f.cursor.RecordGap(ctx, f.loss.ResetTo, f.loss.ConsumedTo-1); err != nil {
			return err
		}
		if _, err := f.cursor.CheckEnd(ctx); err != nil {
			return err
		}
		f.next, f.loss = min(f.next, f.loss.ResetTo), nil
	}
	bounds, err := f.log.Bounds(ctx, f.name)
	if err != nil {
		return err
	}
	f.stream.SetEnd(bounds.Last.Sequence)
	switch {
	case f.isRejected && f.next >= bounds.First:
		// The end is no evidence either way: it can be stale, and the log may have grown past next since the rejection.
		return f.cursor.Rewind(ctx, fmt.Sprintf("the broker rejected offset %d", f.next))
	case f.next < bounds.First:
		if err := f.cursor.RecordGap(ctx, f.next, bounds.First-1); err != nil {
			return err
		}
		f.next = bounds.First
		f.stream.Skip(processor.Position{Sequence: f.next - 1})
	}
	f.isRejected = false
	return nil
}

// fetchRecords reads until an error occurs. It returns nil if alignOffset can fix the error.
func (f *fetcher) fetchRecords(ctx context.Context) error {
	client, err := f.newReader(f.partition, f.next)
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		// A poll that times out without an error is the only evidence that an idle partition is healthy.
		pollCtx, cancel := context.WithTimeout(ctx, f.refreshInterval)
		fetches := client.PollFetches(pollCtx)
		cancel()
		// Records returned with an error are fetched again after the error is handled.
		switch err := fetches.Err(); {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, kerr.OffsetOutOfRange):
			f.isRejected = true
			return nil
		case errors.As(err, &f.loss):
			return nil
		case err != nil && !errors.Is(err, context.DeadlineExceeded):
			return wrapBrokerError("read partition "+f.name, err)
		}
		f.reportResult(ctx, f.name, nil)
		for record := range fetches.RecordsAll() {
			event := f.newEvent(record)
			if record.Attrs.IsControl() {
				f.stream.Skip(event.Position())
			} else if err := f.stream.Feed(event); err != nil {
				return err
			}
			f.next = record.Offset + 1
		}
	}
}

// newReader returns a client for one partition's committed records, which never resets its own offset. It keeps
// transaction markers, so that a commit can reach the end offset.
func (s *Source) newReader(partition int32, offset int64) (*kgo.Client, error) {
	return s.newClient(
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{s.config.Topic: {partition: kgo.NewOffset().At(offset)}}),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
		kgo.FetchMaxPartitionBytes(maxFetchBytes), kgo.DisableFetchSessions(),
		kgo.MaxConcurrentFetches(0), // no fetching ahead while the window is full
	)
}

func (s *Source) newEvent(record *kgo.Record) processor.Event {
	return processor.Event{
		Body: record.Value, Properties: newProperties(record.Headers), Source: s.config.Topic, Partition: formatPartition(record.Partition),
		Sequence: record.Offset, EnqueuedAt: record.Timestamp,
	}
}

func newProperties(headers []kgo.RecordHeader) processor.Properties {
	if len(headers) == 0 {
		return nil
	}
	return func(yield func(string, any) bool) {
		for _, header := range headers {
			if !yield(header.Key, header.Value) {
				return
			}
		}
	}
}
