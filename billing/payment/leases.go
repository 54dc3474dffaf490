package payment

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/internal/wait"
)

// inFlightCharges is the set of charges that this instance is working on.
type inFlightCharges struct {
	mu        sync.Mutex
	jobCounts map[string]int // by charge id
}

func (f *inFlightCharges) add(chargeID string) (remove func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.jobCounts == nil {
		f.jobCounts = map[string]int{}
	}
	f.jobCounts[chargeID]++
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.jobCounts[chargeID]--; f.jobCounts[chargeID] == 0 {
			delete(f.jobCounts, chargeID)
		}
	}
}

func (f *inFlightCharges) listIDs() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Keys(f.jobCounts))
}

// extendChargeLeases keeps other sweepers from claiming charges that wait here for the rate limiter or for an outage to end.
func (s *Service) extendChargeLeases(ctx context.Context) {
	for wait.Sleep(ctx, s.config.ChargeLease/3) {
		for ids := range slices.Chunk(s.inFlight.listIDs(), billing.BatchSize) {
			// Two instances working on one charge is wasteful but safe, so an error needs no retry.
			_ = s.config.Ledger.ExtendChargeLeases(ctx, ids, time.Now().Add(s.config.ChargeLease))
		}
	}
}
