package telemetry

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestCollectionRateDoesNotDependOnScraperCount(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var collectionCount, failureCount atomic.Int64
		handler := coalesceScrapes(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			collectionCount.Add(1)
			time.Sleep(time.Millisecond)
			writeText(w, http.StatusOK, "up 1")
		}))
		var scrapers sync.WaitGroup
		deadline := time.Now().Add(10 * time.Second)
		for range 200 {
			scrapers.Go(func() {
				for time.Now().Before(deadline) {
					w := httptest.NewRecorder()
					if handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil)); w.Body.String() != "up 1\n" {
						failureCount.Add(1)
					}
				}
			})
		}
		scrapers.Wait()
		require.Zero(t, failureCount.Load())
		require.InDelta(t, collectionBurst+10*collectionRate, collectionCount.Load(), 1)
	})
}
