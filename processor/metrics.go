package processor

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

var (
	eventsDesc     = prometheus.NewDesc("ehbilling_events_total", "Events whose every call has finished.", nil, nil)
	inFlightDesc   = prometheus.NewDesc("ehbilling_calls_in_flight", "Calls running now.", nil, nil)
	lagEventsDesc  = prometheus.NewDesc("ehbilling_lag_events", "Events of an owned partition that are unread or unfinished.", []string{"partition"}, nil)
	lagSecondsDesc = prometheus.NewDesc("ehbilling_lag_seconds", "Age of the oldest unfinished event of an owned partition.", []string{"partition"}, nil)
)

// collector reads the Processor's state at each scrape, so metrics add no cost to an event, and a partition's
// series end with its stream.
type collector struct{ p *Processor }

func (collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{eventsDesc, inFlightDesc, lagEventsDesc, lagSecondsDesc} {
		out <- desc
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	type lag struct {
		events int64
		age    time.Duration
	}
	lags := map[string]lag{} // a reopened partition briefly has two streams; the newer one is reported
	c.p.mu.Lock()
	finished, running := c.p.finished, c.p.running
	for _, s := range c.p.streams {
		l := lag{events: max(0, s.end-s.last.Sequence) + int64(s.usage.events)}
		since := s.last.EnqueuedAt // an estimate for events not yet read
		if oldest := s.pending.first; oldest != nil {
			since = oldest.value.enqueuedAt
		}
		if l.events > 0 && !since.IsZero() {
			l.age = max(0, time.Since(since))
		}
		lags[s.config.Partition] = l
	}
	c.p.mu.Unlock()

	out <- prometheus.MustNewConstMetric(eventsDesc, prometheus.CounterValue, float64(finished))
	out <- prometheus.MustNewConstMetric(inFlightDesc, prometheus.GaugeValue, float64(running))
	for partition, l := range lags {
		out <- prometheus.MustNewConstMetric(lagEventsDesc, prometheus.GaugeValue, float64(l.events), partition)
		out <- prometheus.MustNewConstMetric(lagSecondsDesc, prometheus.GaugeValue, l.age.Seconds(), partition)
	}
}
