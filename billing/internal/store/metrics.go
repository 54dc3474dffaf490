package store

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/ehbilling/ehbilling/billing"
)

// Metrics counts what is written to the ledger.
type Metrics struct {
	// Duplicates counts the events whose charge already had a row.
	Duplicates prometheus.Counter

	outcomes, paidMinor, deadLetters *prometheus.CounterVec
	adopted                          prometheus.Counter
}

// NewMetrics registers the metrics, unless registerer is nil.
func NewMetrics(registerer prometheus.Registerer) *Metrics {
	newCounter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(registerer).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	m := &Metrics{
		Duplicates:  newCounter("ehbilling_repeats_total", "Duplicate events for a charge that the ledger already had.").WithLabelValues(),
		outcomes:    newCounter("ehbilling_outcomes_total", "Charges that reached a state.", "state"),
		paidMinor:   newCounter("ehbilling_paid_minor_total", "Money collected, in the currency's minor unit.", "currency"),
		deadLetters: newCounter("ehbilling_dead_letters_total", "Records that could not become a charge.", "kind"),
		adopted:     newCounter("ehbilling_adopted_total", "Payments found at Stripe instead of made again.").WithLabelValues(),
	}
	// rate() misses the first increment of a counter that did not start at 0.
	for _, state := range billing.States {
		if !state.InProgress() {
			m.outcomes.WithLabelValues(string(state))
		}
	}
	m.deadLetters.WithLabelValues("invalid")
	m.deadLetters.WithLabelValues("conflict")
	return m
}

// CountOutcome counts a charge that the action moved to its present state.
func (m *Metrics) CountOutcome(c billing.Charge, action billing.Action) {
	if c.State.IsPaidOrProcessing() && (action == billing.ActionAdopted || action == billing.ActionRebuilt) {
		m.adopted.Inc()
	}
	if action == billing.ActionRebuilt { // the outcome was counted when it happened
		return
	}
	m.outcomes.WithLabelValues(string(c.State)).Inc()
	if c.State == billing.Succeeded {
		m.paidMinor.WithLabelValues(c.Currency).Add(float64(c.AmountMinor))
	}
}

func (m *Metrics) countDeadLetter(deadLetter billing.DeadLetter) {
	kind := "invalid"
	if deadLetter.ChargeID != "" {
		kind = "conflict"
	}
	m.deadLetters.WithLabelValues(kind).Inc()
}
