package processor

import (
	"container/heap"
	"context"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v7"
	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/internal/retry"
)

// noopCall is the call of an event that needs no work.
var noopCall = Call{Run: func(context.Context, Guard) error { return nil }}

// pendingEvent is an unfinished event. Nothing is kept for a finished one.
type pendingEvent struct {
	node       listNode[*pendingEvent]
	stream     *Stream
	before     countedPosition // the watermark while this is the stream's oldest pending event
	sequence   int64
	enqueuedAt time.Time
	bytes      int
	tasks      []task
	unfinished atomic.Int64 // tasks
	inlineTask [1]task      // backs tasks for an event with one call, which saves an allocation
}

func newPendingEvent(bytes int, calls []Call) *pendingEvent {
	if len(calls) == 0 {
		calls = []Call{noopCall}
	}
	e := &pendingEvent{bytes: bytes}
	e.tasks = e.inlineTask[:]
	if len(calls) > 1 {
		e.tasks = make([]task, len(calls))
	}
	for i, call := range calls {
		e.tasks[i] = task{Call: call, event: e}
		e.bytes += call.RetainedBytes
	}
	e.unfinished.Store(int64(len(calls)))
	return e
}

// task is a call and its links in a lane. Only the first task of a lane is ever ready, so a long lane uses one
// concurrency slot.
type task struct {
	Call
	event      *pendingEvent
	order      uint64 // within the stream
	prev, next *task
	waiting    bool // in its lane and not running
	backOff    *backoff.ExponentialBackOff
}

// readyTasks is a heap with the oldest task on top, because that task delays the watermark.
type readyTasks []*task

func (r *readyTasks) Len() int           { return len(*r) }
func (r *readyTasks) Less(i, j int) bool { return (*r)[i].order < (*r)[j].order }
func (r *readyTasks) Swap(i, j int)      { (*r)[i], (*r)[j] = (*r)[j], (*r)[i] }
func (r *readyTasks) Push(t any)         { *r = append(*r, t.(*task)) }
func (r *readyTasks) Pop() any {
	last := len(*r) - 1
	t := (*r)[last]
	(*r)[last] = nil
	*r = (*r)[:last]
	return t
}

// runWorker runs t, and then other ready tasks, in one concurrency slot.
func (p *Processor) runWorker(t *task) {
	for t != nil {
		e, s := t.event, t.event.stream
		err := s.ctx.Err()
		if err == nil {
			err = t.Run(s.ctx, s.guard)
		}
		eventDone := err == nil && e.unfinished.Add(-1) == 0
		if eventDone && s.config.Done != nil {
			s.config.Done(e.sequence)
		}
		if err != nil && s.ctx.Err() == nil {
			p.config.Logger.Warn("call failed and will be retried",
				zap.String("partition", s.config.Partition), zap.Int64("sequence", e.sequence), zap.Error(err))
		}

		p.mu.Lock()
		if err != nil && !s.stopped {
			p.scheduleRetry(t)
		} else {
			p.leaveLane(t)
		}
		if eventDone {
			s.finishEvent(e)
		}
		p.running--
		s.running--
		if s.stopped && s.running == 0 {
			close(s.idle)
		}
		t = p.takeNextTask()
		p.startWorkers()
		p.mu.Unlock()
	}
}

// The caller of each method below holds mu.

func (p *Processor) joinLane(t *task) {
	t.waiting = true
	if t.Lane != "" {
		t.prev, p.lanes[t.Lane] = p.lanes[t.Lane], t
	}
	if t.prev == nil {
		p.makeReady(t)
	} else {
		t.prev.next = t
	}
}

func (p *Processor) leaveLane(t *task) {
	ahead, behind := t.prev, t.next
	if ahead != nil {
		ahead.next = behind
	}
	switch {
	case behind != nil:
		behind.prev = ahead
		if ahead == nil {
			p.makeReady(behind)
		}
	case ahead != nil:
		p.lanes[t.Lane] = ahead
	default:
		delete(p.lanes, t.Lane)
	}
	t.prev, t.next, t.waiting = nil, nil, false
}

// scheduleRetry keeps the task first in its lane, but frees its slot during the delay.
func (p *Processor) scheduleRetry(t *task) {
	if t.backOff == nil {
		t.backOff = retry.NewBackOff()
	}
	t.waiting = true
	time.AfterFunc(t.backOff.NextBackOff(), func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.makeReady(t)
		p.startWorkers()
	})
}

func (p *Processor) makeReady(t *task) {
	if s := t.event.stream; !s.stopped {
		heap.Push(&s.ready, t)
		p.updateRunnable(s)
	}
}

// updateRunnable keeps a stream in runnable exactly while it may start a task. A stream with a call blocked in
// Gate may not: its calls would block there too, and take every slot.
func (p *Processor) updateRunnable(s *Stream) {
	switch isRunnable := len(s.ready) > 0 && s.callsAtGate == 0; {
	case isRunnable && !s.runnableNode.isListed:
		p.runnable.pushBack(&s.runnableNode, s)
	case !isRunnable && s.runnableNode.isListed:
		p.runnable.remove(&s.runnableNode)
	}
}

// takeNextTask reserves a slot for the next ready task. It returns nil if there is no free slot or no ready task.
func (p *Processor) takeNextTask() *task {
	if p.runnable.first == nil || p.running >= p.config.Concurrency {
		return nil
	}
	s := p.runnable.first.value
	t := heap.Pop(&s.ready).(*task)
	p.runnable.remove(&s.runnableNode)
	p.updateRunnable(s)
	t.waiting = false
	p.running++
	s.running++
	return t
}

func (p *Processor) startWorkers() {
	for t := p.takeNextTask(); t != nil; t = p.takeNextTask() {
		go p.runWorker(t)
	}
}
