package ledger

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"time"
)

const (
	maxRowsPerBatch = 1000
	// A statement's fixed cost equals that of about 15 rows. After a batch of several rows, the next one therefore waits
	// batchDelay for those callers' next requests. With minParallelBatchRows queued, it starts immediately, in parallel.
	batchDelay              = 6 * time.Millisecond
	minParallelBatchRows    = 128
	maxConcurrentStatements = 2
)

// batcher combines the requests that arrive during one statement into the next. A request to an idle batcher runs immediately.
type batcher[In, Out any] struct {
	run func(context.Context, []In) ([]Out, error)
	// getKey, if set, returns a key that must be unique within a batch.
	getKey  func(In) string
	maxSize int

	mu      sync.Mutex
	queue   []*request[In, Out]
	running int // the number of goroutines in drainQueue
}

type request[In, Out any] struct {
	in       In
	out      Out
	err      error
	canceled <-chan struct{}
	done     chan struct{}
}

func (b *batcher[In, Out]) submit(ctx context.Context, in In) (out Out, err error) {
	r := &request[In, Out]{in: in, canceled: ctx.Done(), done: make(chan struct{})}
	b.mu.Lock()
	b.queue = append(b.queue, r)
	if b.running == 0 || b.running < maxConcurrentStatements && len(b.queue) >= minParallelBatchRows {
		b.running++
		go b.drainQueue(context.WithoutCancel(ctx)) // canceling one caller must not fail the batch
	}
	b.mu.Unlock()
	select {
	case <-r.done:
		return r.out, r.err
	case <-ctx.Done():
		return out, ctx.Err()
	}
}

func (b *batcher[In, Out]) drainQueue(ctx context.Context) {
	for batch := b.takeBatch(); batch != nil; batch = b.takeBatch() {
		b.runBatch(ctx, batch)
		if len(batch) > 1 {
			time.Sleep(batchDelay)
		}
	}
}

// takeBatch removes a batch from the queue. If it returns nil it has decremented running, and its caller must exit.
func (b *batcher[In, Out]) takeBatch() (batch []*request[In, Out]) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.running > 1 && len(b.queue) < minParallelBatchRows {
		b.running--
		return nil
	}
	var deferred []*request[In, Out]
	usedKeys := map[string]bool{}
	for _, r := range b.queue {
		select {
		case <-r.canceled:
			continue
		default:
		}
		if len(batch) == cmp.Or(b.maxSize, maxRowsPerBatch) {
			deferred = append(deferred, r)
			continue
		}
		if b.getKey != nil {
			key := b.getKey(r.in)
			if usedKeys[key] {
				deferred = append(deferred, r)
				continue
			}
			usedKeys[key] = true
		}
		batch = append(batch, r)
	}
	if b.queue = deferred; batch == nil {
		b.running--
	}
	return batch
}

func (b *batcher[In, Out]) runBatch(ctx context.Context, batch []*request[In, Out]) {
	ins := make([]In, len(batch))
	for i, r := range batch {
		ins[i] = r.in
	}
	outs, err := b.run(ctx, ins)
	if state := getSQLState(err); len(batch) > 1 && (strings.HasPrefix(state, dataException) || strings.HasPrefix(state, constraintViolation)) {
		// One invalid row fails the whole statement. Bisect the batch so that the other rows succeed.
		b.runBatch(ctx, batch[:len(batch)/2])
		b.runBatch(ctx, batch[len(batch)/2:])
		return
	}
	for i, r := range batch {
		if r.err = err; err == nil {
			r.out = outs[i]
		}
		close(r.done)
	}
}

// withoutResults adapts a batch function that returns only an error.
func withoutResults[In any](run func(context.Context, []In) error) func(context.Context, []In) ([]struct{}, error) {
	return func(ctx context.Context, ins []In) ([]struct{}, error) {
		return make([]struct{}, len(ins)), run(ctx, ins)
	}
}
