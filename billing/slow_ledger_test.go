package billing_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/payment"
	"github.com/ehbilling/ehbilling/billing/stripe"
	"github.com/ehbilling/ehbilling/test/memledger"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

// slowLedgerFixture charges continuously, in simulated time, through a ledger whose replies are delayed.
type slowLedgerFixture struct {
	ledger memledger.Ledger
	sim    *stripesim.Sim
	// controlsDelay is added to the replies of GetControls.
	controlsDelay atomic.Int64
	ledgerHealthy atomic.Bool
}

func startSlowLedgerFixture(t *testing.T, latency time.Duration) *slowLedgerFixture {
	f := &slowLedgerFixture{ledger: memledger.New("ledger", nil), sim: stripesim.New(stripesim.Config{Latency: stripesim.Latency{Write: 50 * time.Millisecond}})}
	service := payment.New(payment.Config{
		Rules: rules, StripeRate: 60,
		Stripe: stripe.New(stripe.Config{Key: func() string { return stripesim.Key }, BaseURL: stripesim.MemoryURL, Transport: f.sim}),
		Ledger: f.ledger.Via(func(_ context.Context, operation string, call func() error) error {
			err := call()
			if time.Sleep(latency); operation == "GetControls" {
				time.Sleep(time.Duration(f.controlsDelay.Load()))
			}
			return err
		}),
		Report: func(dependency, _ string, err error) {
			if dependency == "ledger" {
				f.ledgerHealthy.Store(err == nil)
			}
		},
	})
	var workers sync.WaitGroup
	t.Cleanup(func() {
		workers.Wait()
		time.Sleep(time.Minute) // for the rate limiter's last reservation
		f.sim.Close()
	})
	ctx := t.Context()
	workers.Go(func() {
		_ = service.Run(ctx, payment.Runtime{
			VerifyCheckpoints: func(context.Context) error { return nil },
			Do: func(ctx context.Context, _ string, run func(context.Context, payment.Guard) error) error {
				return run(ctx, allowConfirm)
			},
		})
	})
	for lane := range 8 {
		workers.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				time.Sleep(time.Duration(10+lane) * time.Millisecond)
				request := newRequest(fmt.Sprint("acc-", lane, "-", i), fmt.Sprint("cus_", lane, "x", i), 1000)
				_ = service.HandleRecord(ctx, allowConfirm, newDecodedEvent(event.Record{Request: request}, "test #1"), 0) // fails only when the test ends
			}
		})
	}
	return f
}

func (f *slowLedgerFixture) countConfirms() int { return len(f.sim.Requests(confirms)) }

func TestPauseTakesEffectWithinASecondHoweverSlowTheRead(t *testing.T) {
	for _, delay := range []time.Duration{0, 300 * time.Millisecond, 700 * time.Millisecond, 2 * time.Second, 4 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			f := startSlowLedgerFixture(t, time.Millisecond)
			time.Sleep(2 * time.Second)
			require.Positive(t, f.countConfirms())
			f.controlsDelay.Store(int64(delay))
			time.Sleep(550 * time.Millisecond) // a slow read is now in flight
			require.NoError(t, f.ledger.SetPaused(t.Context(), true, "test"))
			time.Sleep(time.Second)
			confirmCount := f.countConfirms()
			time.Sleep(delay + time.Second)
			require.Equal(t, confirmCount, f.countConfirms(), "read delay %s", delay)
		})
	}
}

func TestChargingContinuesWithADistantDatabase(t *testing.T) {
	for _, latency := range []time.Duration{200 * time.Millisecond, 400 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			f := startSlowLedgerFixture(t, latency)
			time.Sleep(20 * time.Second)
			confirmCount := f.countConfirms()
			time.Sleep(20 * time.Second)
			// A charge needs three writes. Half of that rate leaves room for the rate limiter's statements.
			expected := int(8 * 20 * time.Second / (3 * latency) / 2)
			require.GreaterOrEqual(t, f.countConfirms()-confirmCount, expected, "latency %s", latency)
			require.True(t, f.ledgerHealthy.Load())
		})
	}
}

func TestReadsTooSlowForThePauseAreReportedAsAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startSlowLedgerFixture(t, time.Millisecond)
		time.Sleep(2 * time.Second)
		f.controlsDelay.Store(int64(time.Second))
		time.Sleep(10 * time.Second)
		require.False(t, f.ledgerHealthy.Load())
		confirmCount := f.countConfirms()
		f.controlsDelay.Store(0)
		time.Sleep(3 * time.Second)
		require.True(t, f.ledgerHealthy.Load())
		require.Greater(t, f.countConfirms(), confirmCount)
	})
}
