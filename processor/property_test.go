package processor_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/processor"
)

// Partitions of random events, whose calls are slow or fail, are drained and
// lost at random and opened again from their checkpoints.
func TestWatermarkLanesAndWindowUnderRandomFaults(t *testing.T) {
	for seed := range uint64(150) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := newModel(seed)
				ctx, cancel := context.WithTimeout(t.Context(), 24*time.Hour)
				defer cancel()
				p := processor.New(ctx, m.config)
				var wg sync.WaitGroup
				for i := range m.partitions {
					wg.Go(func() { m.readPartition(ctx, p, i, rand.New(rand.NewPCG(seed, uint64(i)+1))) })
				}
				wg.Wait()
				defer advanceTime(time.Hour) // for the last filter batch
				require.NoError(t, ctx.Err(), "no progress")
				require.Empty(t, m.violations)
			})
		})
	}
}

const eventsPerPartition, maxCallsPerEvent = 60, 3

type modelCall struct {
	lane              string
	duration          time.Duration
	guarded           bool
	failures          int
	hasSucceeded      bool // it has succeeded
	succeededInStream bool // it has succeeded in the present stream
}

type modelPartition struct {
	events [][]*modelCall
	stream context.Context
	from   int // the present stream's first event
	held   int // calls handed to the present stream, and not yet done
}

type model struct {
	config     processor.Config
	partitions []*modelPartition

	mu         sync.Mutex
	running    int
	busy       map[string]bool
	violations []string
}

func newModel(seed uint64) *model {
	rng := rand.New(rand.NewPCG(seed, 0))
	m := &model{busy: map[string]bool{}}
	m.config = processor.Config{Handler: m.handle, Concurrency: 1 + rng.IntN(8), WindowCalls: 1 + rng.IntN(40), CheckpointEvery: 1 + rng.IntN(10)}
	if seed%2 == 1 {
		m.config.Filter = processor.NewBatchFilter(m.filterDuplicates)
	}
	lanes := []string{"", "a", "b", "c", "d", "e", "f"}[:2+rng.IntN(6)]
	for range 1 + rng.IntN(4) {
		partition := &modelPartition{events: make([][]*modelCall, eventsPerPartition)}
		for i := range partition.events {
			for range rng.IntN(maxCallsPerEvent + 1) {
				partition.events[i] = append(partition.events[i], &modelCall{
					lane: lanes[rng.IntN(len(lanes))], duration: time.Duration(rng.ExpFloat64() * float64(50*time.Millisecond)),
					guarded: rng.IntN(2) == 0, failures: max(0, rng.IntN(20)-17),
				})
			}
		}
		m.partitions = append(m.partitions, partition)
	}
	return m
}

// check records a violation unless holds is true. The caller holds mu.
func (m *model) check(holds bool, violation string) {
	if !holds {
		m.violations = append(m.violations, violation)
	}
}

func (m *model) withLock(do func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	do()
}

func (m *model) readPartition(ctx context.Context, p *processor.Processor, index int, rng *rand.Rand) {
	partition, saved := m.partitions[index], beginning
	allDone := func(events [][]*modelCall, violation string) {
		m.withLock(func() {
			for _, calls := range events {
				for _, call := range calls {
					m.check(call.hasSucceeded, violation)
				}
			}
		})
	}
	for saved.Sequence < eventsPerPartition-1 && ctx.Err() == nil {
		from := saved.Sequence + 1
		owned, cancel := context.WithTimeout(ctx, time.Duration(rng.Int64N(int64(8*time.Second))))
		m.withLock(func() {
			partition.stream, partition.from = owned, int(from)
			for _, calls := range partition.events {
				for _, call := range calls {
					call.succeededInStream = false
				}
			}
		})
		stream := p.Open(owned, processor.StreamConfig{
			After: saved,
			Done:  func(sequence int64) { allDone(partition.events[sequence:sequence+1], "Done came early") },
			Save: func(_ context.Context, at processor.Position) error {
				allDone(partition.events[:at.Sequence+1], "the watermark passed an unfinished call")
				m.withLock(func() { m.check(at.Sequence > saved.Sequence, "the watermark did not move forward") })
				saved = at
				return nil
			},
		})
		for sequence := from; sequence < eventsPerPartition; sequence++ {
			_ = stream.Feed(processor.Event{Partition: strconv.Itoa(index), Sequence: sequence})
		}
		stream.Flush()
		if rng.IntN(3) == 0 {
			stream.Lose()
		} else {
			_ = stream.Drain(ctx)
		}
		m.withLock(func() { partition.held = 0 })
		cancel()
	}
}

func (m *model) handle(event processor.Event) (calls []processor.Call) {
	index, _ := strconv.Atoi(event.Partition)
	partition := m.partitions[index]
	var stopped func() error
	m.withLock(func() {
		stopped = partition.stream.Err
		partition.held += len(partition.events[event.Sequence])
		held := 0
		for _, other := range m.partitions {
			if other.stream != nil && other.stream.Err() == nil {
				held += other.held
			}
		}
		// Each stream may have one event over the limit, and one more that waits for room.
		m.check(held < m.config.WindowCalls+(2*len(m.partitions)+1)*maxCallsPerEvent, "the window overflowed")
	})
	for _, call := range partition.events[event.Sequence] {
		calls = append(calls, processor.Call{Lane: call.lane, FilterKey: filterKey{partition, stopped, call}, Run: func(ctx context.Context, guard processor.Guard) (err error) {
			m.withLock(func() { m.recordCallStart(partition, call) })
			if call.guarded {
				ctx, err = guard(ctx)
			}
			if err == nil {
				err = sleep(ctx, call.duration)
			}
			m.withLock(func() {
				m.running--
				m.busy[call.lane] = false
				if err == nil && call.failures > 0 {
					call.failures--
					err = errors.New("failed")
				}
				if err == nil {
					call.hasSucceeded, call.succeededInStream = true, true
					partition.held--
				}
			})
			return err
		}})
	}
	return calls
}

type filterKey struct {
	partition *modelPartition
	stopped   func() error
	call      *modelCall
}

// filterDuplicates returns the calls that succeeded before their partition was reopened.
func (m *model) filterDuplicates(ctx context.Context, keys []filterKey) (duplicates []int) {
	_ = sleep(ctx, keys[0].call.duration)
	m.withLock(func() {
		for i, s := range keys {
			if s.call.hasSucceeded && s.stopped() == nil {
				duplicates, s.call.succeededInStream = append(duplicates, i), true
				s.partition.held--
			}
		}
	})
	return duplicates
}

func (m *model) recordCallStart(partition *modelPartition, call *modelCall) {
	m.running++
	m.check(m.running <= m.config.Concurrency, "too many calls ran at once")
	m.check(!call.succeededInStream, "a call ran again after it succeeded")
	if call.lane == "" {
		return
	}
	m.check(!m.busy[call.lane], "two calls of one lane ran at once")
	m.busy[call.lane] = true
	for _, calls := range partition.events[partition.from:] {
		for _, earlier := range calls {
			if earlier == call {
				return
			}
			m.check(earlier.lane != call.lane || earlier.succeededInStream, "a call overtook another in its lane")
		}
	}
}
