package billing_test

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/payment"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

// gatedStripe blocks the account-wide PaymentIntent pages that have a PaymentIntent older than blockedBefore, until open is closed.
type gatedStripe struct {
	billing.PaymentStripe

	blockedBefore time.Time
	open          chan struct{}
	listedCount   *atomic.Int64
}

func (s gatedStripe) ListIntents(ctx context.Context, query billing.ListQuery) (billing.Page[billing.Intent], error) {
	page, err := s.PaymentStripe.ListIntents(ctx, query)
	if count := len(page.Items); count > 0 && query.CustomerID == "" && query.Limit == 0 {
		if page.Items[count-1].Created.Before(s.blockedBefore) {
			select {
			case <-s.open:
			case <-ctx.Done():
				return billing.Page[billing.Intent]{}, ctx.Err()
			}
		}
		s.listedCount.Add(int64(count))
	}
	return page, err
}

// slowVerificationLedger shows that a first scan does not depend on a later write. Without LastVerified, an instance would list all history in sequence.
type slowVerificationLedger struct{ billing.Ledger }

func (l slowVerificationLedger) RecordVerified(ctx context.Context, at billing.Watermark) error {
	time.Sleep(time.Second)
	return l.Ledger.RecordVerified(ctx, at)
}

func (env *environment) getControls() billing.Controls {
	controls, err := env.config.Ledger.GetControls(env.Context())
	require.NoError(env, err)
	return controls
}

func TestChargeWaitsOnlyForItsOwnPeriodAndTheRebuildResumes(t *testing.T) {
	const day, intentCount = 24 * time.Hour, 1200
	env := newEnvironment(t, func(c *payment.Config) { c.MaxAdvance = 35 * day })
	now := time.Now() // read once, so that the period of an index cannot change during the test
	getRequest := func(index int) event.ChargeRequest {
		return newFlatRateRequest(fmt.Sprint("acc", index), now.Add(-time.Duration(index)*day/2).UTC().Format("2006-01"))
	}
	for i := intentCount; i > 0; i-- {
		env.seedIntent(getRequest(i), stripesim.Succeeded, time.Duration(i)*day/2)
	}
	gate := gatedStripe{env.config.Stripe, time.Now().Add(-320 * day), make(chan struct{}), &atomic.Int64{}}
	env.config.Stripe = gate
	first := env.startInstance(func(c *payment.Config) { c.Ledger = slowVerificationLedger{c.Ledger} })

	require.Equal(t, billing.Succeeded, first.handleRequest(getRequest(0)).State)
	// Deduplication lists only the event's customer, so only the rebuild can find this charge's payment.
	conflict := getRequest(1000)
	conflict.CustomerID = "cus_other"
	blocked := make(chan error, 1)
	go func() { blocked <- first.tryHandleRequest(conflict) }()
	env.waitUntil(func() bool { return env.getControls().Scan.Intents.Count >= 600 })
	first.stop()
	require.ErrorIs(t, <-blocked, context.Canceled)
	require.True(t, env.getControls().NeedsRepair())

	gate.listedCount.Store(0)
	close(gate.open)
	require.Equal(t, "cus_acc1000", env.startInstance().handleRequest(conflict).CustomerID)
	env.waitUntil(func() bool { return !env.getControls().NeedsRepair() })
	require.Less(t, gate.listedCount.Load(), int64(intentCount-590))
	require.Len(t, env.listRequests(stripesim.ConfirmIntent), 1)
	for i := 1; i <= intentCount; i += 37 {
		require.Equal(t, billing.Succeeded, env.getCharge(getRequest(i)).State)
	}
}

func TestRepairByAnInstanceOfTheFirstReleaseDoesNotCount(t *testing.T) {
	env := newEnvironment(t)
	request := newFlatRateRequest("ada", "2026-10")
	env.seedExternalPayment(request, time.Now())
	require.NoError(t, env.config.Ledger.SaveImmutableSettings(t.Context(), billing.NewImmutableSettings(rules, env.config.Stripe)))
	require.NoError(t, env.database.Exec(t.Context(), "UPDATE ledger SET repairs_done = repairs_wanted"))
	require.Equal(t, billing.ReasonPossibleDuplicate, env.startInstance().handleRequest(request).ReasonCode)
}

func TestRebuildRejectsIntentsOfOtherSettings(t *testing.T) {
	for setting, change := range map[string]func(*event.Rules){
		"EHBILLING_PERIOD_KIND": func(r *event.Rules) { r.PeriodKind = event.Day },
		"EHBILLING_IDENTITY":    func(r *event.Rules) { r.Identity = event.ByOrder },
	} {
		t.Run(setting, func(t *testing.T) {
			env := newEnvironment(t)
			paid := newRequest("acc", "cus_ada", 1000)
			env.seedIntent(paid, stripesim.Succeeded, time.Hour)
			config := env.config
			change(&config.Rules)
			err := payment.New(config).Run(t.Context(), payment.Runtime{VerifyCheckpoints: func(context.Context) error { return nil }})
			require.ErrorIs(t, err, billing.ErrSettingsChanged)
			require.ErrorContains(t, err, setting+" is")

			// Periods before FIRST_PERIOD cannot be billed again, whatever settings billed them.
			instance := env.startInstance(func(c *payment.Config) {
				change(&c.Rules)
				c.Rules.FirstPeriod = time.Date(2026, 11, 1, 0, 0, 0, 0, time.UTC).Format(c.Rules.PeriodKind.Layout())
			})
			env.waitUntil(func() bool { return !env.getControls().NeedsRepair() })
			instance.stop()

			env.startInstance()
			env.waitForState(paid, billing.Succeeded)
		})
	}
}

func TestErrorThatStallsTheRebuildIsLogged(t *testing.T) {
	core, logs := observer.New(zap.WarnLevel)
	env := newEnvironment(t, func(c *payment.Config) { c.Log = zap.New(core) })
	rule := env.sim.FailRequest(stripesim.Match{Op: stripesim.ListCharges}, http.StatusForbidden).Always()
	waitForCharge := env.startInstance().beginRequest(newRequest("acc", "cus_ada", 1000))
	env.waitUntil(func() bool { return logs.FilterMessageSnippet("the repair of the ledger is delayed").Len() > 0 })
	require.Empty(t, env.listRequests(stripesim.CreateIntent))
	rule.Release()
	require.Equal(t, billing.Succeeded, waitForCharge().State)
}
