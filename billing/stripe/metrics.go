package stripe

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/ehbilling/ehbilling/billing"
)

var resultLabels = map[billing.ErrorKind]string{
	billing.KindUnknown: "unknown", billing.KindStored: "server_error", billing.KindBusy: "busy",
	billing.KindRateLimited: "rate_limited", billing.KindUnauthorized: "unauthorized",
}

// NewMetricsInterceptor counts and times requests. The registerer may be nil.
func NewMetricsInterceptor(registerer prometheus.Registerer) billing.Interceptor {
	factory := promauto.With(registerer)
	requests := factory.NewCounterVec(prometheus.CounterOpts{
		Name: "ehbilling_stripe_requests_total", Help: "Requests to Stripe.",
	}, []string{"operation", "result"})
	latency := factory.NewHistogramVec(prometheus.HistogramOpts{
		Name: "ehbilling_stripe_request_seconds", Help: "Duration of requests to Stripe.",
		Buckets: []float64{0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60},
	}, []string{"operation"})
	// rate() misses the first increment of a counter that did not start at 0.
	for _, operation := range []billing.StripeOperation{billing.OpCreateIntent, billing.OpListIntents, billing.OpConfirmIntent} {
		requests.WithLabelValues(string(operation), resultLabels[billing.KindRateLimited])
	}
	return func(_ context.Context, operation billing.StripeOperation, send func() error) error {
		startedAt := time.Now()
		err := send()
		result := "ok"
		if failure, ok := errors.AsType[*billing.StripeError](err); ok {
			result = cmp.Or(resultLabels[failure.Kind], "refused")
		} else if err != nil {
			return err // the context ended
		}
		requests.WithLabelValues(string(operation), result).Inc()
		latency.WithLabelValues(string(operation)).Observe(time.Since(startedAt).Seconds())
		return err
	}
}
