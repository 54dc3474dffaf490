package telemetry

import (
	"fmt"
	"net/http"
	"net/http/pprof"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ehbilling/ehbilling/internal/health"
	"github.com/ehbilling/ehbilling/internal/output"
)

// NewProbeHandler serves /livez, /readyz and /metrics.
func NewProbeHandler(monitor *health.Monitor, metrics prometheus.Gatherer) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /livez", func(w http.ResponseWriter, _ *http.Request) {
		writeText(w, http.StatusOK, "live")
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if reasons := monitor.ListUnreadyReasons(); len(reasons) > 0 {
			writeText(w, http.StatusServiceUnavailable, reasons...)
			return
		}
		writeText(w, http.StatusOK, "ready")
	})
	// A collector that fails during a ledger outage must not hide the metrics that report the outage.
	mux.Handle("GET /metrics", coalesceScrapes(promhttp.HandlerFor(metrics, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})))
	return mux
}

func writeText(w http.ResponseWriter, status int, lines ...string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	for _, line := range lines {
		_, _ = fmt.Fprintln(w, output.EscapeText(line)) // fails only if the client has disconnected
	}
}

// NewProfileHandler serves /debug/pprof/. It needs its own listener, so that access to the metrics does not allow
// profiling.
func NewProfileHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	return mux
}
