package processor_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/processor"
)

// newFilterConfig has a filter that takes a second, treats the lane "old" as duplicates, and records each batch's
// size.
func newFilterConfig(sizes *[]int) processor.Config {
	return processor.Config{Filter: processor.NewBatchFilter(func(ctx context.Context, bodies []string) (duplicates []int) {
		*sizes = append(*sizes, len(bodies))
		_ = sleep(ctx, time.Second)
		for i, body := range bodies {
			if strings.HasPrefix(body, "old ") {
				duplicates = append(duplicates, i)
			}
		}
		return duplicates
	})}
}

func TestDuplicatesAreFilteredInBatchesAndNeverRun(t *testing.T) {
	var sizes []int
	runWithFixture(t, newFilterConfig(&sizes), func(t *testing.T, f *fixture) {
		f.feedStream(processor.StreamConfig{Partition: "first"}, "a 0s")
		stream := f.feedStream(processor.StreamConfig{}, append(repeatBody("old 1h", 5500), "a 0s")...)
		require.EqualValues(t, -1, stream.Watermark().Sequence)
		advanceTime(3 * time.Second)
		require.Equal(t, []int{1, 5000, 501}, sizes)
		require.Equal(t, []string{"first0", "5500"}, f.listFinished())
		require.EqualValues(t, 5500, stream.Watermark().Sequence)
	})
}

func TestFilterBatchGrowsOnlyWhileEventsArrive(t *testing.T) {
	for name, c := range map[string]struct {
		eventCount    int
		expectedSizes []int
		expectedDelay time.Duration // from the first batch to the last
	}{
		"until no event arrives for 10 ms": {2, []int{2, 2}, 30 * time.Millisecond},
		"for at most 100 ms":               {28, []int{2, 14, 14}, 200 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			var sizes []int
			var lastBatchAt time.Time
			config := processor.Config{
				Handler: func(e processor.Event) []processor.Call {
					return slices.Repeat([]processor.Call{{FilterKey: ""}}, len(e.Body))
				},
				Filter: func(_ context.Context, keys []any) (duplicates []int) {
					sizes, lastBatchAt = append(sizes, len(keys)), time.Now()
					for i := range keys {
						duplicates = append(duplicates, i)
					}
					return duplicates
				},
			}
			synctest.Test(t, func(t *testing.T) {
				stream := processor.New(t.Context(), config).Open(t.Context(), processor.StreamConfig{})
				defer stream.Lose()
				startedAt := time.Now()
				require.NoError(t, stream.Feed(processor.Event{Body: make([]byte, 2)}))
				for range c.eventCount {
					advanceTime(7*time.Millisecond + time.Microsecond)
					require.NoError(t, stream.Feed(processor.Event{Body: make([]byte, 1)}))
				}
				advanceTime(time.Second)
				require.Equal(t, c.expectedSizes, sizes)
				require.Equal(t, c.expectedDelay, lastBatchAt.Sub(startedAt))
			})
		})
	}
}

func TestDrainNeitherWaitsForTheFilterNorPassesUnfilteredEvents(t *testing.T) {
	var sizes []int
	runWithFixture(t, newFilterConfig(&sizes), func(t *testing.T, f *fixture) {
		filtering, queued := f.feedStream(processor.StreamConfig{}, "old 0s"), f.feedStream(processor.StreamConfig{}, "a 0s")
		startedAt := time.Now()
		require.NoError(t, filtering.Drain(t.Context()))
		require.NoError(t, queued.Drain(t.Context()))
		require.Zero(t, time.Since(startedAt))
		advanceTime(time.Minute)
		require.Equal(t, []int{1}, sizes)
		require.Empty(t, f.listFinished())
		require.Equal(t, beginning, filtering.Watermark())
	})
}
