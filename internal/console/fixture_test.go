package console_test

import (
	"context"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/internal/access"
	"github.com/ehbilling/ehbilling/internal/console"
	"github.com/ehbilling/ehbilling/processor"
	"github.com/ehbilling/ehbilling/test/child"
	"github.com/ehbilling/ehbilling/test/postgres"
)

func TestMain(m *testing.M) { child.Main(m) }

// markup is an HTML injection that a producer could put in any field.
const markup = `"'><script>document.title='ran'</script><img src=/injected>`

var binaryBody = []byte("\n" + markup + "\x00\xff\u202e\r\n" + strings.Repeat("long", 100) + ` {"accountId":"acc-unread"}`)

var rules = event.Rules{Scope: "store", Identity: event.ByAccount, PeriodKind: event.Month, Currency: "usd"}

// A fixture is a console with its own PostgreSQL ledger.
type fixture struct {
	console.Config

	t        *testing.T
	database *postgres.Database
	// token, unless empty, is sent with each request.
	token string
}

func newEmptyFixture(t *testing.T) *fixture {
	t.Helper()
	database := postgres.New(t)
	store, err := ledger.Open(ledger.Config{URL: database.URL})
	require.NoError(t, err)
	t.Cleanup(store.Close)
	_, err = store.Migrate(t.Context())
	require.NoError(t, err)
	// The heartbeat is dated in the future, so that it does not expire during a test.
	require.NoError(t, database.Exec(t.Context(), "INSERT INTO heartbeats VALUES ('a', 'usage', 'test', 'running', '{}', now() + interval '1 day')"))
	newOperator := func(ctx context.Context, actor string) (operator.Bulk, error) {
		op, err := operator.New(ctx, billing.Options{Ledger: store, Actor: actor, Rules: rules}, nil)
		return operator.Bulk{Operator: op, Ledger: store}, err
	}
	return &fixture{Guard: access.NewGuard(access.Config{}), Ledger: store, NewOperator: newOperator, t: t, database: database}
}

// newPopulatedFixture inserts 120 paid charges over two days, acc-0 the oldest, and charges and dead letters in other states.
func newPopulatedFixture(t *testing.T) *fixture {
	t.Helper()
	f := newEmptyFixture(t)
	f.Partitions = func(context.Context) ([]processor.PartitionStatus, error) {
		return []processor.PartitionStatus{
			{Partition: "0", Owner: "ehbilling-7d9c6b5f4-x2k8q", Checkpoint: 1200, End: 2434, Lag: 1234},
			{Partition: "1", Owner: "ehbilling-7d9c6b5f4-m4t7w", Checkpoint: -1, End: -1},
		}, nil
	}
	require.NoError(t, f.Ledger.SaveImmutableSettings(t.Context(), billing.ImmutableSettings{Scope: "store", Identity: event.ByAccount, PeriodKind: event.Month, Mode: "test"}))
	require.NoError(t, f.database.Exec(t.Context(), "UPDATE ledger SET repairs_done = repairs_wanted, scans_done = repairs_wanted"))

	old, yen, declined, held := newCharge("old", billing.Succeeded), newCharge("yen", billing.Succeeded), newCharge("declined", billing.Declined), newCharge("held", billing.Held)
	old.Period, yen.Currency, declined.Reason = "2026-09", "jpy", "insufficient_funds"
	held.AccountID, held.Description, held.Reason, held.Units = markup, markup+strings.Repeat("wide", 60), markup, new(int64(12345))
	charges := []billing.Charge{old}
	for i := range 120 {
		c := newCharge(fmt.Sprint(i), billing.Succeeded)
		c.CreatedAt = c.CreatedAt.Add(-time.Duration((120-i)*(120-i)/400) * time.Hour)
		charges = append(charges, c)
	}
	f.insertCharges(append(charges, yen, newCharge("debit", billing.Processing), newCharge("canceled", billing.Canceled), declined, held)...)
	for _, letter := range []billing.DeadLetter{
		{ID: "dl_binary", Raw: binaryBody, Reason: "not JSON: " + markup, Origin: "usage/0@7"},
		{ID: "dl_conflict", Raw: []byte("{}"), Reason: "conflict with chg_held: amountCents", ChargeID: held.ChargeID, Origin: "usage/0@8"},
	} {
		require.NoError(t, f.Ledger.SaveDeadLetter(t.Context(), letter))
	}
	return f
}

func newCharge(name string, state billing.State) billing.Charge {
	at := time.Date(2026, 11, 2, 9, 30, 0, 0, time.UTC)
	c := billing.Charge{
		State: state, CreatedAt: at, ChangedAt: at,
		ChargeID: "chg_" + name, AccountID: "acc-" + name, CustomerID: "cus_all", Period: "2026-10", AmountMinor: 1000, Currency: "usd",
	}
	if state.CountsTowardCap() {
		c.IntentID = "pi_" + name
	}
	if state == billing.Succeeded {
		c.PaidAt = at
	}
	return c
}

func (f *fixture) insertCharges(charges ...billing.Charge) {
	f.t.Helper()
	for _, c := range charges {
		result, err := f.Ledger.WriteCharge(f.t.Context(), billing.ChargeWrite{Charge: c, Entry: billing.HistoryEntry{Action: billing.ActionReceived, Origin: "usage/0@1"}})
		require.NoError(f.t, err)
		require.True(f.t, result.Written)
	}
}

func (f *fixture) serveRequest(r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	if f.token != "" {
		r.SetBasicAuth("", f.token)
	}
	console.New(f.Config).ServeHTTP(w, r)
	return w
}

// requireStatus requests path and requires the HTTP status.
func (f *fixture) requireStatus(status int, path string) *httptest.ResponseRecorder {
	f.t.Helper()
	w := f.serveRequest(httptest.NewRequestWithContext(f.t.Context(), http.MethodGet, "http://localhost:8082"+path, nil))
	require.Equal(f.t, status, w.Code, "%s: %s", path, w.Body)
	return w
}

var tagsAndSpaces = regexp.MustCompile(`(<[^>]*>|\s)+`)

// requirePage requires the page at path to have status and to contain each of texts, and returns its HTML.
func (f *fixture) requirePage(status int, path string, texts ...string) string {
	f.t.Helper()
	page := f.requireStatus(status, path).Body.String()
	for _, expected := range texts {
		require.Contains(f.t, html.UnescapeString(tagsAndSpaces.ReplaceAllString(page, " ")), expected, path)
	}
	return page
}
