package eventhubs_test

import (
	"bytes"
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/processor"
	"github.com/ehbilling/ehbilling/processor/eventhubs"
	"github.com/ehbilling/ehbilling/test/azurite"
	"github.com/ehbilling/ehbilling/test/hub"
)

// Each benchmark is one scenario with default settings. Run them with -benchtime 1x.

type benchmarkFixture struct {
	*testing.B
	hub   *hub.Hub
	blobs *azurite.Container
}

func newBenchmarkFixture(b *testing.B, partitions int) *benchmarkFixture {
	return &benchmarkFixture{b, hub.New(b, partitions), azurite.New(b)}
}

func (f *benchmarkFixture) publish(count, size int) {
	event := hub.Event{Body: bytes.Repeat([]byte("x"), size)}
	for events := range slices.Chunk(slices.Repeat([]hub.Event{event}, count), max(1, min(8192, 8<<20/size))) {
		must(f.hub.Publish(f.Context(), events...))
	}
}

func (f *benchmarkFixture) startInstance(id string, handle func(context.Context, processor.Event) error) (stop func()) {
	source := must(eventhubs.New(eventhubs.Config{
		ConnectionString: f.hub.ConnectionString, BlobConnectionString: f.blobs.Server.ConnectionString,
		Container: f.blobs.Name, InstanceID: id, Start: checkpoint.Earliest,
	}))
	p := processor.New(context.Background(), processor.Config{Handler: func(event processor.Event) []processor.Call {
		return []processor.Call{{Run: func(ctx context.Context, _ processor.Guard) error { return handle(ctx, event) }}}
	}})
	ctx, drain := context.WithCancel(f.Context())
	result := make(chan error, 1)
	go func() { result <- source.Run(ctx, p) }()
	stop = sync.OnceFunc(func() {
		drain()
		require.NoError(f, <-result)
		require.NoError(f, source.Close(context.Background()))
	})
	f.Cleanup(stop)
	return stop
}

type counter struct{ atomic.Int64 }

func (c *counter) handle(context.Context, processor.Event) error {
	c.Add(1)
	return nil
}

func (c *counter) waitForCount(t testing.TB, count int) {
	require.Eventually(t, func() bool { return c.Load() >= int64(count) }, 5*time.Minute, 2*time.Millisecond)
}

func getCPUTime() time.Duration {
	var usage syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func BenchmarkReplay(b *testing.B) {
	const count = 160_000
	for _, partitions := range []int{1, 4, 32} {
		b.Run(fmt.Sprint(partitions, " partitions"), func(b *testing.B) {
			f := newBenchmarkFixture(b, partitions)
			f.publish(count, 120)
			var seen counter
			startedAt, cpu := time.Now(), getCPUTime()
			f.startInstance("a", seen.handle)
			seen.waitForCount(b, 1)
			b.ReportMetric(float64(time.Since(startedAt).Milliseconds()), "ms-to-first")
			seen.waitForCount(b, count)
			b.ReportMetric(count/time.Since(startedAt).Seconds(), "events/s")
			b.ReportMetric(float64((getCPUTime()-cpu).Microseconds())/count, "cpu-µs/event")
		})
	}
}

// The worst case: links get a long read-ahead from small events, and then receive large ones.
func BenchmarkStalledOnLargeEvents(b *testing.B) {
	f := newBenchmarkFixture(b, 32)
	f.publish(3200, 100)
	f.publish(640, 1_000_000)
	var small counter
	f.startInstance("a", func(ctx context.Context, event processor.Event) error {
		if len(event.Body) > 100 {
			<-ctx.Done()
			return ctx.Err()
		}
		return small.handle(ctx, event)
	})
	small.waitForCount(b, 3200)
	time.Sleep(10 * time.Second)
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.HeapAlloc>>20), "live-MiB")
}

// The time runs from one instance's SIGTERM until another has read from every partition.
func BenchmarkHandOver(b *testing.B) {
	for _, partitions := range []int{4, 1024} {
		b.Run(fmt.Sprint(partitions, " partitions"), func(b *testing.B) {
			f := newBenchmarkFixture(b, partitions)
			var old, successor counter
			stop := f.startInstance("old", old.handle)
			f.publish(partitions, 1)
			old.waitForCount(b, partitions)
			startedAt := time.Now()
			stop()
			b.ReportMetric(time.Since(startedAt).Seconds(), "s-to-release")
			f.publish(partitions, 1)
			f.startInstance("new", successor.handle)
			successor.waitForCount(b, partitions)
			b.ReportMetric(time.Since(startedAt).Seconds(), "s-to-read-again")
		})
	}
}

func BenchmarkIdle(b *testing.B) {
	f := newBenchmarkFixture(b, 32)
	f.startInstance("a", new(counter).handle)
	time.Sleep(7 * time.Second)
	cpu := getCPUTime()
	time.Sleep(time.Minute)
	b.ReportMetric(100*(getCPUTime()-cpu).Seconds()/60, "%-of-a-core")
}
