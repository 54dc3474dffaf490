package service

import (
	"bytes"
	"context"
	"hash/crc32"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/ledger"
)

const (
	sampleSlotCount = 64
	maxSampleBytes  = 32 << 10

	eventFlushInterval = time.Second
	eventFlushTimeout  = 2 * time.Second
)

// An EventRecorder stores the number of ignored events and a sample of billed events, in the background.
// A crash or a ledger outage can lose samples, and a crash also the latest count.
type EventRecorder struct {
	ledger        *ledger.Ledger
	source        string
	log           *zap.Logger
	ignoredMetric prometheus.Counter

	unsavedIgnoredCount atomic.Int64
	// samplesMutex guards unsavedSamples, which concurrent calls add to.
	samplesMutex   sync.Mutex
	unsavedSamples map[int32]billing.EventSample
}

// NewEventRecorder returns a recorder that does not use store until it is started. registry may be nil.
func NewEventRecorder(store *ledger.Ledger, source string, log *zap.Logger, registry prometheus.Registerer) *EventRecorder {
	return &EventRecorder{
		ledger: store, source: source, log: log, unsavedSamples: map[int32]billing.EventSample{},
		ignoredMetric: promauto.With(registry).NewCounter(prometheus.CounterOpts{
			Name: "ehbilling_events_ignored_total", Help: "Events for which EHBILLING_EVENT_MAPPING had no output.",
		}),
	}
}

func (r *EventRecorder) countIgnored() {
	r.ignoredMetric.Inc()
	r.unsavedIgnoredCount.Add(1)
}

// offerSample keeps the first valid record of each slot between two flushes.
func (r *EventRecorder) offerSample(record *event.Record, origin string) {
	if record.Err != nil || len(record.Raw) > maxSampleBytes {
		return
	}
	slot := int32(crc32.ChecksumIEEE([]byte(record.Request.ChargeID)) % sampleSlotCount)
	r.samplesMutex.Lock()
	defer r.samplesMutex.Unlock()
	if _, taken := r.unsavedSamples[slot]; !taken {
		r.unsavedSamples[slot] = billing.EventSample{
			Body: bytes.Clone(record.Raw), Properties: event.StoreProperties(record.Properties), Origin: origin, ChargeID: record.Request.ChargeID,
		}
	}
}

// start flushes periodically until stop is called, and then once more.
func (r *EventRecorder) start(ctx context.Context) (stop func()) {
	stopped := make(chan struct{})
	var group sync.WaitGroup
	group.Go(func() {
		for isLast := false; !isLast; {
			select {
			case <-stopped:
				isLast = true
			case <-time.After(eventFlushInterval):
			}
			if err := r.flushUnsaved(context.WithoutCancel(ctx)); err != nil {
				r.log.Debug("cannot save the event samples and the count of ignored events", zap.Error(err))
			}
		}
	})
	return func() { close(stopped); group.Wait() }
}

func (r *EventRecorder) flushUnsaved(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, eventFlushTimeout)
	defer cancel()
	r.samplesMutex.Lock()
	samples := r.unsavedSamples
	r.unsavedSamples = map[int32]billing.EventSample{}
	r.samplesMutex.Unlock()
	if count := r.unsavedIgnoredCount.Load(); count > 0 {
		if err := r.ledger.AddIgnoredEvents(ctx, r.source, count); err != nil {
			return err
		}
		r.unsavedIgnoredCount.Add(-count)
	}
	if len(samples) == 0 {
		return nil
	}
	return r.ledger.SaveEventSamples(ctx, r.source, samples)
}
