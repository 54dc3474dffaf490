package processor

import (
	"context"
	"slices"
	"sync"
)

// StreamConfig describes one partition. The callbacks are optional.
type StreamConfig struct {
	Partition string
	// After is the stored checkpoint: the watermark until an event is done.
	After Position
	// Gate is the check behind each Guard. It returns nil while ownership of the partition is certain, and
	// otherwise blocks until it is or ctx ends.
	Gate func(ctx context.Context) error
	// Done is called for each finished event, in any order and concurrently.
	Done func(sequence int64)
	// Save stores the watermark. It is called only when the watermark has moved, and never concurrently. After an
	// error it is retried at the next interval. To stop the retries, end the context passed to Open; Save must not
	// call Drain or Lose.
	Save func(ctx context.Context, watermark Position) error
}

// countedPosition is a position with the number of events that the stream accepted before it.
type countedPosition struct {
	Position
	count int
}

// Stream is one period of reading one partition. One goroutine feeds it, and
// it must be ended by Drain or Lose.
type Stream struct {
	p            *Processor
	config       StreamConfig
	ctx          context.Context
	cancel       context.CancelCauseFunc
	guard        Guard
	idle         chan struct{} // closed once stopped with no call running
	checkpointer *checkpointer // nil without Save

	// Guarded by p.mu.
	pending        list[*pendingEvent] // oldest first
	last           countedPosition     // after the newest event fed
	end            int64               // the partition's newest sequence number
	usage          windowUsage
	capacityFreed  sync.Cond
	awaitsCapacity bool
	ready          readyTasks
	runnableNode   listNode[*Stream]
	taskCount      uint64 // the number ever queued
	running        int
	callsAtGate    int
	open           bool // counted in the window, from Open until Lose; false for the stream of Processor.Do
	stopped        bool // ctx has ended, so no more calls start
}

