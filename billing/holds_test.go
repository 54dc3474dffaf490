package billing_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/billing/payment"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

const day = 24 * time.Hour

func withHolds(settings billing.HoldSettings) func(*payment.Config) {
	return func(config *payment.Config) { config.HoldSettings = settings }
}

func withSource(source string) func(*payment.Config) {
	return func(config *payment.Config) { config.Source = source }
}

func withPeriodAt(request event.ChargeRequest, at time.Time) event.ChargeRequest {
	request.Period = at.UTC().Format("2006-01")
	request.ChargeID = rules.ChargeID(request.AccountID, request.Period)
	return request
}

// handleEvent decodes body with decodeRules, and handles it as an event of source.
func (instance *testInstance) handleEvent(decodeRules event.Rules, source string, body []byte) {
	instance.env.Helper()
	require.NoError(instance.env, instance.HandleRecord(instance.ctx, allowConfirm, newDecodedEvent(decodeRules.DecodeMessage(body, nil)[0], source+"/0#1@2026-11-01T00:00:00Z"), 0))
}

func (env *environment) requireHeld(request event.ChargeRequest, code billing.ReasonCode) {
	env.Helper()
	c := env.getCharge(request)
	require.Equal(env, fmt.Sprint(billing.Held, " ", code), fmt.Sprint(c.State, " ", c.ReasonCode))
}

func TestHoldRulesAtTheirLimits(t *testing.T) {
	// 2026-12 starts exactly 35 days after now.
	now := time.Date(2026, 10, 27, 0, 0, 0, 0, time.UTC)
	for name, test := range map[string]struct {
		change   func(*billing.HoldInput)
		expected billing.ReasonCode
	}{
		"at every limit":          {func(*billing.HoldInput) {}, ""},
		"one second too early":    {func(i *billing.HoldInput) { i.Now = now.Add(-time.Second) }, billing.ReasonFuturePeriod},
		"last allowed day":        {func(i *billing.HoldInput) { i.PeriodKind, i.Charge.Period = event.Day, "2026-12-01" }, ""},
		"one day too far":         {func(i *billing.HoldInput) { i.PeriodKind, i.Charge.Period = event.Day, "2026-12-02" }, billing.ReasonFuturePeriod},
		"advance limit off":       {func(i *billing.HoldInput) { i.MaxAdvance, i.Charge.Period = 0, "2199-12" }, ""},
		"one unit too large":      {func(i *billing.HoldInput) { i.Charge.AmountMinor++ }, billing.ReasonOverGrowthLimit},
		"below the growth floor":  {func(i *billing.HoldInput) { i.Charge.AmountMinor, i.GrowthBaselineMinor = 9999, 50 }, ""},
		"at the growth floor":     {func(i *billing.HoldInput) { i.Charge.AmountMinor, i.GrowthBaselineMinor = 10000, 50 }, billing.ReasonOverGrowthLimit},
		"no paid charge":          {func(i *billing.HoldInput) { i.GrowthBaselineMinor = 0 }, ""},
		"approval before a pause": {func(i *billing.HoldInput) { i.Charge.Review, i.Paused = billing.ReviewRequired, true }, billing.ReasonAwaitingApproval},
		"approved but too large":  {func(i *billing.HoldInput) { i.Charge.Review, i.GrowthBaselineMinor = billing.ReviewApproved, 1 }, billing.ReasonOverGrowthLimit},
		"released but paused": {func(i *billing.HoldInput) {
			i.Charge.Review, i.Charge.Period, i.GrowthBaselineMinor, i.Paused = billing.ReviewReleased, "2062-10", 1, true
		}, billing.ReasonPaused},
	} {
		input := billing.HoldInput{
			MaxAdvance: 35 * day, GrowthLimit: 25, PeriodKind: event.Month, Now: now, GrowthBaselineMinor: 1000,
			Charge: billing.Charge{Period: "2026-12", AmountMinor: 25000, Currency: "usd"},
		}
		test.change(&input)
		reason, _ := billing.FindHoldReason(input)
		require.Equal(t, test.expected, reason.Code, name)
	}
}

