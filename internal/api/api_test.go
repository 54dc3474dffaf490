package api_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/internal/access"
	"github.com/ehbilling/ehbilling/internal/api"
)

const (
	ok   = http.StatusOK
	note = `{"note":"ticket 7"}`
)

func requireFields(t *testing.T, actual any, expected object) {
	t.Helper()
	fields, _ := actual.(object)
	for name, value := range expected {
		require.Contains(t, fields, name)
		require.EqualValues(t, value, fields[name], "%s of %v", name, fields)
	}
}

func getItems(reply object) []any {
	items, _ := reply["items"].([]any)
	return items
}

func TestEveryRouteRequiresItsRole(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	anonymous := *f
	anonymous.Guard = access.NewGuard(access.Config{})
	anonymous.handler = api.New(anonymous.Config)
	require.Len(t, f.paths, 8+len(operator.ChargeActions)+len(operator.DeadLetterActions))
	for path, operations := range f.paths {
		for method, operation := range operations {
			expectedRole := "viewer"
			if strings.HasSuffix(path, "/adjust") || strings.HasSuffix(path, "/refund") {
				expectedRole = "admin"
			} else if method != "get" {
				expectedRole = "operator"
			}
			require.Equal(t, expectedRole, operation["x-role"], path)
			route := strings.ToUpper(method) + " " + strings.NewReplacer("{id}", "none", "{period}", "2026-10").Replace(path)
			f.requireReply(http.StatusUnauthorized, "", route, "not JSON")
			f.requireReply(http.StatusUnauthorized, "wrong", route, note)
			for _, role := range roles[:slices.Index(roles, expectedRole)] {
				f.requireReply(http.StatusForbidden, role, route, "not JSON")
			}
			require.NotContains(t, []int{401, 403}, f.serveRequest(newRequest(expectedRole, route, note)).Code, route)
			require.Equal(t, method != "get", anonymous.serveRequest(newRequest("admin", route, note)).Code == http.StatusForbidden, route)
		}
	}
	for _, route := range []string{"GET /openapi.json", "GET /nowhere"} {
		f.requireReply(http.StatusUnauthorized, "", route, "")
	}
	crossSite := newRequest("admin", "POST /pause", note)
	crossSite.Header.Set("Sec-Fetch-Site", "cross-site")
	require.Equal(t, http.StatusForbidden, f.serveRequest(crossSite).Code)
}

func TestReadRoutes(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for _, route := range []string{"GET /charges?period=last", "GET /dead-letters"} {
		require.Equal(t, object{"items": []any{}, "nextCursor": nil}, f.requireReply(ok, "viewer", route, ""))
	}
	f.requireReply(ok, "viewer", "GET /reports/last", "")
	paidID := f.insertCharge("paid", billing.Succeeded, "")
	f.insertCharge("a&b", billing.Failed, billing.ReasonNoPaymentMethod)
	f.insertDeadLetter("paid", paidID)
	f.insertDeadLetter("invalid", "")

	for _, query := range []string{"account=a%26b&period=Oct+2026", "state=failed&state=declined,held", "reason-code=no_payment_method", "reasonCode=no_payment_method&currency=USD"} {
		items := getItems(f.requireReply(ok, "viewer", "GET /charges?"+query, ""))
		require.Len(t, items, 1, query)
		requireFields(t, items[0], object{"accountId": "a&b", "state": "failed", "amountCents": 1000.0, "paidAt": nil})
	}
	require.Empty(t, getItems(f.requireReply(ok, "viewer", "GET /charges?currency=eur", "")))
	require.NoError(t, f.Ledger.SaveDifferences(t.Context(), []billing.Difference{{Kind: billing.PaidTwice, ChargeID: paidID, PaymentID: "pi_second"}}, nil))
	charge := f.requireReply(ok, "viewer", "GET /charges/"+paidID, "")
	require.Contains(t, fmt.Sprint(charge["warnings"]), "pi_second")
	requireFields(t, charge, object{"id": paidID, "state": "succeeded"})
	require.Contains(t, fmt.Sprint(charge["timeline"]), "usage/0@1")
	deadLetters := getItems(f.requireReply(ok, "viewer", "GET /dead-letters", ""))
	requireFields(t, deadLetters[0], object{"accountId": "paid", "chargeState": "succeeded"})
	requireFields(t, deadLetters[1], object{"accountId": "invalid", "stripeCustomerId": "cus_invalid", "chargeState": ""})
	require.Contains(t, f.requireReply(ok, "viewer", "GET /dead-letters/dl_invalid", "")["body"], `"amountCents":700`)
	status := f.requireReply(ok, "viewer", "GET /status", "")
	requireFields(t, status, object{"paused": false, "openDeadLetters": 2.0})
	require.Len(t, status["partitions"], 1)
	balances, _ := f.requireReply(ok, "viewer", "GET /reports/2026-10", "")["balances"].([]any)
	require.Len(t, balances, 1)
	requireFields(t, balances[0], object{"currency": "usd", "collectedCents": 1000.0, "outstandingCents": 1000.0})

	require.NoError(t, f.database.SetReachable(t.Context(), false))
	f.requireReply(http.StatusServiceUnavailable, "viewer", "GET /charges/"+paidID, "")
}

