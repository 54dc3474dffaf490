package processor_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/processor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var beginning = processor.Position{Sequence: -1}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// fixture interprets bodies such as "lane 3s", or "lane 3s guarded" for time spent after the guard.
type fixture struct {
	*processor.Processor
	t            *testing.T
	registry     *prometheus.Registry
	hardStop     context.CancelFunc
	handledCount atomic.Int64 // events given to the handler

	mu   sync.Mutex
	done []string
}

func runWithFixture(t *testing.T, config processor.Config, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		hardStop, stop := context.WithCancel(t.Context())
		defer stop()
		f := &fixture{t: t, registry: prometheus.NewRegistry(), hardStop: stop}
		config.Handler, config.Registerer = f.handle, f.registry
		f.Processor = processor.New(hardStop, config)
		test(t, f)
	})
}

func (f *fixture) handle(event processor.Event) []processor.Call {
	f.handledCount.Add(1)
	words := strings.Split(string(event.Body), " ")
	duration, _ := time.ParseDuration(words[1])
	return []processor.Call{{Lane: words[0], FilterKey: string(event.Body), Run: func(ctx context.Context, guard processor.Guard) (err error) {
		if len(words) > 2 {
			if ctx, err = guard(ctx); err != nil {
				return err
			}
		}
		if err := sleep(ctx, duration); err != nil {
			return err
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		f.done = append(f.done, fmt.Sprint(event.Partition, event.Sequence))
		return nil
	}}}
}

func (f *fixture) listFinished() []string {
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.done
}

// feedStream opens a stream, feeds it in the background, and returns when every goroutine is blocked.
func (f *fixture) feedStream(config processor.StreamConfig, bodies ...string) *processor.Stream {
	config.After = beginning
	stream := f.Open(f.t.Context(), config)
	f.t.Cleanup(stream.Lose)
	go func() {
		for i, body := range bodies {
			if stream.Feed(processor.Event{Body: []byte(body), Partition: config.Partition, Sequence: int64(i), EnqueuedAt: time.Now()}) != nil {
				return
			}
		}
	}()
	synctest.Wait()
	return stream
}

func (f *fixture) gatherMetrics() map[string]float64 {
	families, err := f.registry.Gather()
	require.NoError(f.t, err)
	values := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			values[strings.TrimPrefix(family.GetName(), "ehbilling_")] += metric.GetGauge().GetValue() + metric.GetCounter().GetValue()
		}
	}
	return values
}

func repeatBody(body string, count int) []string {
	return strings.Split(strings.Repeat("\n"+body, count), "\n")[1:]
}

