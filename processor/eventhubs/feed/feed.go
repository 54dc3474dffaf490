// Package feed reads the partitions that this process owns into a Processor. It connects packages ownership,
// checkpoint and partition to a log, and imports no SDK, so it also runs on in-memory fakes under
// testing/synctest.
//
// Invariant: each event fed directly follows the previous one, or an incident for the events in between is already
// durable.
package feed

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/internal/retry"
	"github.com/ehbilling/ehbilling/internal/wait"
	"github.com/ehbilling/ehbilling/ownership"
	"github.com/ehbilling/ehbilling/processor"
	"github.com/ehbilling/ehbilling/processor/partition"
)

const saveTimeout, finalSaveTimeout = 10 * time.Second, 13 * time.Second

// OwnershipTask is the task under which a Feed reports the results of its claims in Blob Storage.
const OwnershipTask = "ownership"

// Link reads one partition. One goroutine uses it.
type Link interface {
	// Receive blocks until it has at least one event, or ctx ends. backlog is the number of events known to be
	// unread, and sizes the read-ahead. The slice is valid until the next call. After an error the caller closes
	// the link.
	Receive(ctx context.Context, backlog int64) ([]processor.Event, error)
	Close()
}

// Config configures a Feed.
type Config struct {
	// Attach opens a link that starts after a position.
	Attach  func(partition string, after checkpoint.Position) (Link, error)
	Tracker *checkpoint.Tracker
	// Ownership's Partitions and Report are set by New.
	Ownership ownership.Config
	// Report receives each task's latest result for "hub", "blob" and "ledger". An error names its dependency with
	// a method Dependency() string; otherwise it belongs to "ledger".
	Report func(dependency, task string, err error)
}

// Feed is a running source.
type Feed struct {
	Config

	owners        *ownership.Manager
	logger        *zap.Logger
	refreshLayout chan struct{}           // makes watchLayout read the layout now
	fail          context.CancelCauseFunc // drains and ends Run with an error
}

// New returns a Feed. It does no I/O.
func New(config Config) (*Feed, error) {
	if config.Report == nil {
		config.Report = func(string, string, error) {}
	}
	f := &Feed{
		Config: config, logger: cmp.Or(config.Ownership.Logger, zap.NewNop()),
		refreshLayout: make(chan struct{}, 1),
	}
	config.Ownership.Partitions = config.Tracker.Partitions
	config.Ownership.Report = func(err error) { f.Report("blob", OwnershipTask, err) }
	var err error
	f.owners, err = ownership.New(config.Ownership)
	return f, err
}

// Run feeds p until ctx ends, then drains and returns nil. It retries during outages. After a fatal error it
// drains too, and returns that error. Call it once.
func (f *Feed) Run(ctx context.Context, p *processor.Processor) error {
	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	defer context.AfterFunc(p.HardStop(), func() { fail(nil) })()
	f.fail = fail

	if f.retryTask(running, "start", func() error { return f.Tracker.Begin(running) }) == nil {
		var watcher sync.WaitGroup
		watcher.Go(func() { f.watchLayout(running) })
		f.owners.Run(running, func(ctx context.Context, lease *ownership.Lease) { f.readPartition(ctx, p, lease) })
		watcher.Wait()
	}
	if err := context.Cause(running); processor.IsFatal(err) {
		return err
	}
	return nil
}

// readPartition reads one partition for as long as the lease is ours.
func (f *Feed) readPartition(ctx context.Context, p *processor.Processor, lease *ownership.Lease) {
	name, logger := lease.Partition, f.logger.With(zap.String("partition", lease.Partition))
	partition.Run(ctx, partition.Config{
		Partition: name, Processor: p, Logger: logger, Held: lease.Held(), Gate: lease.Wait,
		SaveTimeout: saveTimeout, FinalSaveTimeout: finalSaveTimeout,
		ReportSave: func(err error) { f.reportResult("save "+name, err) },
		OpenCursor: func(ctx context.Context) (cursor *checkpoint.Cursor, err error) {
			err = f.retryTask(ctx, "open "+name, func() (err error) {
				cursor, err = f.Tracker.Open(ctx, name)
				return err
			})
			return cursor, err
		},
		Read: func(ctx context.Context, cursor *checkpoint.Cursor, stream *processor.Stream) {
			r := &reader{
				Feed: f, partition: name, cursor: cursor, stream: stream, logger: logger, refreshBounds: make(chan struct{}, 1),
				last: cursor.Position(), bounds: checkpoint.Bounds{Last: checkpoint.Beginning},
			}
			var watcher sync.WaitGroup
			watcher.Go(func() { r.watchBounds(ctx) })
			r.readEvents(ctx)
			watcher.Wait()
		},
	})
}

// retryTask retries operation until it succeeds or ctx ends, and reports its errors under task.
// Two errors are not retried: a stale cursor, and a fatal error, which also ends Run.
func (f *Feed) retryTask(ctx context.Context, task string, operation func() error) error {
	defer f.reportResult(task, nil)
	isPermanent := func(err error) bool { return processor.IsFatal(err) || partition.IsStale(err) }
	return retry.Policy{IsPermanent: isPermanent}.Do(ctx, func() error {
		err := operation()
		if processor.IsFatal(err) {
			f.fail(err)
		} else if ctx.Err() == nil && !partition.IsStale(err) {
			f.reportResult(task, err)
		}
		return err
	})
}

// reportResult passes a task's result to Config.Report. A task may use all three
// dependencies, so its error goes to one and clears the task on the others.
func (f *Feed) reportResult(task string, err error) {
	failing := "ledger"
	if cause, ok := errors.AsType[interface {
		error
		Dependency() string
	}](err); ok {
		failing = cause.Dependency()
	}
	f.Report(failing, task, err)
	for _, dependency := range []string{"hub", "blob", "ledger"} {
		if dependency != failing {
			f.Report(dependency, task, nil)
		}
	}
}

// getPollInterval returns how often the log's layout and bounds are read.
func (f *Feed) getPollInterval() time.Duration {
	return min(2*f.owners.Interval, 10*time.Second)
}

// watchLayout finds added partitions, a recreated log and a changed ledger.
func (f *Feed) watchLayout(ctx context.Context) {
	for waitForNextPoll(ctx, f.getPollInterval(), f.refreshLayout) {
		known := len(f.Tracker.Partitions())
		_ = f.retryTask(ctx, "layout", func() error { return f.Tracker.Refresh(ctx) }) // fails only when Run is ending
		if len(f.Tracker.Partitions()) != known {
			f.owners.Wake()
		}
	}
}

// waitForNextPoll sleeps for interval. A signal on early shortens the sleep to no less than a tenth of interval,
// which limits the request rate. It reports whether ctx is still active.
func waitForNextPoll(ctx context.Context, interval time.Duration, early <-chan struct{}) bool {
	earliest := time.Now().Add(interval / 10)
	return wait.SleepUntilSignal(ctx, interval, early) && wait.Sleep(ctx, time.Until(earliest))
}
