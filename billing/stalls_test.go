package billing_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/payment"
	"github.com/ehbilling/ehbilling/billing/stripe"
	"github.com/ehbilling/ehbilling/test/memledger"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

// simulatedInstance runs in the simulated time of a synctest bubble, until its test ends.
type simulatedInstance struct {
	*payment.Service

	ledger memledger.Ledger
	sim    *stripesim.Sim
	logs   *observer.ObservedLogs
}

func startSimulatedInstance(t *testing.T, verifyCheckpoints func(context.Context) error) *simulatedInstance {
	core, logs := observer.New(zap.WarnLevel)
	instance := &simulatedInstance{ledger: memledger.New("ledger", nil), sim: stripesim.New(stripesim.Config{}), logs: logs}
	instance.Service = payment.New(payment.Config{
		Rules: rules, Ledger: instance.ledger, Log: zap.New(core),
		Stripe: stripe.New(stripe.Config{Key: func() string { return stripesim.Key }, BaseURL: stripesim.MemoryURL, Transport: instance.sim}),
	})
	done := make(chan error)
	go func() {
		done <- instance.Run(t.Context(), payment.Runtime{
			VerifyCheckpoints: verifyCheckpoints,
			Do: func(ctx context.Context, _ string, run func(context.Context, payment.Guard) error) error {
				return run(ctx, allowConfirm)
			},
		})
	}()
	t.Cleanup(func() {
		require.NoError(t, <-done)
		time.Sleep(time.Minute) // for the requests in flight
		instance.sim.Close()
	})
	return instance
}

// startConcurrencyLimitedCharges starts chargeCount charges at once, against an account that allows 20 requests in flight.
func startConcurrencyLimitedCharges(t *testing.T, chargeCount int) *simulatedInstance {
	instance := startSimulatedInstance(t, func(context.Context) error { return nil })
	time.Sleep(time.Second) // for the first repair
	instance.sim.SetLatency(stripesim.Latency{Read: 100 * time.Millisecond, Write: 100 * time.Millisecond, Payment: 100 * time.Millisecond})
	instance.sim.SetLimits(stripesim.Limits{Concurrent: 20})
	for i := range chargeCount {
		request := newRequest(fmt.Sprint(i), fmt.Sprint("cus_n", i), 1000)
		go func() {
			_ = instance.HandleRecord(t.Context(), allowConfirm, newDecodedEvent(event.Record{Request: request}, ""), 0)
		}()
	}
	return instance
}

func TestConcurrencyRateLimitLowersTheRequestsInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const chargeCount = 200
		instance := startConcurrencyLimitedCharges(t, chargeCount)
		time.Sleep(30 * time.Second)
		require.Len(t, instance.sim.Payments(), chargeCount)
		rejectedCount := 0
		for _, countByStatus := range instance.sim.CountRequests(stripesim.Match{}) {
			rejectedCount += countByStatus[http.StatusTooManyRequests]
		}
		// The first burst rejects nearly every charge once. Without a lower limit, each is rejected about six times.
		require.Positive(t, rejectedCount)
		require.Less(t, rejectedCount, 2*chargeCount)
	})
}

func TestChargesThatWaitForARepairLeaveItAConcurrencySlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const chargeCount = 200
		instance := startConcurrencyLimitedCharges(t, chargeCount)
		for len(instance.sim.Payments()) < 30 {
			time.Sleep(10 * time.Millisecond)
		}
		require.NoError(t, instance.ledger.RequestRepair(t.Context()))
		time.Sleep(30 * time.Second)
		require.Equal(t, chargeCount, len(instance.sim.Payments())) //nolint:testifylint // Len would print every payment
	})
}

func TestErrorThatKeepsChargingFromStartingIsLoggedAsAWarning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cause := errors.New("the checkpoints cannot be read")
		instance := startSimulatedInstance(t, func(context.Context) error { return cause })
		time.Sleep(5 * time.Second)
		require.Zero(t, instance.logs.Len(), "a transient error needs no warning")
		time.Sleep(time.Minute)
		require.Equal(t, 1, instance.logs.FilterField(zap.Error(cause)).Len())
	})
}