// Open starts a stream. When ctx ends the stream stops: no more calls start,
// and the contexts of those running end.
func (p *Processor) Open(ctx context.Context, config StreamConfig) *Stream {
	if p.config.OnOpen != nil {
		p.config.OnOpen()
	}
	s := p.newStream(ctx, config)
	if config.Save != nil {
		s.checkpointer = startCheckpointer(s)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	s.open = true
	p.streams = append(p.streams, s)
	return s
}

func (p *Processor) newStream(ctx context.Context, config StreamConfig) *Stream {
	s := &Stream{p: p, config: config, idle: make(chan struct{}), last: countedPosition{Position: config.After}, end: -1}
	s.capacityFreed.L = &p.mu
	s.guard = s.runGuard
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	unregister := context.AfterFunc(p.hardStop, func() { s.cancel(context.Cause(p.hardStop)) })
	context.AfterFunc(s.ctx, func() {
		unregister()
		s.stop()
	})
	return s
}

// Feed passes events to the handler in order, and blocks while the window is full. It fails only when the stream
// has stopped. The caller may reuse the slice afterwards, but not the bodies.
func (s *Stream) Feed(events ...Event) error {
	for _, event := range events {
		if s.ctx.Err() != nil {
			break
		}
		e := newPendingEvent(event.Size(), s.p.config.Handler(event))
		e.sequence, e.enqueuedAt = event.Sequence, event.EnqueuedAt

		s.p.mu.Lock()
		for !s.stopped && !s.hasCapacity(fullLevel) {
			s.awaitsCapacity = true
			s.capacityFreed.Wait()
		}
		if s.enqueueEvent(e) {
			s.last = countedPosition{event.Position(), s.last.count + 1}
		}
		s.p.mu.Unlock()
	}
	return context.Cause(s.ctx)
}

// Flush blocks until every event fed is done or the stream stops. Only the feeding goroutine may call it.
func (s *Stream) Flush() {
	s.p.mu.Lock()
	defer s.p.mu.Unlock()
	for !s.stopped && s.usage.events > 0 {
		s.awaitsCapacity = true
		s.capacityFreed.Wait()
	}
}

// Skip lets the watermark pass a position that holds no event, such as a
// transaction marker, once the events fed before it are done.
func (s *Stream) Skip(position Position) {
	s.p.mu.Lock()
	defer s.p.mu.Unlock()
	// An interrupted Feed may have dropped events before this position.
	if s.ctx.Err() == nil {
		s.last = countedPosition{position, s.last.count + 1}
		s.notifyCheckpointer()
	}
}

// SetEnd records the partition's newest sequence number, for the lag metrics.
func (s *Stream) SetEnd(sequence int64) {
	s.p.mu.Lock()
	defer s.p.mu.Unlock()
	s.end = sequence
}

// Wait returns once the stream has stopped and its calls have returned. It lets
// a caller give Drain a deadline that covers only the saving.
func (s *Stream) Wait() { <-s.idle }

// Drain stops the stream, waits for its running calls and saves the final
// watermark within ctx. If saving fails, Drain may be called again.
func (s *Stream) Drain(ctx context.Context) error {
	s.cancel(nil)
	s.Wait() // periodic checkpoints continue during the wait
	if s.checkpointer == nil {
		s.Lose()
		return nil
	}
	s.checkpointer.stopAfterSave(ctx)
	s.Lose()
	return s.checkpointer.saveWatermark(ctx)
}

// Lose stops the stream and its checkpoints immediately, then waits for its running calls. It may follow or
// overlap Drain.
func (s *Stream) Lose() {
	s.cancel(nil)
	if s.checkpointer != nil {
		s.checkpointer.stop()
	}
	s.Wait()
	s.p.mu.Lock()
	defer s.p.mu.Unlock()
	if !s.open {
		return
	}
	s.open = false
	s.p.streams = slices.DeleteFunc(s.p.streams, func(other *Stream) bool { return other == s })
	for n := s.pending.first; n != nil; n = n.next {
		s.p.window.add(n.value, -1)
	}
	s.p.wakeFeeders()
}

// runGuard is the Guard of the stream's calls.
func (s *Stream) runGuard(ctx context.Context) (context.Context, error) {
	if s.config.Gate != nil {
		s.addCallsAtGate(1)
		err := s.config.Gate(ctx)
		s.addCallsAtGate(-1)
		if err != nil {
			return nil, err
		}
	}
	for _, c := range []context.Context{ctx, s.ctx, s.p.hardStop} {
		if c.Err() != nil {
			return nil, c.Err()
		}
	}
	return s.p.hardStop, nil
}

func (s *Stream) addCallsAtGate(change int) {
	s.p.mu.Lock()
	defer s.p.mu.Unlock()
	s.callsAtGate += change
	s.p.updateRunnable(s)
	s.p.startWorkers()
}

// stop removes the calls that have not started from their lanes. Their events stay pending, so the watermark
// cannot pass them.
func (s *Stream) stop() {
	s.p.mu.Lock()
	defer s.p.mu.Unlock()
	s.stopped, s.ready = true, nil
	s.p.updateRunnable(s)
	for n := s.pending.first; n != nil; n = n.next {
		for i := range n.value.tasks {
			if t := &n.value.tasks[i]; t.waiting {
				s.p.leaveLane(t)
			}
		}
	}
	s.p.startWorkers()
	s.capacityFreed.Signal()
	if s.running == 0 {
		close(s.idle)
	}
}

func (s *Stream) readWatermark() countedPosition {
	s.p.mu.Lock()
	defer s.p.mu.Unlock()
	return s.getWatermarkLocked()
}

// The caller of each method below holds p.mu.

func (s *Stream) getWatermarkLocked() countedPosition {
	if oldest := s.pending.first; oldest != nil {
		return oldest.value.before
	}
	return s.last
}

func (s *Stream) enqueueEvent(e *pendingEvent) (accepted bool) {
	if s.stopped {
		return false
	}
	e.stream, e.before = s, s.last
	s.pending.pushBack(&e.node, e)
	if s.open {
		s.usage.add(e, 1)
		s.p.window.add(e, 1)
	}
	for i := range e.tasks {
		s.taskCount++
		e.tasks[i].order = s.taskCount
		s.p.enqueueTask(&e.tasks[i])
	}
	s.p.startWorkers()
	return true
}

// finishEvent removes e from pending, which advances the watermark if e was the oldest.
func (s *Stream) finishEvent(e *pendingEvent) {
	s.pending.remove(&e.node)
	if !s.open { // the call of Processor.Do counts toward neither the window nor a checkpoint
		return
	}
	s.p.finished++
	s.usage.add(e, -1)
	s.p.window.add(e, -1)
	s.p.wakeFeeders()
	s.notifyCheckpointer()
}

func (s *Stream) notifyCheckpointer() {
	if s.checkpointer != nil {
		s.checkpointer.observeWatermark(s.getWatermarkLocked())
	}
}
