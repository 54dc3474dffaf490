package event

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestPeriodSpellings(t *testing.T) {
	for _, c := range []struct {
		kind     PeriodKind
		expected string
		texts    []string
	}{
		{Month, "2026-10", []string{
			" 2026-10 ", "2026/10", "10/2026", "10.2026", "202610", "[2026,10]", "[2026, 10, 1, 0, 0]", "Oct 2026", "OCTOBER, 2026", "oct-2026",
			"2026-Oct", "2026-10-01", "20261001", "1 Oct 2026", "October 1st, 2026", "2026-10-01T00:00:00.0000000Z", "2026-10-01 00:00:00+00",
			"2026-10-01T00:00+09:00[Asia/Tokyo]", "2026-10-01T00:00:00-0700", "Oct 1, 2026, 12:00:00 AM",
		}},
		{Month, "2026-09", []string{"2026-9", "9/2026", "Sept. 2026"}},
		{Day, "2028-02-29", []string{"2028-02-29", "2028/2/29", "20280229", "[2028,2,29]", "2028-02-29T00:00:00+01:00"}},
	} {
		for _, text := range c.texts {
			actual, err := c.kind.Parse(text)
			require.NoError(t, err)
			require.Equal(t, c.expected, actual, text)
		}
	}
	require.Equal(t, time.Date(2026, 10, 1, 0, 0, 0, 0, time.UTC), Month.Start("2026-10"))
	require.Equal(t, time.Date(2026, 10, 31, 0, 0, 0, 0, time.UTC), Day.Start("2026-10-31"))
}

func TestInvalidPeriodsAreRejected(t *testing.T) {
	for kind, reasons := range map[PeriodKind]map[string]string{
		Month: {
			"2026-13": "calendar", "2026-00": "calendar", "Ju 2026": "calendar", "2026-10-31": "other than the 1st",
			"0001-01-01T00:00:00": "years", "1970-01": "years", "2026": "not a month", "1790812800": "not a month",
			"2026-09-30T22:00:00Z": "time zone", "2026-10-01T02:00:00+02:00": "time zone", "2026-10-01 12:00": "time zone",
			"Oct-26": "four-digit year", "10/1/2026": "order of day and month",
		},
		Day: {"2026-10": "a month, not a day", "2026-02-29": "calendar", "01/02/2026": "order of day and month"},
	} {
		for text, reason := range reasons {
			_, err := kind.Parse(text)
			require.ErrorContains(t, err, reason)
			require.ErrorContains(t, err, "EHBILLING_PERIOD_KIND="+string(kind))
		}
	}
}

func TestChargeIDIsStableAndUnambiguous(t *testing.T) {
	require.Equal(t, "chg_49c227eba17c31e91b0dcd59e45f8edb", monthlyRules.ChargeID("acc-42", "2026-10"))
	require.NotEqual(t, monthlyRules.ChargeID("a", "bc"), monthlyRules.ChargeID("ab", "c"))
}

func TestConflict(t *testing.T) {
	other := validRequest
	other.OrderID, other.Description, other.Units = "o1", "again", new(int64(5))
	require.Empty(t, validRequest.DescribeConflict(other))
	require.Empty(t, other.DescribeConflict(validRequest))

	product := other
	product.Description, product.PaymentMethodID, product.Units = "storage", "pm_2", new(int64(0))
	require.Equal(t, `description is "storage" but the charge has "again"; unitsConsumed is 0 but the charge has 5; `+
		`paymentMethodId is "pm_2" but the charge has the customer's default`, other.DescribeConflict(product))

	charge := other
	other.AmountMinor, other.Currency, other.CustomerID, other.OrderID = 0, "eur", "cus_9", "o2"
	require.Equal(t, `amountCents is 0 but the charge has 9900; currency is "eur" but the charge has "usd"; `+
		`stripeCustomerId is "cus_9" but the charge has "cus_123"; orderId is "o2" but the charge has "o1"`, charge.DescribeConflict(other))
}

func TestSettingsIgnoreCase(t *testing.T) {
	var identity Identity
	var kind PeriodKind
	var currency Currency
	require.NoError(t, identity.UnmarshalText([]byte("Order")))
	require.NoError(t, kind.UnmarshalText([]byte(" DAY ")))
	require.NoError(t, currency.UnmarshalText([]byte("EUR")))
	require.Equal(t, []any{ByOrder, Day, Currency("eur")}, []any{identity, kind, currency})
	require.NoError(t, currency.UnmarshalText([]byte("Event")))
	require.Empty(t, currency)

	require.EqualError(t, kind.UnmarshalText([]byte("week")), `"week" is neither month nor day`)
	require.Error(t, currency.UnmarshalText(nil))
}
