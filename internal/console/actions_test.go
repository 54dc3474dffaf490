package console_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/internal/access"
)

const tokenSuffix = "-0123456789abcdef"

var roleTokens = access.Config{Tokens: func() string {
	return fmt.Sprintf("vera:viewer:viewer%s,otto:operator:operator%[1]s,ada:admin:admin%[1]s", tokenSuffix)
}}

// withRole returns a copy of f whose requests have the role's token.
func (f *fixture) withRole(role string) *fixture {
	changed := *f
	changed.Guard, changed.token = access.NewGuard(roleTokens), role+tokenSuffix
	return &changed
}

func newFormRequest(path string, form url.Values) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "http://localhost:8082"+path, strings.NewReader(form.Encode()))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return r
}

func (f *fixture) submitForm(status int, path, digest string) string {
	f.t.Helper()
	_, query, _ := strings.Cut(path, "?") // the form repeats the options
	form, err := url.ParseQuery(query + "&note=ticket+7&digest=" + digest)
	require.NoError(f.t, err)
	w := f.serveRequest(newFormRequest(path, form))
	require.Equal(f.t, status, w.Code, "%s: %s", path, w.Body)
	return w.Body.String()
}

var (
	digestField = regexp.MustCompile(`name="digest" value="(\w+)"`)
	actionLinks = regexp.MustCompile(`href="/actions/(?:[\w-]+/)?([\w-]+)`)
)

// previewAction returns the preview's digest.
func (f *fixture) previewAction(path string, texts ...string) string {
	f.t.Helper()
	match := digestField.FindStringSubmatch(f.requirePage(ok, path, texts...))
	require.NotNil(f.t, match, "%s cannot be confirmed", path)
	return match[1]
}

func (f *fixture) listOfferedActions(path string) (names []string) {
	f.t.Helper()
	for _, match := range actionLinks.FindAllStringSubmatch(f.requirePage(ok, path), -1) {
		names = append(names, match[1])
	}
	return names
}

func newHeldCharge(name string, code billing.ReasonCode) billing.Charge {
	c := newCharge(name, billing.Held)
	c.ReasonCode, c.Reason = code, string(code)
	return c
}

func TestEveryActionRequiresItsRoleAndOrigin(t *testing.T) {
	t.Parallel()
	f := newPopulatedFixture(t)
	lowerRoles := map[string]string{
		"/actions/pause": "viewer", "/actions/resume": "viewer", "/actions/acknowledge?id=chg_1": "viewer",
		"/actions/dead-letters/apply?id=dl_conflict&include-paid=true": "operator",
	}
	for _, action := range operator.ChargeActions {
		lowerRoles["/actions/charges/"+action.Name+"?id=chg_held&total=1"] = (access.GetChargeActionRole(action) - 1).String()
	}
	for _, action := range operator.DeadLetterActions {
		lowerRoles["/actions/dead-letters/"+action.Name+"?id=dl_conflict"] = "viewer"
	}
	for path, lowerRole := range lowerRoles {
		for caller, status := range map[*fixture]int{f: http.StatusForbidden, f.withRole(lowerRole): http.StatusForbidden, f.withRole("wrong"): http.StatusUnauthorized} {
			caller.requireStatus(status, path)
			caller.submitForm(status, path, "none")
		}
		for header, value := range map[string]string{"Sec-Fetch-Site": "same-site", "Origin": "http://localhost:9000"} {
			r := newFormRequest(path, url.Values{"digest": {"none"}})
			r.Header.Set(header, value)
			require.Equal(t, http.StatusForbidden, f.withRole("admin").serveRequest(r).Code, path)
		}
		f.withRole("admin").submitForm(http.StatusBadRequest, path, "")
	}
	controls, err := f.Ledger.GetControls(t.Context())
	require.NoError(t, err)
	require.True(t, controls.LastActionAt.IsZero(), "an action changed the ledger")
}

func TestOfferedActionsFollowRoleStateAndPause(t *testing.T) {
	t.Parallel()
	f := newPopulatedFixture(t)
	f.insertCharges(newHeldCharge("paused", billing.ReasonPaused))
	require.NoError(t, f.Ledger.SetPaused(t.Context(), true, "test"))
	for path, expected := range map[string][]string{
		"/": {"resume"}, "/charges": nil, "/charges/chg_1": nil, "/charges/chg_debit": nil,
		"/charges/chg_declined": {"retry", "cancel", "mark-paid"}, "/charges?state=declined": {"retry", "cancel", "mark-paid"},
		"/charges/chg_held": {"release", "cancel", "mark-paid"}, "/charges/chg_paused": {"cancel", "mark-paid"},
		"/dead-letters/dl_binary": {"replay", "discard"}, "/dead-letters/dl_conflict": {"apply", "discard"},
	} {
		require.Equal(t, expected, f.withRole("operator").listOfferedActions(path), path)
		require.Empty(t, f.withRole("viewer").listOfferedActions(path), path)
	}
	require.Equal(t, []string{"adjust", "refund"}, f.withRole("admin").listOfferedActions("/charges/chg_1"))
	f.withRole("viewer").requirePage(ok, "/charges?state=declined&period=Oct+2026", "ehbilling charges retry --period 2026-10 --state declined",
		"Paused since 20", "Held: 2 charges for 20.00 USD")
}