func TestGrowthLimitComparesWithPaidChargesOfTheCustomer(t *testing.T) {
	env := newEnvironment(t, withHolds(billing.HoldSettings{GrowthLimit: 25, Caps: billing.Caps{PerCharge: map[string]int64{"usd": 400000}}}))
	instance := env.startInstance()
	instance.handleRequest(newRequest("first", "cus_a", 1000))
	for i, amount := range []int64{25001, 25001, 490000} { // a held charge raises no limit, and growth precedes the cap
		request := newRequest(fmt.Sprint("large-", i), "cus_a", amount)
		require.Contains(t, instance.handleRequest(request).Reason, "10.00 USD")
		env.requireHeld(request, billing.ReasonOverGrowthLimit)
	}
	corrected := newRequest("large-0", "cus_a", 30000)
	instance.handleRequest(corrected)
	preview, err := env.newOperator().Apply(t.Context(), env.getDeadLetter(corrected).ID, operator.ActionOptions{DryRun: true})
	require.NoError(t, err)
	require.Equal(t, billing.ReasonOverGrowthLimit, preview.ReasonCode)

	instance.handleRequest(newRequest("at-limit", "cus_a", 25000))
	instance.handleRequest(newRequest("new-customer", "cus_b", 300000))
	env.requirePaid(1000, 25000, 300000)
}

func TestGrowthLimitComparesWithEarlierChargesThatAPauseHolds(t *testing.T) {
	env := newEnvironment(t, withHolds(billing.HoldSettings{GrowthLimit: 25}))
	require.NoError(t, env.newOperator().Pause(t.Context(), noOptions))
	instance, inflated := env.startInstance(), newRequest("inflated", "cus_a", 25001)
	payable := []event.ChargeRequest{
		newRequest("first", "cus_a", 1000), newRequest("at-limit", "cus_a", 25000),
		newRequest("large-first", "cus_b", 300000), newRequest("small-second", "cus_b", 1000),
	}
	for _, request := range slices.Insert(slices.Clone(payable), 1, inflated) {
		instance.handleRequest(request)
	}
	instance.stop()
	_, err := env.newOperator().Resume(t.Context(), noOptions, func(int) {})
	require.NoError(t, err)

	env.requireHeld(inflated, billing.ReasonOverGrowthLimit)
	require.Contains(t, env.getCharge(inflated).Reason, "10.00 USD")
	for _, request := range payable {
		require.Equal(t, billing.Pending, env.getCharge(request).State, request.AccountID)
	}
}

func TestIDInAnotherUnicodeFormIsHeld(t *testing.T) {
	const composed, decomposed = "Zo\u00eb", "Zoe\u0308"
	for name, ids := range map[string][2]string{"NFC first": {composed, decomposed}, "NFD first": {decomposed, composed}} {
		t.Run(name, func(t *testing.T) {
			env := newEnvironment(t)
			instance, op := env.startInstance(), env.newOperator()
			first, second := newRequest(ids[0], stripesim.HardDecline.Customer("a"), 1000), newRequest(ids[1], "cus_b", 1200)
			require.Equal(t, billing.Declined, instance.handleRequest(first).State)
			require.Contains(t, instance.handleRequest(second).Reason, first.ChargeID)
			env.requireHeld(second, billing.ReasonPossibleDuplicate)

			retried, err := op.Retry(t.Context(), first.ChargeID, noOptions)
			require.NoError(t, err)
			require.Equal(t, billing.Pending, retried.State, "the later charge does not hold the earlier one")
			_, err = op.Release(t.Context(), second.ChargeID, noOptions)
			require.NoError(t, err)
			env.waitForState(second, billing.Succeeded)
			_, err = op.Adjust(t.Context(), second.ChargeID, operator.ActionOptions{TotalMinor: new(int64(2000))})
			require.NoError(t, err)
			env.waitForState(event.ChargeRequest{ChargeID: second.ChargeID + "_1"}, billing.Succeeded)

			require.NoError(t, op.Pause(t.Context(), noOptions))
			instance.ExpireControls()
			paused := newRequest(ids[0]+" 2", "cus_c", 1000)
			instance.handleRequest(paused)
			env.importAsPaid(newRequest(ids[1]+" 2", "cus_c", 1000))
			_, err = op.Resume(t.Context(), noOptions, func(int) {})
			require.NoError(t, err)
			env.requireHeld(paused, billing.ReasonPossibleDuplicate)
			env.requirePaid(1200, 800)
		})
	}
}

