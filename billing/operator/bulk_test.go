package operator

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
)

func TestBulkJobKeepsOrderPerKeyAndReportsEveryProcessedTarget(t *testing.T) {
	const keyCount, failingIndex = 7, bulkBatchSize + 500
	errOutage := errors.New("outage")
	var mu sync.Mutex
	var processed, reported [keyCount][]int
	job := bulkJob{
		concurrency: 4,
		targets: func(yield func(target, error) bool) {
			for i := range 3 * bulkBatchSize {
				if !yield(target{SelectedRow{ID: strconv.Itoa(i)}, strconv.Itoa(i % keyCount)}, nil) {
					return
				}
			}
		},
		apply: func(_ context.Context, id string, _ ActionOptions) ([]billing.Charge, error) {
			i, _ := strconv.Atoi(id)
			if i == failingIndex {
				return nil, errOutage
			}
			mu.Lock()
			defer mu.Unlock()
			if processed[i%keyCount] = append(processed[i%keyCount], i); i%10 == 0 {
				return nil, billing.NewNotAllowedError("rejected")
			}
			return nil, nil
		},
	}

	var lastErr error
	for result, err := range job.run(t.Context()) {
		require.NoError(t, lastErr, "an error must end the sequence")
		if lastErr = err; err == nil {
			i, _ := strconv.Atoi(result.ID)
			require.Less(t, i, 2*bulkBatchSize)
			reported[i%keyCount] = append(reported[i%keyCount], i)
		}
	}
	require.ErrorIs(t, lastErr, errOutage)
	require.Equal(t, processed, reported)
	failingKey := processed[failingIndex%keyCount]
	require.Equal(t, failingIndex-keyCount, failingKey[len(failingKey)-1])
}