func advanceTime(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestSlowCallBlocksTheWatermarkButNotTheWindow(t *testing.T) {
	runWithFixture(t, processor.Config{WindowCalls: 16}, func(t *testing.T, f *fixture) {
		stream := f.feedStream(processor.StreamConfig{}, append([]string{"a 0s", "b 40s"}, repeatBody("c 0s", 1000)...)...)
		require.Len(t, f.listFinished(), 1001)
		require.EqualValues(t, 0, stream.Watermark().Sequence)
		stream.Flush()
		require.EqualValues(t, 1001, stream.Watermark().Sequence)
	})
}

func TestPropertiesCountTowardTheWindow(t *testing.T) {
	large := strings.Repeat("x", 100_000)
	for _, value := range []any{large, []byte(large), map[string]any{"nested": []any{large}}} {
		runWithFixture(t, processor.Config{WindowBytes: 1_000_000}, func(t *testing.T, f *fixture) {
			stream := f.Open(t.Context(), processor.StreamConfig{After: beginning})
			defer stream.Lose()
			event := processor.Event{Body: []byte("a 1h"), Properties: processor.NewProperties(map[string]any{"name": value})}
			go func() { _ = stream.Feed(slices.Repeat([]processor.Event{event}, 100)...) }()
			synctest.Wait()
			require.LessOrEqual(t, f.handledCount.Load(), int64(11))
		})
	}
}

func TestConcurrencyOfOneKeepsThePartitionsOrder(t *testing.T) {
	runWithFixture(t, processor.Config{Concurrency: 1}, func(t *testing.T, f *fixture) {
		f.feedStream(processor.StreamConfig{}, "a 3s", "a 2s", "b 1s", " 0s")
		advanceTime(6 * time.Second)
		require.Equal(t, []string{"0", "1", "2", "3"}, f.listFinished())
	})
}

func TestLongLaneHoldsOneSlot(t *testing.T) {
	runWithFixture(t, processor.Config{Concurrency: 2}, func(t *testing.T, f *fixture) {
		f.feedStream(processor.StreamConfig{}, append(repeatBody("a 1h", 50), "b 0s")...)
		require.Equal(t, []string{"50"}, f.listFinished())
	})
}

func TestOnePartitionOfManyCanUseEverySlot(t *testing.T) {
	runWithFixture(t, processor.Config{}, func(t *testing.T, f *fixture) {
		for range 127 {
			f.feedStream(processor.StreamConfig{})
		}
		f.feedStream(processor.StreamConfig{}, repeatBody(" 1h", 1000)...)
		require.InDelta(t, 256, f.gatherMetrics()["calls_in_flight"], 0)
	})
}

func TestStalledPartitionLeavesCapacityForOthers(t *testing.T) {
	for name, config := range map[string]processor.Config{"calls": {WindowCalls: 80}, "bytes": {WindowBytes: 80 * len("a 1h")}} {
		t.Run(name, func(t *testing.T) {
			runWithFixture(t, config, func(t *testing.T, f *fixture) {
				f.feedStream(processor.StreamConfig{Partition: "stalled"}, repeatBody("a 1h", 1000)...)
				require.EqualValues(t, 40+1, f.handledCount.Load(), "half of the window, and one waiting for room")
				f.feedStream(processor.StreamConfig{Partition: "other"}, repeatBody(" 1s", 100)...)
				advanceTime(5 * time.Second)
				require.Len(t, f.listFinished(), 100)
			})
		})
	}
}

func TestFullWindowIsRefilledSeveralEventsAtATime(t *testing.T) {
	runWithFixture(t, processor.Config{Concurrency: 1, WindowCalls: 400}, func(t *testing.T, f *fixture) {
		f.feedStream(processor.StreamConfig{}, repeatBody("a 1s", 1000)...)
		full := f.handledCount.Load()
		advanceTime(3 * time.Second)
		require.Equal(t, full, f.handledCount.Load())
		advanceTime(5 * time.Second)
		require.Greater(t, f.handledCount.Load(), full+5)
	})
}

func TestBacklogDoesNotKeepOthersWaiting(t *testing.T) {
	runWithFixture(t, processor.Config{Concurrency: 1}, func(t *testing.T, f *fixture) {
		f.feedStream(processor.StreamConfig{Partition: "busy"}, repeatBody(" 1s", 1000)...)
		startedAt := time.Now()
		require.NoError(t, f.Do(t.Context(), "", func(context.Context, processor.Guard) error { return nil }))
		require.Equal(t, 2*time.Second, time.Since(startedAt))
	})
}

func TestClosedGateBlocksOnlyItsOwnPartition(t *testing.T) {
	runWithFixture(t, processor.Config{Concurrency: 2}, func(t *testing.T, f *fixture) {
		opens := time.Now().Add(time.Minute)
		f.feedStream(processor.StreamConfig{Partition: "other"}, "a 1s", "b 2s", "b 1s", "b 1s")
		gated := f.feedStream(processor.StreamConfig{Gate: func(ctx context.Context) error { return sleep(ctx, time.Until(opens)) }},
			repeatBody(" 0s guarded", 10)...)
		advanceTime(4 * time.Second)
		require.Equal(t, []string{"other0", "other1", "other2", "other3"}, f.listFinished())
		gated.Flush()
		require.Equal(t, opens, time.Now())
	})
}

func TestDrainWaitsOnlyForGuardedCalls(t *testing.T) {
	runWithFixture(t, processor.Config{}, func(t *testing.T, f *fixture) {
		var saved []int64
		f.feedStream(processor.StreamConfig{Partition: "other"}, "shared 1h guarded")
		stream := f.feedStream(processor.StreamConfig{Save: func(_ context.Context, at processor.Position) error {
			saved = append(saved, at.Sequence)
			return nil
		}}, "a 2500ms guarded", "b 1h", "a 0s", "shared 0s", "c 0s")
		startedAt := time.Now()
		require.NoError(t, stream.Drain(t.Context()))
		require.Equal(t, 2500*time.Millisecond, time.Since(startedAt))
		require.Equal(t, []string{"4", "0"}, f.listFinished())
		require.Equal(t, []int64{0}, saved, "the checkpoint stops before the canceled call")
		require.Error(t, stream.Feed(processor.Event{}))
		stream.Skip(processor.Position{Sequence: 9})
		require.EqualValues(t, 0, stream.Watermark().Sequence)
	})
}

func TestLossSavesNothingAndTheHardStopEndsGuardedCalls(t *testing.T) {
	runWithFixture(t, processor.Config{}, func(t *testing.T, f *fixture) {
		var saves atomic.Int64
		stream := f.feedStream(processor.StreamConfig{Save: func(context.Context, processor.Position) error { saves.Add(1); return nil }},
			"a 0s", "b 1h guarded")
		time.AfterFunc(time.Minute, f.hardStop)
		startedAt := time.Now()
		stream.Lose()
		require.Equal(t, time.Minute, time.Since(startedAt))
		require.Zero(t, saves.Load())
	})
}

func TestCheckpointsByCountAndByInterval(t *testing.T) {
	runWithFixture(t, processor.Config{CheckpointEvery: 3, CheckpointInterval: time.Minute}, func(t *testing.T, f *fixture) {
		startedAt := time.Now()
		var saves []string
		stream := f.feedStream(processor.StreamConfig{Save: func(_ context.Context, at processor.Position) error {
			saves = append(saves, fmt.Sprint(at.Sequence, "@", time.Since(startedAt)))
			if at.Sequence == 5 {
				return errors.New("the store is down")
			}
			return nil
		}}, repeatBody("a 1s", 10)...)
		advanceTime(time.Hour)
		require.NoError(t, stream.Drain(t.Context()))
		require.Equal(t, []string{"2@3s", "5@6s", "9@1m0s"}, saves)
	})
}

func TestCheckpointAfterAnIdlePeriodComesAtTheNextInterval(t *testing.T) {
	runWithFixture(t, processor.Config{CheckpointInterval: time.Minute}, func(t *testing.T, f *fixture) {
		startedAt := time.Now()
		var saves []string
		stream := f.feedStream(processor.StreamConfig{Save: func(_ context.Context, at processor.Position) error {
			saves = append(saves, fmt.Sprint(at.Sequence, "@", time.Since(startedAt)))
			return nil
		}}, "a 150s", "a 1s")
		advanceTime(310 * time.Second)
		stream.Skip(processor.Position{Sequence: 7})
		advanceTime(time.Hour)
		require.Equal(t, []string{"1@3m0s", "7@6m0s"}, saves)
	})
}

func TestDoKeepsItsLanesOrder(t *testing.T) {
	runWithFixture(t, processor.Config{}, func(t *testing.T, f *fixture) {
		f.feedStream(processor.StreamConfig{}, "a 1m")
		errOnce := errors.New("not retried")
		var before []string
		work := func(context.Context, processor.Guard) error { before = f.done; return errOnce }
		shortCtx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, f.Do(shortCtx, "a", work), context.DeadlineExceeded)
		require.ErrorIs(t, f.Do(t.Context(), "a", work), errOnce)
		require.Equal(t, []string{"0"}, before)
	})
}

