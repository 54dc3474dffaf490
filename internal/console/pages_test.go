package console_test

import (
	"context"
	"errors"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/processor"
)

const ok = http.StatusOK

func TestOverview(t *testing.T) {
	t.Parallel()
	f := newPopulatedFixture(t)
	f.requirePage(ok, "/", "Charging is on.", "Healthy", "1,234 events waiting", "2 dead letters open", "ehbilling charges list --state declined",
		"Period 2026-10", "121 of 125 charges paid", "succeeded 120 1,200.00 USD", "succeeded 1 1,000 JPY",
		"2 Nov 09:00: 20 paid, 1 in progress, 2 not paid, 1 canceled or skipped", "x2k8q 1,200 2,434 1,234")
	f.requirePage(ok, "/?period=Sep+2026", "Period 2026-09", "1 of 1 charge paid", "ehbilling charges list --state declined")
	f.requirePage(ok, "/?period=2020-01", "0 of 0 charges paid")

	require.NoError(t, f.Ledger.SetPaused(t.Context(), true, "run 'ehbilling charges cancel --yes'"))
	page := f.requirePage(ok, "/", "Charging is PAUSED")
	require.Contains(t, page, "<code>ehbilling resume --yes</code>")
	require.NotContains(t, page, "<code>ehbilling charges cancel", "a note is not a command")
}

func TestPeriodIsParsedAsInCommands(t *testing.T) {
	t.Parallel()
	f := newEmptyFixture(t)
	require.NoError(t, f.Ledger.SaveImmutableSettings(t.Context(), billing.ImmutableSettings{Scope: "store", Identity: event.ByAccount, PeriodKind: event.Day}))
	f.NewOperator = func(ctx context.Context, actor string) (operator.Bulk, error) {
		op, err := operator.New(ctx, billing.Options{Ledger: f.Ledger, Actor: actor}, nil)
		return operator.Bulk{Operator: op, Ledger: f.Ledger}, err
	}
	paid, held := newCharge("paid", billing.Succeeded), newHeldCharge("held", billing.ReasonAwaitingApproval)
	paid.Period, held.Period = "2020-10-01", "2020-10-31"
	f.insertCharges(paid, held)
	f.requirePage(ok, "/?period=Oct+2020", "Period 2020-10 ", "1 of 2 charges paid", "Charges of 2020-10 await approval")
	f.requirePage(ok, "/charges?period=2020-10", "2 charges, newest first")
	f.requirePage(ok, "/?period=last", "0 of 0 charges paid")
	f.requirePage(ok, "/charges?period=last", "No charge matches")
}

func TestOutageIsDescribedOnceAndInWholeSentences(t *testing.T) {
	t.Parallel()
	f := newEmptyFixture(t)
	f.insertCharges(newCharge("debit", billing.Processing))
	require.NoError(t, f.database.Exec(t.Context(), `UPDATE heartbeats SET errors = '{"stripe: status 503"}'`))
	f.ReadinessErrors = func() []string { return []string{"stripe: status 503", "hub: not yet published"} }
	page := f.requirePage(ok, "/", "Charging is FAILING", "not ready: hub: not yet published")
	require.Equal(t, 1, strings.Count(page, "stripe: status 503"))
	f.requirePage(ok, "/charges/chg_debit", "the instances cannot use stripe. ehbilling status")
}

func TestEmptyLedgerWithoutSource(t *testing.T) {
	t.Parallel()
	f := newEmptyFixture(t)
	require.NotContains(t, f.requirePage(ok, "/", "no charges yet", "given the source's settings"), "every partition has an owner")
	f.requirePage(ok, "/charges", "no charges yet")
	f.requirePage(ok, "/dead-letters", "No dead letter is open")
}

