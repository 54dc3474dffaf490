package ownership_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/ehbilling/ehbilling/ownership"
	"github.com/ehbilling/ehbilling/test/memhub"
)

func TestSlowListingIsLoggedOnceAMinute(t *testing.T) {
	for delay, warningCount := range map[time.Duration]int{100 * time.Millisecond: 0, 5 * time.Second: 2} {
		synctest.Test(t, func(t *testing.T) {
			core, logs := observer.New(zap.WarnLevel)
			store := memhub.NewBlobs().Via(func(_ context.Context, _ string, call func() error) error {
				time.Sleep(delay)
				return call()
			}).Claims()
			manager, err := ownership.New(ownership.Config{ID: "a", Store: store, Logger: zap.New(core), Partitions: func() []string { return nil }})
			require.NoError(t, err)
			ctx, cancel := context.WithTimeout(t.Context(), 100*time.Second)
			defer cancel()
			manager.Run(ctx, func(context.Context, *ownership.Lease) {})
			require.Equal(t, warningCount, logs.FilterMessageSnippet("is slow").Len())
		})
	}
}
