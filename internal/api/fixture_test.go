package api_test

import (
	"bytes"
	"context"
	"encoding/json/v2"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/internal/access"
	"github.com/ehbilling/ehbilling/internal/api"
	"github.com/ehbilling/ehbilling/processor"
	"github.com/ehbilling/ehbilling/test/child"
	"github.com/ehbilling/ehbilling/test/postgres"
)

func TestMain(m *testing.M) { child.Main(m) }

const tokenSuffix = "-0123456789abcdef"

var (
	roles = []string{"viewer", "operator", "admin"}
	rules = event.Rules{Scope: "store", Identity: event.ByAccount, PeriodKind: event.Month, Currency: "usd"}
)

type object = map[string]any

// A fixture is the API on its own PostgreSQL ledger. Each role has the token ROLE+tokenSuffix and the name ROLE-name.
type fixture struct {
	api.Config

	t        *testing.T
	database *postgres.Database
	handler  http.Handler
	// paths is the route table of the OpenAPI document, by path and lower-case method.
	paths    map[string]map[string]object
	router   *http.ServeMux
	compiler *jsonschema.Compiler
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	database := postgres.New(t)
	store, err := ledger.Open(ledger.Config{URL: database.URL, MaxConnections: 2})
	require.NoError(t, err)
	t.Cleanup(store.Close)
	_, err = store.Migrate(t.Context())
	require.NoError(t, err)
	require.NoError(t, store.SaveImmutableSettings(t.Context(), billing.NewImmutableSettings(rules, nil)))
	require.NoError(t, database.Exec(t.Context(), "UPDATE ledger SET repairs_done = repairs_wanted, scans_done = repairs_wanted"))
	var tokens strings.Builder
	for _, role := range roles {
		tokens.WriteString(role + "-name:" + role + ":" + role + tokenSuffix + ",")
	}
	f := &fixture{
		t: t, database: database, router: http.NewServeMux(), compiler: jsonschema.NewCompiler(),
		Guard: access.NewGuard(access.Config{Tokens: tokens.String}), Ledger: store, DefaultPeriodKind: event.Month,
		NewOperator: func(ctx context.Context, actor string) (operator.Bulk, error) {
			op, err := operator.New(ctx, billing.Options{Ledger: store, Actor: actor, Rules: rules}, nil)
			return operator.Bulk{Operator: op, Ledger: store}, err
		},
		Partitions: func(context.Context) ([]processor.PartitionStatus, error) {
			return []processor.PartitionStatus{{Partition: "0", Owner: "a", Checkpoint: -1, End: 4, Lag: 5}}, nil
		},
	}
	f.handler = api.New(f.Config)
	f.loadDocument()
	return f
}

func (f *fixture) loadDocument() {
	encoded := f.serveRequest(newRequest("viewer", "GET /openapi.json", "")).Body.Bytes()
	var document struct {
		Paths map[string]map[string]object `json:"paths"`
	}
	require.NoError(f.t, json.Unmarshal(encoded, &document))
	f.paths = document.Paths
	for path, operations := range f.paths {
		for method := range operations {
			f.router.Handle(strings.ToUpper(method)+" "+api.Prefix+path, http.NotFoundHandler())
		}
	}
	resource, err := jsonschema.UnmarshalJSON(bytes.NewReader(encoded))
	require.NoError(f.t, err)
	f.compiler.AssertFormat()
	require.NoError(f.t, f.compiler.AddResource("openapi.json", resource))
}

// newRequest takes a route such as "GET /charges". If role is empty, the request has no credential.
func newRequest(role, route, body string) *http.Request {
	method, path, _ := strings.Cut(route, " ")
	r := httptest.NewRequest(method, "http://localhost"+api.Prefix+path, strings.NewReader(body))
	if role != "" {
		r.Header.Set("Authorization", "Bearer "+role+tokenSuffix)
	}
	if body != "" {
		r.Header.Set("Content-Type", "application/json")
	}
	return r
}

func (f *fixture) serveRequest(r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	f.handler.ServeHTTP(w, r)
	return w
}

// requireReply requires the status and, for a documented route, that the reply matches the OpenAPI document.
func (f *fixture) requireReply(status int, role, route, body string) (reply object) {
	f.t.Helper()
	r := newRequest(role, route, body)
	w := f.serveRequest(r)
	require.Equal(f.t, status, w.Code, "%s as %s: %s", route, role, w.Body)
	require.NoError(f.t, json.Unmarshal(w.Body.Bytes(), &reply))
	contentType := w.Header().Get("Content-Type")
	if status != http.StatusOK {
		require.Equal(f.t, "application/problem+json", contentType)
		require.EqualValues(f.t, status, reply["status"])
		require.NotEmpty(f.t, reply["detail"])
	}
	if _, pattern := f.router.Handler(r); pattern != "" {
		escapeToken := func(text string) string { return url.PathEscape(strings.ReplaceAll(text, "/", "~1")) }
		_, path, _ := strings.Cut(pattern, api.Prefix)
		schema, err := f.compiler.Compile(fmt.Sprintf("openapi.json#/paths/%s/%s/responses/%d/content/%s/schema",
			escapeToken(path), strings.ToLower(r.Method), status, escapeToken(contentType)))
		require.NoError(f.t, err, "status %d of %s is not documented", status, pattern)
		require.NoError(f.t, schema.Validate(reply), route)
	}
	return reply
}

// insertCharge returns the id of a new charge of 10.00 USD for October 2026.
func (f *fixture) insertCharge(account string, state billing.State, code billing.ReasonCode) string {
	f.t.Helper()
	now := time.Now()
	c := billing.Charge{
		State: state, CreatedAt: now, ChangedAt: now, ReasonCode: code, Reason: string(code),
		ChargeID: rules.ChargeID(account, "2026-10"), AccountID: account, CustomerID: "cus_" + account, Period: "2026-10", AmountMinor: 1000, Currency: "usd",
	}
	if state == billing.Succeeded {
		c.IntentID, c.IntentCreated, c.PaidAt = "pi_"+account, now, now
	}
	_, err := f.Ledger.WriteCharge(f.t.Context(), billing.ChargeWrite{Charge: c, Entry: billing.HistoryEntry{Action: billing.ActionReceived, Origin: "usage/0@1"}})
	require.NoError(f.t, err)
	return c.ChargeID
}

// insertDeadLetter returns the id of a dead letter for 7.00 USD. It is a conflict unless chargeID is empty.
func (f *fixture) insertDeadLetter(account, chargeID string) string {
	f.t.Helper()
	body := fmt.Appendf(nil, `{"accountId":%q,"stripeCustomerId":"cus_%[1]s","billingPeriod":"2026-10","amountCents":700}`, account)
	deadLetter := billing.DeadLetter{ID: "dl_" + account, Raw: body, Reason: "a reason", ChargeID: chargeID, Origin: "usage/0@2"}
	require.NoError(f.t, f.Ledger.SaveDeadLetter(f.t.Context(), deadLetter))
	return deadLetter.ID
}