func TestMetrics(t *testing.T) {
	runWithFixture(t, processor.Config{}, func(t *testing.T, f *fixture) {
		stream := f.feedStream(processor.StreamConfig{Partition: "0"}, "a 0s", "b 1h", "b 0s")
		stream.SetEnd(12)
		advanceTime(time.Minute)
		require.Equal(t, map[string]float64{"events_total": 1, "calls_in_flight": 1, "lag_events": 12, "lag_seconds": 60}, f.gatherMetrics())
		stream.Lose()
		require.Equal(t, map[string]float64{"events_total": 1, "calls_in_flight": 0}, f.gatherMetrics())
	})
}

func TestFinishedEventsBehindASlowOneTakeNoMemory(t *testing.T) {
	p := processor.New(t.Context(), processor.Config{WindowBytes: 1 << 20, Handler: func(event processor.Event) []processor.Call {
		return []processor.Call{{Run: func(ctx context.Context, _ processor.Guard) error {
			if event.Sequence == 0 {
				<-ctx.Done()
			}
			runtime.KeepAlive(event.Body)
			return ctx.Err()
		}}}
	}})
	stream := p.Open(t.Context(), processor.StreamConfig{After: beginning})
	defer stream.Lose()
	for i := range int64(20_000) {
		require.NoError(t, stream.Feed(processor.Event{Body: make([]byte, 4096), Sequence: i}))
	}
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	require.Less(t, memory.HeapAlloc, uint64(16<<20), "80 MiB of bodies were fed")
	require.Equal(t, beginning, stream.Watermark())
}

func TestOnlySettingAndOperatorErrorsAreFatal(t *testing.T) {
	err := processor.NewSettingError("KAFKA_TOPIC", "is %s", "wrong")
	require.EqualError(t, err, "KAFKA_TOPIC: is wrong")
	require.True(t, processor.IsFatal(fmt.Errorf("start: %w", err)))
	require.True(t, processor.IsFatal(checkpoint.ErrOperatorRequired))
	require.False(t, processor.IsFatal(errors.New("outage")))
}

func BenchmarkFeed(b *testing.B) {
	lanes := make([]string, 5000)
	for i := range lanes {
		lanes[i] = fmt.Sprint("cus_", i)
	}
	p := processor.New(b.Context(), processor.Config{Handler: func(event processor.Event) []processor.Call {
		return []processor.Call{{Lane: lanes[int(event.Sequence)%len(lanes)], Run: func(context.Context, processor.Guard) error { return nil }}}
	}})
	stream := p.Open(b.Context(), processor.StreamConfig{Save: func(context.Context, processor.Position) error { return nil }})
	defer stream.Lose()
	b.ReportAllocs()
	for sequence := int64(0); b.Loop(); sequence++ {
		_ = stream.Feed(processor.Event{Sequence: sequence})
	}
	stream.Flush()
}