func TestApprovingRunChangesOnlyPreviewedSelection(t *testing.T) {
	t.Parallel()
	f := newPopulatedFixture(t).withRole("operator")
	f.insertCharges(newHeldCharge("first", billing.ReasonAwaitingApproval))
	const path = "/actions/charges/approve?period=2026-10"
	require.Contains(t, f.requirePage(ok, "/"), `href="`+path+`"`)
	staleDigest := f.previewAction(path, "Would approve 1 charge for 10.00 USD")
	f.insertCharges(newHeldCharge("second", billing.ReasonAwaitingApproval))
	require.Contains(t, f.submitForm(http.StatusConflict, path, staleDigest), "nothing was changed")

	digest := f.previewAction(path, "awaiting_approval: 2 charges for 20.00 USD")
	f.requirePage(ok, path, "ehbilling charges approve --period 2026-10 --digest "+digest+" --yes")
	require.Contains(t, f.submitForm(ok, path, digest), "Approved 2 charges for 20.00 USD")
	require.Regexp(t, `otto.*ticket 7`, f.requirePage(ok, "/charges/chg_second", "Waiting to be charged"))
	f.submitForm(http.StatusConflict, path, digest)
	for _, query := range []string{"", "acount=a", "account=", "state=held&id=chg_held"} {
		f.requireStatus(http.StatusBadRequest, "/actions/charges/cancel?"+query)
	}
}

func TestResultWithRejectionIsNotShownAsSuccess(t *testing.T) {
	t.Parallel()
	f := newPopulatedFixture(t).withRole("operator")
	const path = "/actions/charges/release?state=held,processing"
	page := f.submitForm(ok, path, f.previewAction(path, "Would refuse 1 charge"))
	require.Contains(t, page, "Refused 1 charge")
	require.Contains(t, page, "card status warning")
}

func TestSelectionAboveLimitIsRejected(t *testing.T) {
	t.Parallel()
	f := newPopulatedFixture(t)
	bulk, err := f.NewOperator(t.Context(), "test")
	require.NoError(t, err)
	_, err = bulk.RunChargeAction(t.Context(), operator.ChargeActions[0], operator.ChargeSelection{IDs: []string{"chg_1", "chg_2"}}, operator.BulkOptions{MaxRows: 1})
	require.ErrorIs(t, err, billing.ErrNotAllowed)
}

func TestAdjustTakesTotalInMajorUnit(t *testing.T) {
	t.Parallel()
	f := newPopulatedFixture(t).withRole("admin")
	require.NotRegexp(t, digestField, f.requirePage(ok, "/actions/charges/adjust?id=chg_1", "It is now 10.00 USD"))
	f.requirePage(http.StatusBadRequest, "/actions/charges/adjust?id=chg_yen&total=7.50", "is invalid")
	const path = "/actions/charges/adjust?id=chg_1&total=7.50"
	digest := f.previewAction(path, "To refund: 1 refund for 2.50 USD", "--amount-cents 750")
	edited := f.serveRequest(newFormRequest(path, url.Values{"digest": {digest}, "total": {"8"}}))
	require.Equal(t, "/actions/charges/adjust?id=chg_1&total=8", edited.Header().Get("Location"), "a total that was edited is previewed first")
	f.requirePage(ok, "/charges/chg_1", "10.00 USD for acc-1")
	f.submitForm(http.StatusSeeOther, path, digest)
	f.requirePage(ok, "/charges/chg_1", "7.50 USD for acc-1")
}

func TestDiscardListAndPauseAndResume(t *testing.T) {
	t.Parallel()
	f := newPopulatedFixture(t).withRole("operator")
	const discard = "/actions/dead-letters/discard?reason=json&state=open"
	f.submitForm(ok, discard, f.previewAction(discard, "Would discard 1 dead letter"))
	openCount, err := f.Ledger.CountDeadLetters(t.Context(), ledger.DeadLetterFilter{State: billing.DeadLetterOpen})
	require.NoError(t, err)
	require.EqualValues(t, 1, openCount)

	f.submitForm(http.StatusSeeOther, "/actions/pause", f.previewAction("/actions/pause"))
	f.insertCharges(newHeldCharge("paused", billing.ReasonPaused))
	digest := f.previewAction("/actions/resume", "The pause holds 1 charge for 10.00 USD")
	f.requirePage(ok, "/", "paused by otto: ticket 7")
	f.submitForm(http.StatusSeeOther, "/actions/resume", digest)
	require.NotContains(t, f.requirePage(ok, "/charges/chg_paused", "Waiting to be charged"), "Paused since")
}

func (f *fixture) insertDifference(name string) {
	f.t.Helper()
	require.NoError(f.t, f.Ledger.SaveDifferences(f.t.Context(), []billing.Difference{{
		Kind: billing.PaidTwice, ChargeID: "chg_" + name, PaymentID: "pi_second", AccountID: "acc-" + name, Period: "2026-10",
		CustomerID: "cus_all", AmountMinor: 1000, Currency: "usd", Detail: "it was also paid by another system",
	}}, nil))
}

func TestDifferenceIsWarningUntilAcknowledged(t *testing.T) {
	t.Parallel()
	f := newPopulatedFixture(t).withRole("operator")
	f.insertDifference("1")
	f.requirePage(ok, "/", "differ from Stripe: acc-1")
	require.Contains(t, f.requirePage(ok, "/charges/chg_1", "Warning.", "payment pi_second of 10.00 USD"), "status danger")
	const path = "/actions/acknowledge?id=chg_1"
	f.submitForm(http.StatusSeeOther, path, f.previewAction(path, "pi_second"))
	require.Contains(t, f.requirePage(ok, "/charges/chg_1", "ticket 7"), "status success")
}