func TestFuturePeriodProceedsWhenItsOwnSourceAllowsIt(t *testing.T) {
	env := newEnvironment(t, withSource("strict"), withHolds(billing.HoldSettings{MaxAdvance: 35 * day, RequireApproval: true}))
	early := withPeriodAt(newRequest("early", "cus_a", 1000), time.Now().Add(100*day))
	instance := env.startInstance()
	instance.handleEvent(rules, "strict", early.JSON())

	lenient := env.startInstance(withSource("lenient"), withHolds(billing.HoldSettings{}))
	other := withPeriodAt(newRequest("other", "cus_b", 2000), time.Now().Add(100*day))
	lenient.handleEvent(rules, "lenient", other.JSON())
	time.Sleep(500 * time.Millisecond)
	require.Equal(t, billing.ReasonFuturePeriod, env.getCharge(early).ReasonCode)
	_, err := env.newOperator().Approve(t.Context(), early.ChargeID, operator.ActionOptions{})
	require.ErrorIs(t, err, billing.ErrNotAllowed)

	instance.stop()
	env.startInstance(withHolds(billing.HoldSettings{MaxAdvance: 101 * day, RequireApproval: true}))
	env.waitUntil(func() bool { return env.getCharge(early).ReasonCode == billing.ReasonAwaitingApproval })
	_, err = env.newOperator().Approve(t.Context(), early.ChargeID, operator.ActionOptions{})
	require.NoError(t, err)
	env.waitForState(early, billing.Succeeded)
	env.requirePaid(2000, 1000)
}

func TestReviewLastsUntilTheAmountChanges(t *testing.T) {
	for name, test := range map[string]struct {
		settings billing.HoldSettings
		code     billing.ReasonCode
		lift     func(*operator.Operator, *testing.T, string) (billing.Charge, error)
	}{
		"release": {
			billing.HoldSettings{Caps: billing.Caps{PerCharge: map[string]int64{"usd": 500}}, RequireApproval: true}, billing.ReasonOverChargeCap,
			func(op *operator.Operator, t *testing.T, id string) (billing.Charge, error) {
				return op.Release(t.Context(), id, operator.ActionOptions{})
			},
		},
		"approve": {
			billing.HoldSettings{RequireApproval: true}, billing.ReasonAwaitingApproval,
			func(op *operator.Operator, t *testing.T, id string) (billing.Charge, error) {
				return op.Approve(t.Context(), id, operator.ActionOptions{})
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			env := newEnvironment(t, withHolds(test.settings))
			instance, request := env.startInstance(), newRequest("acc", stripesim.HardDecline.Customer("a"), 1000)
			instance.handleRequest(request)
			env.requireHeld(request, test.code)
			op, ctx, options := env.newOperator(), t.Context(), operator.ActionOptions{}

			require.NoError(t, op.Pause(ctx, options))
			_, err := test.lift(op, t, request.ChargeID)
			require.NoError(t, err)
			env.requireHeld(request, billing.ReasonPaused)
			_, err = op.Resume(ctx, options, func(int) {})
			require.NoError(t, err)
			env.waitForState(request, billing.Declined)

			retried, err := op.Retry(ctx, request.ChargeID, options)
			require.NoError(t, err)
			require.Equal(t, billing.Pending, retried.State)
			env.waitForState(request, billing.Declined)

			request.AmountMinor++
			instance.handleRequest(request)
			_, err = op.Apply(ctx, env.getDeadLetter(request).ID, options)
			require.NoError(t, err)
			env.requireHeld(request, test.code)
		})
	}
}

func TestSecondProductAtTheSamePriceIsAConflict(t *testing.T) {
	env := newEnvironment(t)
	instance, first := env.startInstance(), newRequest("acc", "cus_a", 1000)
	first.Description, first.Units = "compute", new(int64(0))
	instance.handleRequest(first)
	for expected, change := range map[billing.ReasonCode][]func(*event.ChargeRequest){
		billing.ReasonConflict: {
			func(r *event.ChargeRequest) { r.Description = "storage" },
			func(r *event.ChargeRequest) { r.Units = new(int64(5)) },
		},
		"": {
			func(r *event.ChargeRequest) { r.Description, r.Units = "", nil },
			func(r *event.ChargeRequest) { r.PaymentMethodID = "pm_after_payment" },
		},
	} {
		for _, changeRequest := range change {
			second := first
			changeRequest(&second)
			instance.handleRequest(second)
			require.Equal(t, expected, env.getDeadLetter(second).ReasonCode, "%s", second.JSON())
		}
	}
	env.requirePaid(1000)
}

