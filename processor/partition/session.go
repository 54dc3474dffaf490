// Package partition runs the sessions of one owned partition, for Event Hubs and Kafka. A session
// opens a checkpoint.Cursor, feeds a processor.Stream from its position, saves the stream's watermark
// as the checkpoint, and drains.
//
// Invariant: a checkpoint is saved only while the partition is held and its cursor is not stale.
package partition

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/internal/retry"
	"github.com/ehbilling/ehbilling/internal/wait"
	"github.com/ehbilling/ehbilling/processor"
)

const (
	reopenDelay = 100 * time.Millisecond
	// finalSaveRetryTimeout limits how long a handover retries a store that is down.
	// Without the final checkpoint, the next owner reads some events again.
	finalSaveRetryTimeout = 4 * time.Second
)

// Config describes an owned partition. Every field is required.
type Config struct {
	Partition string
	Processor *processor.Processor
	Logger    *zap.Logger

	// Held ends when the partition is lost. It stays active during a drain.
	Held context.Context
	// Gate is the stream's processor.StreamConfig.Gate.
	Gate func(ctx context.Context) error
	// OpenCursor retries until it has a cursor. Its error ends Run.
	OpenCursor func(ctx context.Context) (*checkpoint.Cursor, error)
	// Read feeds the stream with the events after the cursor's position until ctx ends.
	// If it returns earlier, the partition is reopened.
	Read func(ctx context.Context, cursor *checkpoint.Cursor, stream *processor.Stream)
	// ReportSave receives the result of each checkpoint write, and nil when a session ends.
	ReportSave func(err error)

	// SaveTimeout limits one checkpoint write. FinalSaveTimeout limits all writes after a drain's last call.
	SaveTimeout, FinalSaveTimeout time.Duration
}

// Run reads the partition until ctx ends, then drains it. It starts a new session whenever the cursor becomes stale.
func Run(ctx context.Context, config Config) {
	for {
		cursor, err := config.OpenCursor(ctx)
		if err != nil {
			return
		}
		(&session{Config: config, cursor: cursor}).run(ctx)
		if !wait.Sleep(ctx, reopenDelay) {
			return
		}
		config.Logger.Info("reopening the partition: its position in the ledger or the source has changed")
	}
}

// session is the use of one cursor.
type session struct {
	Config
	cursor *checkpoint.Cursor
	stream *processor.Stream
}

func (s *session) run(ctx context.Context) {
	defer s.cursor.Close()
	defer s.ReportSave(nil) // the next session may have nothing to save, and would never clear an error
	readCtx, stopReading := context.WithCancel(ctx)
	position := s.cursor.Position()
	s.stream = s.Processor.Open(readCtx, processor.StreamConfig{
		Partition: s.Partition, Gate: s.Gate, Save: s.saveCheckpoint,
		After: processor.Position{Sequence: position.Sequence, Offset: position.Offset},
	})
	var reader sync.WaitGroup
	defer reader.Wait()
	reader.Go(func() {
		defer stopReading()
		s.Read(readCtx, s.cursor, s.stream)
	})
	select {
	case <-readCtx.Done():
	case <-s.cursor.Stale():
	}
	stopReading()
	if ctx.Err() != nil && s.Held.Err() == nil {
		s.drain()
	}
	s.stream.Lose()
}

// drain waits for the running calls and saves the final checkpoint, unless the partition is lost first.
func (s *session) drain() {
	defer context.AfterFunc(s.Held, s.stream.Lose)()
	s.stream.Wait()
	ctx, cancel := context.WithTimeout(s.Held, s.FinalSaveTimeout)
	defer cancel()
	policy := retry.Policy{Timeout: finalSaveRetryTimeout, IsPermanent: IsStale}
	if err := policy.Do(ctx, func() error { return s.stream.Drain(ctx) }); err != nil && s.Held.Err() == nil {
		s.Logger.Warn("the last checkpoint was not written: the next owner may read some events again", zap.Error(err))
	}
}

func (s *session) saveCheckpoint(ctx context.Context, watermark processor.Position) error {
	if err := s.Held.Err(); err != nil {
		return err
	}
	saveCtx, cancel := context.WithTimeout(ctx, s.SaveTimeout)
	defer cancel()
	err := s.cursor.Save(saveCtx, checkpoint.Position{Sequence: watermark.Sequence, Offset: watermark.Offset})
	if ctx.Err() == nil && !IsStale(err) {
		s.ReportSave(err)
	}
	return err
}

// IsStale reports whether err means that the partition must be reopened, which is not an outage.
func IsStale(err error) bool { return errors.Is(err, checkpoint.ErrStale) }
