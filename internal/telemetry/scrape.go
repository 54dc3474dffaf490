package telemetry

import (
	"bytes"
	"context"
	"maps"
	"net/http"
	"time"

	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"
)

// Each collection queries the ledger, so its rate must not depend on the number of scrapers.
const (
	collectionRate, collectionBurst = 4, 8
	maxCollectionWait               = 5 * time.Second
)

// coalesceScrapes limits the rate of calls to next. Concurrent requests for the same format share one response.
func coalesceScrapes(next http.Handler) http.Handler {
	var flights singleflight.Group
	limiter := rate.NewLimiter(collectionRate, collectionBurst)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		key := r.URL.RawQuery + "\n" + r.Header.Get("Accept") + "\n" + r.Header.Get("Accept-Encoding")
		result, err, _ := flights.Do(key, func() (any, error) {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), maxCollectionWait)
			defer cancel()
			if err := limiter.Wait(ctx); err != nil {
				return nil, err
			}
			response := &bufferedResponse{header: http.Header{}, status: http.StatusOK}
			next.ServeHTTP(response, r.WithContext(context.WithoutCancel(ctx)))
			return response, nil
		})
		response, ok := result.(*bufferedResponse)
		if err != nil || !ok {
			writeText(w, http.StatusServiceUnavailable, "too many scrapes are waiting")
			return
		}
		maps.Copy(w.Header(), response.header)
		w.WriteHeader(response.status)
		_, _ = w.Write(response.Bytes()) //nolint:gosec // the bytes and the content type are those of next
	})
}

type bufferedResponse struct {
	bytes.Buffer

	header http.Header
	status int
}

func (b *bufferedResponse) Header() http.Header    { return b.header }
func (b *bufferedResponse) WriteHeader(status int) { b.status = status }