func TestWrongPaymentMethodCanBeReplaced(t *testing.T) {
	env := newEnvironment(t)
	instance, op := env.startInstance(), env.newOperator()
	request := newRequest("acc", "cus_a", 1000)
	request.PaymentMethodID = "pm_hard_a"
	require.Equal(t, billing.Declined, instance.handleRequest(request).State)

	corrected := request
	corrected.PaymentMethodID = "pm_hard_b"
	instance.handleRequest(corrected)
	require.Equal(t, billing.ReasonConflict, env.getDeadLetter(corrected).ReasonCode)
	_, err := op.Apply(t.Context(), env.getDeadLetter(corrected).ID, operator.ActionOptions{})
	require.NoError(t, err)
	require.Equal(t, corrected.PaymentMethodID, env.waitForState(request, billing.Declined).MethodID)

	method := "pm_hard_c"
	_, err = op.Retry(t.Context(), request.ChargeID, operator.ActionOptions{PaymentMethod: method})
	require.NoError(t, err)
	require.Equal(t, method, env.waitForState(request, billing.Declined).MethodID)
	instance.handleEvent(rules, "hub", corrected.JSON())
	require.Equal(t, billing.DeadLetterApplied, env.getDeadLetter(corrected).State, "a redelivery of the replaced method is a duplicate")

	_, err = op.Retry(t.Context(), request.ChargeID, operator.ActionOptions{PaymentMethod: "default"})
	require.NoError(t, err)
	env.waitForState(request, billing.Succeeded)
	env.requirePaid(1000)
}

func TestCommandsUseTheSettingsOfEachSource(t *testing.T) {
	env := newEnvironment(t) // the operator has usd, no first period and no hold settings
	bodies, excluding := map[string][]byte{}, rules
	excluding.FirstPeriod = "2026-10"
	for source, currency := range map[string]string{"tokyo": "jpy", "queues/paris": "eur", "excluding": "usd"} {
		published := rules
		if published.Currency = currency; source == "excluding" {
			published = excluding
		}
		instance := env.startInstance(withSource(source), withHolds(billing.HoldSettings{RequireApproval: currency == "jpy"}),
			func(config *payment.Config) { config.Rules = published })
		bodies[source] = fmt.Appendf(nil, `{"accountId":%q,"billingPeriod":"2026-09","amountCents":9900,"stripeCustomerId":"cus_a"}`, currency)
		instance.handleEvent(excluding, source, bodies[source])
		instance.handleRequest(newRequest("zero-"+currency, "cus_a", 0)) // returns once the settings are published
	}
	replay := func(source string) (string, error) {
		charges, err := env.newOperator().Replay(t.Context(), billing.ComputeDeadLetterID(bodies[source]), operator.ActionOptions{})
		if err != nil {
			return "", err
		}
		return strings.TrimSpace(charges[0].Currency + " " + string(charges[0].ReasonCode)), nil
	}
	for source, expected := range map[string]string{"tokyo": "jpy awaiting_approval", "queues/paris": "eur"} {
		result, err := replay(source)
		require.NoError(t, err)
		require.Equal(t, expected, result)
	}
	_, err := replay("excluding")
	require.ErrorContains(t, err, "FIRST_PERIOD")
}

func TestReplayOfTheFirstChargeUsesTheScopeOfTheInstances(t *testing.T) {
	env := newEnvironment(t)
	published := rules
	published.Scope = "production"
	instance := env.startInstance(func(config *payment.Config) { config.Rules = published })
	_, err := instance.GetControls(t.Context()) // returns once the settings are published
	require.NoError(t, err)
	body, excluding := newRequest("acc", "cus_a", 1000).JSON(), published
	excluding.FirstPeriod = "2026-11"
	instance.handleEvent(excluding, "default", body)

	charges, err := env.newOperator().Replay(t.Context(), billing.ComputeDeadLetterID(body), operator.ActionOptions{})
	require.NoError(t, err)
	require.Equal(t, published.ChargeID("acc", "2026-10"), charges[0].ChargeID)
	env.waitForState(charges[0].ChargeRequest, billing.Succeeded)
}
