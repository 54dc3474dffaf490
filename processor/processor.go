package processor

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
)

// Config configures a Processor. Only Handler is required.
type Config struct {
	Handler Handler
	Filter  BatchFilter
	// OnOpen, unless nil, is called for each stream before the Handler gets its first event.
	OnOpen func()
	// Concurrency is the maximum number of running calls. The default is 256.
	Concurrency int
	// A checkpoint is due when the watermark has passed CheckpointEvery events
	// (default 10000), and each CheckpointInterval (default 1s) if it moved at all.
	CheckpointEvery    int
	CheckpointInterval time.Duration
	// WindowCalls and WindowBytes bound the unfinished calls and the Size of
	// their events. The defaults are 16384 (or 4 times Concurrency) and 16 MiB.
	WindowCalls int
	WindowBytes int

	Logger     *zap.Logger
	Registerer prometheus.Registerer
}

// Processor runs the calls of all streams in one process. It has no goroutine while idle, so it has no Close.
type Processor struct {
	config   Config
	hardStop context.Context

	// mu guards what follows and the scheduling state of every Stream. It is
	// never held across a handler, a call or a callback.
	mu          sync.Mutex
	streams     []*Stream        // the open streams, which share the window
	window      windowUsage      // the sum of the streams' loads
	lanes       map[string]*task // the last task of each lane
	runnable    list[*Stream]    // streams with a task that can start, served round-robin
	filterQueue []*task          // oldest first
	isFiltering bool
	running     int
	finished    uint64 // events
}

// New returns a Processor. The end of hardStop cancels everything, including steps that have passed their Guard.
func New(hardStop context.Context, config Config) *Processor {
	config.Concurrency = cmp.Or(config.Concurrency, 256)
	config.CheckpointEvery = cmp.Or(config.CheckpointEvery, 10_000)
	config.CheckpointInterval = cmp.Or(config.CheckpointInterval, time.Second)
	config.WindowCalls = cmp.Or(config.WindowCalls, max(16384, 4*config.Concurrency))
	config.WindowBytes = cmp.Or(config.WindowBytes, 16<<20)
	config.Logger = cmp.Or(config.Logger, zap.NewNop())
	p := &Processor{config: config, hardStop: hardStop, lanes: map[string]*task{}}
	if config.Registerer != nil {
		config.Registerer.MustRegister(collector{p})
	}
	return p
}

// HardStop returns the context given to New. Sources use it for work that continues during a drain: renewing
// claims and writing the final checkpoints.
func (p *Processor) HardStop() context.Context { return p.hardStop }

// Do runs work that belongs to no event, once, in its lane's order and within the concurrency limit. It returns
// run's error, or ctx's cause if ctx ended before run started.
func (p *Processor) Do(ctx context.Context, lane string, run func(context.Context, Guard) error) error {
	s := p.newStream(ctx, StreamConfig{})
	var ran bool
	var err error
	once := Call{Lane: lane, Run: func(ctx context.Context, guard Guard) error {
		ran, err = true, run(ctx, guard)
		s.cancel(nil)
		return nil
	}}
	p.mu.Lock()
	s.enqueueEvent(newPendingEvent(0, []Call{once}))
	p.mu.Unlock()
	<-s.idle
	if !ran {
		return context.Cause(s.ctx)
	}
	return err
}