func TestOverviewDuringLedgerOrSourceOutage(t *testing.T) {
	t.Parallel()
	f := newPopulatedFixture(t)
	require.NoError(t, f.database.SetReachable(t.Context(), false))
	f.ReadinessErrors = func() []string { return []string{"ledger: down"} }
	f.requirePage(ok, "/", "The ledger cannot be read", "not ready: ledger: down", "x2k8q")
	for _, path := range []string{"/charges", "/charges/chg_1", "/dead-letters", "/dead-letters/dl_binary/raw"} {
		f.requirePage(http.StatusServiceUnavailable, path, "The ledger cannot be read", "ehbilling doctor")
	}

	require.NoError(t, f.database.SetReachable(t.Context(), true))
	f.ReadinessErrors = nil
	for expected, partitions := range map[string]func(context.Context) ([]processor.PartitionStatus, error){
		"connection refused": func(context.Context) ([]processor.PartitionStatus, error) {
			return nil, errors.New("connection refused")
		},
		"No instance is reading 1 partition": func(context.Context) ([]processor.PartitionStatus, error) {
			return []processor.PartitionStatus{{Partition: "0"}}, nil
		},
	} {
		f.Partitions = partitions
		require.NotContains(t, f.requirePage(ok, "/", expected, "not healthy", "121 of 125 charges paid"), "Healthy")
	}
}

var (
	chargeLinks     = regexp.MustCompile(`href="/charges/(\w+)"`)
	deadLetterLinks = regexp.MustCompile(`href="/dead-letters/(\w+)"`)
)

// followPages follows the links with the given rel, and returns each page's charge IDs and the last page's path.
func (f *fixture) followPages(path, rel string) (pages [][]string, last string) {
	f.t.Helper()
	link := regexp.MustCompile(`rel="` + rel + `" href="([^"]+)"`)
	for {
		page := f.requirePage(ok, path)
		var ids []string
		for _, match := range chargeLinks.FindAllStringSubmatch(page, -1) {
			ids = append(ids, match[1])
		}
		pages = append(pages, ids)
		next := link.FindStringSubmatch(page)
		if next == nil {
			return pages, path
		}
		path = html.UnescapeString(next[1])
	}
}

func TestPaginationReturnsEachRowOnceInBothDirections(t *testing.T) {
	t.Parallel()
	f := newPopulatedFixture(t)
	pages, last := f.followPages("/charges?q=cus_all&state=succeeded&period=2026-10", "next")
	require.Len(t, pages, 3)
	all := slices.Concat(pages...)
	require.Len(t, all, 121)
	require.Len(t, slices.Compact(slices.Sorted(slices.Values(all))), 121)
	require.Equal(t, []string{"chg_yen", "chg_0"}, []string{all[0], all[120]})

	f.insertCharges(newCharge("late", billing.Succeeded))
	back, _ := f.followPages(last, "prev")
	require.Equal(t, [][]string{pages[2], pages[1], pages[0], {"chg_late"}}, back)
}

func TestSearch(t *testing.T) {
	t.Parallel()
	f := newPopulatedFixture(t)
	order := newCharge("order", billing.Held)
	order.OrderID = "acc-7"
	f.insertCharges(order)
	for id, target := range map[string]string{"chg_7": "/charges/chg_7", "pi_7": "/charges/chg_7", "dl_conflict": "/dead-letters/dl_conflict"} {
		require.Equal(t, target, f.requireStatus(http.StatusSeeOther, "/charges?q="+id).Header().Get("Location"))
	}
	f.requirePage(ok, "/charges?q=+acc-7%09", "1 charge of account acc-7", "See also order acc-7", "charges list --account acc-7 --output csv")
	require.Contains(t, f.requirePage(ok, "/charges?q=acc-7&as=order", "1 charge of order acc-7"), "/charges/chg_order")
	f.requirePage(ok, "/charges?q=acc-unread", "could not be decoded")
	require.Len(t, chargeLinks.FindAllString(f.requirePage(ok, "/charges?reason=FUNDS", "ehbilling charges retry chg_declined"), -1), 1)
	f.requirePage(ok, "/charges?q="+url.QueryEscape(markup), `--account '"'"'"'><script>document.title='"'"'ran'"'"'</script><img src=/injected>' --output csv`)
}

