package console_test

import (
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
)

func TestSearchToleratesCasePrefixesAndPastedCharacters(t *testing.T) {
	t.Parallel()
	f := newPopulatedFixture(t)
	f.insertCharges(newCharge("ada", billing.Succeeded), newCharge("Adam", billing.Succeeded), newCharge("Émile", billing.Succeeded),
		newCharge("bo", billing.Succeeded), newCharge("BO", billing.Succeeded))
	for text, expected := range map[string]string{
		`"acc-ada",`: "1 charge of account acc-ada", "\u201cacc\u2011ada\u201d\u00a0": "1 charge of account acc-ada",
		"\ufeffacc-\u200bada\u202c\x00\xff": "1 charge of account acc-ada", "ACC-ADA": "results for acc-ada", "acc-éMILE": "1 charge of account acc-Émile",
		"acc-ad": "These are similar: acc-ada acc-Adam", "acc-adx": "These are similar: acc-ada acc-Adam", "acc-Bo": "These are similar: acc-BO acc-bo",
		"CUS_ALL": "of customer cus_all", "chg_decl": "These are similar: chg_declined", "nobody": "no ID starts like it",
	} {
		f.requirePage(ok, "/charges?q="+url.QueryEscape(text), expected)
	}
	f.requirePage(ok, "/charges?q=acc-ada&state=declined", "The filters hide 1 charge of account acc-ada")
}

func TestDeadLettersAreFoundAndListedByOwner(t *testing.T) {
	t.Parallel()
	f := newPopulatedFixture(t)
	require.NoError(t, f.Ledger.SaveDeadLetter(t.Context(), billing.DeadLetter{
		ID: "dl_escaped", Raw: []byte(`{"accountId":"acc-zo\u00eb","orderId":42,"amountCents":9900}`), Reason: "stripeCustomerId is missing", Origin: "usage/0@9",
	}))
	for id, isFound := range map[string]bool{"acc-zoë": true, "42": true, "9900": false} {
		require.Equal(t, isFound, deadLetterLinks.MatchString(f.requirePage(ok, "/charges?q="+url.QueryEscape(id))), id)
	}
	f.requirePage(ok, "/dead-letters", "acc-unread", "cus_all held")
	f.requirePage(ok, "/dead-letters/dl_escaped", "Account acc-zoë Order 42")
}

func TestPeriodShowsBalancesAndLinksKeepCurrency(t *testing.T) {
	t.Parallel()
	f := newPopulatedFixture(t)
	refunded, retried := newCharge("refunded", billing.Succeeded), newCharge("retried", billing.Declined)
	refunded.RefundedMinor, retried.RetryAt = 250, time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	retried.DueAt = retried.RetryAt
	f.insertCharges(refunded, retried)
	page := f.requirePage(ok, "/", "jpy 1,000 JPY 0 JPY", "usd 1,207.50 USD after 2.50 USD refunded 40.00 USD")
	require.Contains(t, page, "state=succeeded&amp;currency=jpy")
	f.requirePage(ok, "/charges?period=2026-10&state=succeeded&currency=jpy", "1 charge, newest first", "acc-yen")
	f.requirePage(ok, "/charges?state=declined", "Retry on 2030-01-02 03:04:05 UTC")
}
