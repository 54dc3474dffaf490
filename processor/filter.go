package processor

import (
	"context"
	"time"
)

const (
	maxFilterBatch = 5000
	// After a batch with several duplicates, the next one grows for up to maxFilterDelay, until no call arrives for filterQuietTime.
	maxFilterDelay  = 100 * time.Millisecond
	filterQuietTime = 10 * time.Millisecond
)

// BatchFilter receives the FilterKey of each queued call before the call joins its lane. It returns the indexes of
// the calls whose outcome is already durable, which then count as finished. A Processor never calls it
// concurrently.
type BatchFilter func(ctx context.Context, keys []any) (duplicates []int)

// NewBatchFilter adapts filter for a Handler whose FilterKey values all have type T.
func NewBatchFilter[T any](filter func(context.Context, []T) []int) BatchFilter {
	return func(ctx context.Context, keys []any) []int {
		typed := make([]T, len(keys))
		for i, key := range keys {
			typed[i] = key.(T)
		}
		return filter(ctx, typed)
	}
}

// enqueueTask uses one filter queue for all streams, so that lanes keep the order in which they were fed. The
// caller holds mu.
func (p *Processor) enqueueTask(t *task) {
	if p.config.Filter == nil || t.FilterKey == nil {
		p.joinLane(t)
		return
	}
	p.filterQueue = append(p.filterQueue, t)
	if !p.isFiltering {
		p.isFiltering = true
		go p.runFilter()
	}
}

func (p *Processor) runFilter() {
	for batch := p.takeFilterBatch(); len(batch) > 0; batch = p.takeFilterBatch() {
		startedAt := time.Now()
		keys := make([]any, len(batch))
		for i, t := range batch {
			keys[i] = t.FilterKey
		}
		duplicates := p.config.Filter(p.hardStop, keys)

		p.mu.Lock()
		for _, i := range duplicates {
			batch[i].Call = noopCall
		}
		for _, t := range batch {
			if !t.event.stream.stopped {
				p.joinLane(t)
			}
		}
		p.startWorkers()
		p.mu.Unlock()

		if len(duplicates) > 1 {
			p.waitForLargerBatch(startedAt.Add(maxFilterDelay))
		}
	}
}

// waitForLargerBatch returns at the deadline, or once the filter queue fills a batch or stops growing.
func (p *Processor) waitForLargerBatch(deadline time.Time) {
	for previousLength := -1; time.Now().Before(deadline); time.Sleep(min(filterQuietTime, time.Until(deadline))) {
		p.mu.Lock()
		length := len(p.filterQueue)
		p.mu.Unlock()
		if length == previousLength || length >= maxFilterBatch {
			return
		}
		previousLength = length
	}
}

// takeFilterBatch returns the next batch. If there is none, it records that runFilter has ended.
func (p *Processor) takeFilterBatch() (batch []*task) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.filterQueue) > 0 && len(batch) < maxFilterBatch {
		if t := p.filterQueue[0]; !t.event.stream.stopped {
			batch = append(batch, t)
		}
		p.filterQueue[0], p.filterQueue = nil, p.filterQueue[1:]
	}
	p.isFiltering = len(batch) > 0
	return batch
}