func TestChargeLinksToStripeDashboardForItsMode(t *testing.T) {
	t.Parallel()
	f := newPopulatedFixture(t)
	page := f.requirePage(ok, "/charges/chg_declined", "the bank declined (insufficient_funds)", "requested 10.00 USD", "ehbilling charges retry chg_declined")
	require.Contains(t, page, `href="https://dashboard.stripe.com/test/payments/pi_declined"`)
	require.NoError(t, f.database.Exec(t.Context(), "UPDATE ledger SET stripe_mode = 'live'"))
	require.Contains(t, f.requirePage(ok, "/charges/chg_1"), `href="https://dashboard.stripe.com/payments/pi_1"`)
	page = f.requirePage(ok, "/charges/chg_held", "12,345", "ehbilling charges release chg_held", "ehbilling dead-letters apply dl_conflict")
	require.NotContains(t, page, "dashboard.stripe.com", "it has no payment")
}

func TestAdviceForHeldChargeDependsOnReasonCode(t *testing.T) {
	t.Parallel()
	f := newEmptyFixture(t)
	paused, capped := newCharge("paused", billing.Held), newCharge("capped", billing.Held)
	paused.ReasonCode, paused.Reason = billing.ReasonPaused, billing.PausedReason.Text
	capped.ReasonCode, capped.Reason = billing.ReasonOverChargeCap, "over the cap"
	f.insertCharges(paused, capped)
	f.requirePage(ok, "/charges/chg_paused", "ehbilling resume --yes")
	f.requirePage(ok, "/charges/chg_capped", "ehbilling charges release chg_capped")
}

func TestDeadLetterBodyIsEscapedAndDownloadable(t *testing.T) {
	t.Parallel()
	f := newPopulatedFixture(t)
	require.NotContains(t, f.requirePage(ok, "/dead-letters?reason=json", "not JSON: "+markup), "dl_conflict")
	f.requirePage(ok, "/dead-letters?state=discarded", "No dead letter matches")
	f.requirePage(ok, "/dead-letters/dl_binary", markup+`\x00\xff\u202e`, "usage/0@7", "ehbilling dead-letters replay dl_binary")
	raw := f.requireStatus(ok, "/dead-letters/dl_binary/raw")
	require.Equal(t, binaryBody, raw.Body.Bytes())
	require.Equal(t, "application/octet-stream", raw.Header().Get("Content-Type"))
	require.Contains(t, raw.Header().Get("Content-Disposition"), "attachment")

	require.NoError(t, f.Ledger.SaveDeadLetter(t.Context(), billing.DeadLetter{ID: "dl_big", Raw: []byte(strings.Repeat("x", 1<<20)), Reason: "big", Origin: "o"}))
	require.Less(t, len(f.requirePage(ok, "/dead-letters/dl_big", "Only the first 32,768 bytes")), 40<<10)
}

func TestInvalidURLReturnsErrorPage(t *testing.T) {
	t.Parallel()
	f := newPopulatedFixture(t)
	for path, expected := range map[string]string{
		"/charges?state=lost": `invalid state "lost"`, "/dead-letters?state=lost": `state "lost": expected one of open`, "/charges?before=x": "must be a positive row number",
		"/?period=soon": "write it like 2026-10", "/charges?reason=a%0Ab": "control character",
		"/charges/%ff": "not UTF-8",
	} {
		f.requirePage(http.StatusBadRequest, path, expected)
	}
	for _, path := range []string{"/nowhere", "/charges/chg_none", "/dead-letters/dl_none", "/dead-letters/dl_none/raw"} {
		f.requirePage(http.StatusNotFound, path, "Not found")
	}
}
