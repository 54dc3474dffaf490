package report

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/processor"
)

func TestSlowSourceDelaysOnlyFirstCaller(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var fetchCount atomic.Int64
		cache := PartitionCache{Fetch: func(context.Context) ([]processor.PartitionStatus, error) {
			if fetchCount.Add(1) == 1 {
				time.Sleep(5 * time.Second)
			}
			return []processor.PartitionStatus{{Lag: fetchCount.Load()}}, nil
		}}
		startedAt := time.Now()
		for range 6 {
			_, err := cache.ListPartitions(t.Context())
			require.ErrorIs(t, err, errSourcePending)
		}
		require.Equal(t, partitionsWait, time.Since(startedAt))
		for i, delay := range []time.Duration{5 * time.Second, partitionsTimeout, partitionsTTL} {
			time.Sleep(delay)
			partitions, err := cache.ListPartitions(t.Context())
			require.NoError(t, err)
			require.EqualValues(t, i+1, partitions[0].Lag)
		}
	})
}
