package ledger

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ehbilling/ehbilling/billing"
)

// scrapeTimeout is far below Prometheus's default, so a ledger outage does not fail the whole scrape.
const scrapeTimeout = 2 * time.Second

var (
	chargesDesc          = prometheus.NewDesc("ehbilling_charges", "Charges in the ledger.", []string{"state"}, nil)
	heldDesc             = prometheus.NewDesc("ehbilling_charges_held", "Held charges in the ledger.", []string{"reason_code"}, nil)
	adjustmentsDesc      = prometheus.NewDesc("ehbilling_adjustments_unfinished", "Adjustments that are in progress or need an operator.", []string{"reason_code"}, nil)
	incidentsDesc        = prometheus.NewDesc("ehbilling_source_incidents", "Incidents in the last 24 hours in which events left the source before they were read.", []string{"kind"}, nil)
	openDeadLettersDesc  = newGaugeDesc("ehbilling_dead_letters_open", "Dead letters that need operator action.")
	oldestInProgressDesc = newGaugeDesc("ehbilling_oldest_unsettled_seconds", "How long the oldest pending or prepared charge has been in progress.")
	pausedDesc           = newGaugeDesc("ehbilling_paused", "1 while charging is paused.")
	rollbackDesc         = newGaugeDesc("ehbilling_ledger_rewound", "1 from the detection of a database rollback until resume.")
	accountErrorDesc     = newGaugeDesc("ehbilling_stripe_account_error", "1 while charging is paused by an account-wide Stripe error.")
	repairDesc           = newGaugeDesc("ehbilling_repair_pending", "1 while the ledger's repair from Stripe is pending or running.")
	differencesDesc      = newGaugeDesc("ehbilling_reconcile_differences", "Differences found by the last comparison of recent payments with Stripe.")
	waitingDesc          = newGaugeDesc("ehbilling_notifications_waiting", "Outcomes that NOTIFY_URL has not yet accepted.")
)

func newGaugeDesc(name, help string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, nil, nil)
}

// NewCollector returns a collector that queries the ledger at each scrape, and emits no metrics if that fails.
func (l *Ledger) NewCollector() prometheus.Collector { return collector{l} }

type collector struct{ ledger *Ledger }

// Describe sends no descriptor, which makes this an unchecked collector: registering it runs no query.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	s, err := c.ledger.GetSummary(ctx)
	if err != nil {
		return
	}
	emitGauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	counts := map[billing.State]int64{}
	for _, total := range s.Totals {
		counts[total.State] += total.Charges
	}
	for _, state := range billing.States {
		emitGauge(chargesDesc, float64(counts[state]), string(state))
	}
	var inProgressAge time.Duration
	if !s.OldestInProgressAt.IsZero() {
		inProgressAge = time.Since(s.OldestInProgressAt)
	}
	boolValue := map[bool]float64{true: 1}
	emitGauge(openDeadLettersDesc, float64(s.OpenDeadLetters))
	emitGauge(oldestInProgressDesc, inProgressAge.Seconds())
	emitGauge(pausedDesc, boolValue[s.Paused])
	emitGauge(rollbackDesc, boolValue[s.RollbackDetected])
	emitGauge(accountErrorDesc, boolValue[s.Paused && s.ErrorStreak.AwaitsResume()])
	emitGauge(repairDesc, boolValue[s.NeedsRepair()])
	emitGauge(differencesDesc, float64(s.Differences))
	emitGauge(waitingDesc, float64(s.NotificationsWaiting))
	if held, err := c.ledger.SumHeldCharges(ctx); err == nil {
		for _, code := range billing.HoldReasonCodes {
			emitGauge(heldDesc, float64(held[code].Count), string(code))
		}
	}
	if adjustments, err := c.ledger.CountUnfinishedAdjustments(ctx); err == nil {
		for _, code := range billing.UnfinishedAdjustmentCodes {
			emitGauge(adjustmentsDesc, float64(adjustments[code]), string(code))
		}
	}
	if incidents, err := c.ledger.CountRecentIncidents(ctx); err == nil {
		for kind, count := range incidents {
			emitGauge(incidentsDesc, float64(count), string(kind))
		}
	}
}