func TestCursorReturnsEachRowOnceInBothOrders(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	var expectedIDs []any
	for i := range 6 {
		expectedIDs = append(expectedIDs, f.insertCharge(fmt.Sprint(i), billing.Succeeded, ""))
	}
	for _, route := range []string{"GET /charges?limit=2", "GET /charges?limit=2&newest=true"} {
		var ids []any
		cursor := ""
		for range 3 {
			reply := f.requireReply(ok, "viewer", route+cursor, "")
			for _, item := range getItems(reply) {
				fields, _ := item.(object)
				ids = append(ids, fields["id"])
			}
			require.Equal(t, len(ids) == 6, reply["nextCursor"] == nil)
			cursor = fmt.Sprint("&cursor=", reply["nextCursor"])
		}
		require.Equal(t, expectedIDs, ids)
		slices.Reverse(expectedIDs)
	}
}

func TestInvalidRequestsChangeNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	id := f.insertCharge("a", billing.Failed, billing.ReasonNoPaymentMethod)
	before := f.requireReply(ok, "viewer", "GET /charges/"+id, "")
	for _, query := range []string{
		"acount=a", "account=", "account=a&account=b", "account=%00", "account=%zz", "account=a;b", "state=lost", "period=soon", "currency=dollars",
		"limit=0", "limit=1001", "limit=x", "newest=maybe", "cursor=1", "cursor=after_-1", "cursor=before_2",
	} {
		f.requireReply(http.StatusBadRequest, "viewer", "GET /charges?"+query, "")
	}
	retry, adjust := "POST /charges/"+id+"/retry", "POST /charges/"+id+"/adjust"
	for _, request := range []struct {
		status      int
		route, body string
	}{
		{400, "GET /reports/soon", ""}, {400, "GET /reports/%20", ""}, {404, "GET /charges/%ff", ""}, {404, "GET /dead-letters/dl_none", ""},
		{404, "GET /nowhere", ""}, {405, "DELETE /charges", ""}, {404, "POST /charges/" + id + "/other", note},
		{404, "POST /charges/chg_none/retry", note}, {404, "POST /charges/" + id + "," + id + "/retry", note}, {404, "POST /dead-letters/dl_none/discard", note},
		{400, retry, `{"note":`}, {400, retry, `{"note":"a\u0000"}`}, {400, retry + "?dryRun=true", note}, {400, retry, `{"paymentMethod":"card"}`},
		{422, retry, `{"note":7}`}, {422, retry, `{"dry_run":true}`}, {422, retry, `{"amountCents":1}`}, {422, retry, `{"dryrun":true}`},
		{422, retry, `{"note":"` + strings.Repeat("x", access.MaxNoteLength+1) + `"}`}, {413, retry, `{"note":"` + strings.Repeat("x", access.MaxBodyBytes) + `"}`},
		{409, retry, `{"digest":"0000000000000000"}`}, {409, "POST /charges/" + id + "/release", note},
		{400, adjust, ""}, {422, adjust, note}, {422, adjust, `{"amountCents":null}`}, {422, adjust, `{"amountCents":9.5}`}, {400, adjust, `{"amountCents":-1}`},
	} {
		f.requireReply(request.status, "admin", request.route, request.body)
	}
	require.Equal(t, before, f.requireReply(ok, "viewer", "GET /charges/"+id, ""))
}

