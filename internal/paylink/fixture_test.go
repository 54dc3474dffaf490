package paylink_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/billing/payment"
	"github.com/ehbilling/ehbilling/billing/stripe"
	"github.com/ehbilling/ehbilling/internal/paylink"
	"github.com/ehbilling/ehbilling/test/child"
	"github.com/ehbilling/ehbilling/test/postgres"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

func TestMain(m *testing.M) { child.Main(m) }

const merchantName = "Müller & <b>Söhne</b>"

var (
	rules    = event.Rules{Scope: "default", Identity: event.ByAccount, PeriodKind: event.Month, Currency: "usd"}
	confirms = stripesim.Match{Op: stripesim.ConfirmIntent}
)

// fixture is the pages of one instance, with a PostgreSQL ledger and the real client of the Stripe simulator.
type fixture struct {
	*testing.T

	sim      *stripesim.Sim
	ledger   *ledger.Ledger
	payments *payment.Service
	operator *operator.Operator
	url      string
}

func newDecodedEvent(record event.Record, origin string) *payment.DecodedEvent {
	return &payment.DecodedEvent{Body: record.Raw, Records: []event.Record{record}, Origin: origin}
}

func allowConfirm(ctx context.Context) (context.Context, error) { return ctx, ctx.Err() }

func withFrequentSweep(config *payment.Config) { config.SweepInterval = 50 * time.Millisecond }

// newFixture's instance sweeps only at its start, unless an option changes that. The test fails if a link is logged.
func newFixture(t *testing.T, options ...func(*payment.Config)) *fixture {
	t.Parallel()
	f := &fixture{T: t, sim: stripesim.New(stripesim.Config{ConfirmLimit: 100})}
	t.Cleanup(f.sim.Close)
	client := stripe.New(stripe.Config{BaseURL: f.sim.Serve(), Key: func() string { return stripesim.Key }})
	t.Cleanup(client.Close)
	var err error
	f.ledger, err = ledger.Open(ledger.Config{URL: postgres.New(t).URL})
	require.NoError(t, err)
	t.Cleanup(f.ledger.Close)
	_, err = f.ledger.Migrate(t.Context())
	require.NoError(t, err)

	core, logs := observer.New(zap.DebugLevel)
	config := payment.Config{
		Ledger: f.ledger, Stripe: client, Rules: rules, Actor: "instance", Log: zap.New(core), SweepInterval: time.Hour, RetrySchedule: []time.Duration{time.Hour},
	}
	for _, option := range options {
		option(&config)
	}
	f.payments = payment.New(config)
	stopped := make(chan error, 1)
	go func() {
		stopped <- f.payments.Run(t.Context(), payment.Runtime{
			Concurrency: 8, VerifyCheckpoints: func(context.Context) error { return nil },
			Do: func(ctx context.Context, _ string, run func(context.Context, payment.Guard) error) error {
				return run(ctx, allowConfirm)
			},
		})
	}()
	t.Cleanup(func() {
		require.NoError(t, <-stopped)
		for _, entry := range logs.All() {
			for _, value := range entry.ContextMap() {
				require.NotRegexp(t, `/pay/|chg_\w+\.[\w-]{40}|_secret_`, value)
			}
		}
	})
	f.operator, err = operator.New(t.Context(), config.Options, client)
	require.NoError(t, err)

	server := httptest.NewUnstartedServer(nil)
	f.url = "http://" + server.Listener.Addr().String()
	server.Config.Handler = paylink.New(paylink.Config{
		PublicURL: f.url, MerchantName: merchantName, Payments: f.payments, GetCharge: f.ledger.GetCharge, Log: config.Log,
	})
	server.Start()
	t.Cleanup(server.Close)
	return f
}

// chargeCustomer handles an event for 1,250.00 USD, and returns the charge's id and its link, if it has one.
func (f *fixture) chargeCustomer(customerID string) (id, link string) {
	request := event.ChargeRequest{
		ChargeID: rules.ChargeID(customerID, "2026-10"), AccountID: customerID, Period: "2026-10", AmountMinor: 125000, Currency: "usd",
		CustomerID: customerID, Description: `Team plan <script>alert("x")</script> ` + strings.Repeat("w", 60),
	}
	require.NoError(f, f.payments.HandleRecord(f.Context(), allowConfirm, newDecodedEvent(event.Record{Raw: request.JSON(), Request: request}, "test #1"), 0))
	return request.ChargeID, f.issueLink(f.getCharge(request.ChargeID), time.Now())
}

func (f *fixture) issueLink(c billing.Charge, issuedAt time.Time) string {
	controls, err := f.ledger.GetControls(f.Context())
	require.NoError(f, err)
	return controls.LinkKey.NewURL(f.url, c, issuedAt)
}

func (f *fixture) getCharge(id string) billing.Charge {
	c, err := f.ledger.GetCharge(f.Context(), id)
	require.NoError(f, err)
	return c
}

func (f *fixture) waitUntil(done func() bool) {
	f.Helper()
	require.Eventually(f, done, time.Minute, 20*time.Millisecond)
}

func (f *fixture) setPaused(paused bool) {
	require.NoError(f, f.ledger.SetPaused(f.Context(), paused, "test"))
	f.waitUntil(func() bool {
		controls, err := f.payments.GetControls(f.Context())
		return err == nil && controls.Paused == paused
	})
}

type response struct {
	status    int
	url, body string
	header    http.Header
}

// sendRequest follows redirects, as a browser does.
func (f *fixture) sendRequest(method, target string, form url.Values) response {
	request, err := http.NewRequestWithContext(f.Context(), method, target, strings.NewReader(form.Encode()))
	require.NoError(f, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	reply, err := http.DefaultClient.Do(request)
	require.NoError(f, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	require.NoError(f, err)
	return response{reply.StatusCode, reply.Request.URL.String(), string(body), reply.Header}
}

func (f *fixture) getPage(target string) response { return f.sendRequest(http.MethodGet, target, nil) }

var versionPattern = regexp.MustCompile(`name="version" value="([^"]+)"`)

// loadForm opens the link, and returns the form that a click on the button for action sends.
func (f *fixture) loadForm(link, action string) url.Values {
	f.Helper()
	body := f.getPage(link).body
	require.Contains(f, body, `value="`+action+`"`)
	return url.Values{"action": {action}, "version": {versionPattern.FindStringSubmatch(body)[1]}}
}

func (f *fixture) clickButton(link, action string) response {
	f.Helper()
	return f.sendRequest(http.MethodPost, link, f.loadForm(link, action))
}

// submitStripePage chooses a result on the bank's or Checkout's page.
func (f *fixture) submitStripePage(page response, result stripesim.Behavior) response {
	f.Helper()
	require.Contains(f, page.body, "Simulated")
	return f.sendRequest(http.MethodPost, page.url, url.Values{"result": {string(result)}})
}

func (f *fixture) adjustCharge(id string, totalMinor int64) {
	_, err := f.operator.Adjust(f.Context(), id, operator.ActionOptions{TotalMinor: &totalMinor})
	require.NoError(f, err)
}
