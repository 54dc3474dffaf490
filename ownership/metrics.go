package ownership

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Metrics counts changes of ownership. A source whose broker assigns partitions
// can use it without a Manager.
type Metrics struct {
	owned, duplicate        prometheus.Gauge
	claimed, released, lost prometheus.Counter
}

// NewMetrics registers the metrics, unless registerer is nil.
func NewMetrics(registerer prometheus.Registerer) *Metrics {
	factory := promauto.With(registerer)
	changes := factory.NewCounterVec(prometheus.CounterOpts{
		Name: "ehbilling_ownership_changes_total", Help: "Partitions claimed, released and lost."}, []string{"change"})
	return &Metrics{
		owned: factory.NewGauge(prometheus.GaugeOpts{
			Name: "ehbilling_partitions_owned", Help: "Partitions that this process owns."}),
		duplicate: factory.NewGauge(prometheus.GaugeOpts{
			Name: "ehbilling_duplicate_instance", Help: "1 while another live process has this one's instance id."}),
		claimed:  changes.WithLabelValues("claimed"),
		released: changes.WithLabelValues("released"),
		lost:     changes.WithLabelValues("lost"),
	}
}

// RecordClaim counts a partition that was claimed.
func (m *Metrics) RecordClaim() {
	m.claimed.Inc()
	m.owned.Inc()
}

// RecordRelease counts a partition that was released voluntarily.
func (m *Metrics) RecordRelease() {
	m.released.Inc()
	m.owned.Dec()
}

// RecordLoss counts a partition whose lease was lost.
func (m *Metrics) RecordLoss() {
	m.lost.Inc()
	m.owned.Dec()
}

// SetDuplicate records whether another live process has this process's id.
func (m *Metrics) SetDuplicate(duplicate bool) {
	value := 0.0
	if duplicate {
		value = 1
	}
	m.duplicate.Set(value)
}