func TestChargeActionsRecordCallerAndNote(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	cases := map[string]struct {
		from, to billing.State
		code     billing.ReasonCode
		options  string
	}{
		"retry":     {billing.Failed, billing.Pending, billing.ReasonNoPaymentMethod, `,"paymentMethod":"pm_new"`},
		"release":   {billing.Held, billing.Pending, billing.ReasonOverChargeCap, ""},
		"approve":   {billing.Held, billing.Pending, billing.ReasonAwaitingApproval, ""},
		"cancel":    {billing.Failed, billing.Canceled, billing.ReasonNoPaymentMethod, ""},
		"mark-paid": {billing.Failed, billing.PaidElsewhere, billing.ReasonNoPaymentMethod, ""},
		"adjust":    {billing.Succeeded, billing.Succeeded, "", `,"amountCents":400`},
		"refund":    {billing.Succeeded, billing.Succeeded, "", ""},
	}
	for _, action := range operator.ChargeActions {
		c, role := cases[action.Name], access.GetChargeActionRole(action).String()
		require.Contains(t, cases, action.Name)
		path := "/charges/" + f.insertCharge(action.Name, c.from, c.code)
		before := f.requireReply(ok, "viewer", "GET "+path, "")
		preview := f.requireReply(ok, role, "POST "+path+"/"+action.Name, `{"dryRun":true`+c.options+`}`)
		require.Equal(t, before, f.requireReply(ok, "viewer", "GET "+path, ""))
		result := f.requireReply(ok, role, "POST "+path+"/"+action.Name, fmt.Sprintf(`{"note":"ticket 7","digest":%q%s}`, preview["digest"], c.options))
		requireFields(t, result, object{"result": action.PastTense, "state": c.to, "toRefundCents": map[string]float64{"adjust": 600, "refund": 1000}[action.Name]})
		require.Regexp(t, role+`-name.*ticket 7`, fmt.Sprint(f.requireReply(ok, "viewer", "GET "+path, "")["timeline"]))
	}
}

func TestDeadLetterActions(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	discard := "POST /dead-letters/" + f.insertDeadLetter("junk", "") + "/discard"
	requireFields(t, f.requireReply(ok, "operator", discard, ""), object{"result": "discarded", "chargeId": nil})
	f.requireReply(http.StatusConflict, "operator", discard, note)
	replayed := f.requireReply(ok, "operator", "POST /dead-letters/"+f.insertDeadLetter("new", "")+"/replay", note)
	requireFields(t, replayed, object{"state": "pending", "amountCents": 700.0})
	requireFields(t, f.requireReply(ok, "viewer", "GET /dead-letters/dl_new", ""), object{"actor": "operator-name", "note": "ticket 7"})

	applyToUnpaid := "POST /dead-letters/" + f.insertDeadLetter("unpaid", f.insertCharge("unpaid", billing.Failed, billing.ReasonNoPaymentMethod)) + "/apply"
	f.requireReply(http.StatusForbidden, "operator", applyToUnpaid, `{"includePaid":true}`)
	requireFields(t, f.requireReply(ok, "operator", applyToUnpaid, note), object{"amountCents": 700.0})
	applyToPaid := "POST /dead-letters/" + f.insertDeadLetter("paid", f.insertCharge("paid", billing.Succeeded, "")) + "/apply"
	f.requireReply(http.StatusForbidden, "operator", applyToPaid, note)
	f.requireReply(http.StatusConflict, "admin", applyToPaid, `{"includePaid":false}`)
	requireFields(t, f.requireReply(ok, "admin", applyToPaid, note), object{"toRefundCents": 300.0})
}

func TestPauseAndResume(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	requireFields(t, f.requireReply(ok, "operator", "POST /pause", `{"dryRun":true}`), object{"paused": false})
	requireFields(t, f.requireReply(ok, "operator", "POST /pause", note), object{"paused": true, "pauseReason": "paused by operator-name: ticket 7"})
	require.Contains(t, f.requireReply(ok, "viewer", "GET /status", "")["pause"], "startedAt")
	stale := f.requireReply(ok, "operator", "POST /resume", `{"dryRun":true}`)
	id := f.insertCharge("a", billing.Held, billing.ReasonPaused)
	f.requireReply(http.StatusConflict, "operator", "POST /resume", fmt.Sprintf(`{"digest":%q}`, stale["digest"]))
	requireFields(t, f.requireReply(ok, "operator", "POST /resume", ""), object{"paused": false, "charges": 1.0, "amountCents": object{"usd": 1000.0}})
	requireFields(t, f.requireReply(ok, "viewer", "GET /charges/"+id, ""), object{"state": "pending"})
}
