package wait

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestSleepEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
		defer cancel()
		start := time.Now()
		require.True(t, Sleep(ctx, time.Minute))
		require.False(t, Sleep(ctx, time.Minute))
		require.False(t, Sleep(ctx, 0))
		require.Equal(t, 90*time.Second, time.Since(start))
	})
}

func TestPendingSignalsEndOnlyOneSleepEarly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wake, start := make(chan struct{}, 1), time.Now()
		Signal(wake)
		Signal(wake)
		require.True(t, SleepUntilSignal(t.Context(), time.Hour, wake))
		require.True(t, SleepUntilSignal(t.Context(), time.Minute, wake))
		require.Equal(t, time.Minute, time.Since(start))
	})
}
