package kafka

import (
	"context"
	"sync"

	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/internal/wait"
	"github.com/ehbilling/ehbilling/processor"
	"github.com/ehbilling/ehbilling/processor/partition"
)

// assignment is one partition, from when the group assigns it until it is drained or lost.
type assignment struct {
	*member
	partition int32
	name      string
	logger    *zap.Logger

	active     context.Context // ends when a drain starts or the partition is lost
	drain      context.CancelFunc
	held       context.Context // ends when the partition is lost
	cancelHeld context.CancelFunc
	ended      chan struct{}
}

func (m *member) newAssignment(number int32) *assignment {
	a := &assignment{member: m, partition: number, name: formatPartition(number), ended: make(chan struct{})}
	a.logger = m.config.Logger.With(zap.String("partition", a.name))
	a.active, a.drain = context.WithCancel(m.reading)
	a.held, a.cancelHeld = context.WithCancel(m.processor.HardStop())
	return a
}

func (a *assignment) lose() {
	a.cancelHeld()
	a.drain()
}

func (a *assignment) readPartition() {
	defer close(a.ended)
	defer a.lose()
	a.metrics.RecordClaim()
	a.logger.Info("partition claimed")
	partition.Run(a.active, partition.Config{
		Partition: a.name, Processor: a.processor, Logger: a.logger, Held: a.held, Read: a.feedStream,
		SaveTimeout: stepTimeout, FinalSaveTimeout: retryTimeout,
		Gate:       func(ctx context.Context) error { return a.deadline.Wait(ctx, a.held) },
		ReportSave: func(err error) { a.reportResult(context.Background(), a.name+taskSuffixCommit, err) },
		OpenCursor: func(ctx context.Context) (cursor *checkpoint.Cursor, err error) {
			defer a.reportHealth(a.name, nil)
			err = a.retryTask(ctx, a.name, func(ctx context.Context) (err error) {
				cursor, err = a.tracker.Open(ctx, a.name)
				return err
			})
			return cursor, err
		},
	})
	if a.held.Err() != nil {
		a.metrics.RecordLoss()
		a.logger.Warn("partition lost")
	} else {
		a.metrics.RecordRelease()
		a.logger.Info("partition released")
	}
}

// feedStream returns when ctx ends or the partition must be reopened.
func (a *assignment) feedStream(ctx context.Context, cursor *checkpoint.Cursor, stream *processor.Stream) {
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() { a.watchEndOffset(ctx, stream) })
	f := fetcher{assignment: a, cursor: cursor, stream: stream, next: cursor.Position().Sequence + 1}
	f.run(ctx)
	cancel()
	watcher.Wait()
	a.reportHealth(a.name, nil)
	a.reportHealth(a.name+taskSuffixEnd, nil)
}

// watchEndOffset keeps the lag current while a full window stops fetching. It also reports an
// unreachable leader, which the client's fetches retry without an error.
func (a *assignment) watchEndOffset(ctx context.Context, stream *processor.Stream) {
	for wait.Sleep(ctx, a.refreshInterval) {
		end, err := a.log.getOffset(ctx, a.name, latest)
		a.reportResult(ctx, a.name+taskSuffixEnd, err)
		if err == nil {
			stream.SetEnd(end - 1)
		}
	}
}
