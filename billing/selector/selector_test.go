package selector

import (
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/ledger"
)

func setFromQuery(t *testing.T, parameters []Parameter, query string) error {
	t.Helper()
	values, err := url.ParseQuery(query)
	require.NoError(t, err)
	for _, parameter := range parameters {
		for _, text := range values[parameter.Name] {
			if err := parameter.Value.Set(text); err != nil {
				return err
			}
		}
	}
	return nil
}

func TestQueryParametersBuildFilters(t *testing.T) {
	var charges Charges
	require.NoError(t, setFromQuery(t, charges.Parameters(), "state=Held,cancelled&reason-code=paused&reason-code=over-charge-cap&period=Oct+2026&customer=cus_1"))
	chargeFilter, err := charges.BuildFilter(event.Month)
	require.NoError(t, err)
	require.Equal(t, ledger.ChargeFilter{
		States: []billing.State{billing.Held, billing.Canceled}, Period: "2026-10", CustomerID: "cus_1",
		ReasonCodes: []billing.ReasonCode{billing.ReasonPaused, billing.ReasonOverChargeCap},
	}, chargeFilter)

	var deadLetters DeadLetters
	require.NoError(t, setFromQuery(t, deadLetters.Parameters(), "reason-code=conflict"))
	require.True(t, deadLetters.IsSet())
	deadLetterFilter, err := deadLetters.BuildFilter(event.Month)
	require.NoError(t, err)
	require.Equal(t, ledger.DeadLetterFilter{State: billing.DeadLetterOpen, ReasonCodes: []billing.ReasonCode{billing.ReasonConflict}}, deadLetterFilter)
}

func TestEveryParameterCountsAsSetAndRejectsBlankText(t *testing.T) {
	type selectors interface {
		Parameters() []Parameter
		IsSet() bool
	}
	for _, newSelectors := range []func() selectors{func() selectors { return new(Charges) }, func() selectors { return new(DeadLetters) }} {
		for i := range newSelectors().Parameters() {
			s := newSelectors()
			parameter := s.Parameters()[i]
			require.Error(t, parameter.Value.Set(" "), parameter.Name)
			require.False(t, s.IsSet(), parameter.Name)
			require.NoError(t, parameter.Value.Set(append(parameter.Choices, "text")[0]), parameter.Name)
			require.True(t, s.IsSet(), parameter.Name)
		}
	}
}

func TestParsePeriod(t *testing.T) {
	now := time.Date(2027, time.March, 31, 12, 0, 0, 5, time.UTC)
	for text, expected := range map[Text]string{"last": "2027-02", "Last Month": "2027-02", "this-month": "2027-03", "10/2026": "2026-10", "": ""} {
		period, err := ParsePeriod(event.Month, text, now)
		require.NoError(t, err)
		require.Equal(t, expected, period, text)
	}
	day, err := ParsePeriod(event.Day, "last", now)
	require.NoError(t, err)
	require.Equal(t, "2027-03-30", day)
}

func TestParseInterval(t *testing.T) {
	now := time.Date(2027, time.March, 31, 12, 0, 0, 5, time.UTC)
	for text, expected := range map[string]string{
		"2026-10":                   "2026-10-01T00:00 2026-11-01T00:00",
		"Oct 2026":                  "2026-10-01T00:00 2026-11-01T00:00",
		"2026-10-01":                "2026-10-01T00:00 2026-10-02T00:00",
		"2026-10-01 18:30":          "2026-10-01T18:30 2026-10-01T18:30",
		"2026-10-01 18:30:00 UTC":   "2026-10-01T18:30 2026-10-01T18:30",
		"2026-10-01T18:30:00+02:00": "2026-10-01T16:30 2026-10-01T16:30",
		"7d":                        "2027-03-24T12:00 2027-03-24T12:00",
		"36h":                       "2027-03-30T00:00 2027-03-30T00:00",
	} {
		start, end, ok := parseInterval(text, now)
		require.True(t, ok, text)
		require.Equal(t, expected, start.UTC().Format("2006-01-02T15:04 ")+end.UTC().Format("2006-01-02T15:04"), text)
	}
}
