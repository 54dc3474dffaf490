package money

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFormatUsesStripesDecimals(t *testing.T) {
	for currency, expected := range map[string]string{
		"usd": "99.00 USD", "JPY": "9,900 JPY", "mga": "9,900 MGA", "kwd": "9.900 KWD",
		"ugx": "99.00 UGX", "isk": "99.00 ISK", "huf": "99.00 HUF", "twd": "99.00 TWD",
	} {
		require.Equal(t, expected, Format(9900, currency))
	}
	require.Equal(t, "0.00", Decimal(0, "eur"))
	require.Equal(t, "-0.005", Decimal(-5, "bhd"))
	require.Equal(t, "-92233720368547758.08", Decimal(math.MinInt64, "usd"))
}

func TestIsCurrency(t *testing.T) {
	require.True(t, IsCurrency("Eur"))
	for _, code := range []string{"", "xxx", "euro", "usd ", "\u212arw"} {
		require.False(t, IsCurrency(code), code)
	}
}

func TestParse(t *testing.T) {
	for _, c := range []struct {
		text, currency string
		expected       int64
	}{
		{"99", "usd", 9900}, {"19.9", "usd", 1990}, {".5", "usd", 50}, {"+0.290", "usd", 29},
		{" $1,234.50 ", "usd", 123450}, {"US$ 1,234,567", "usd", 123456700}, {"12.00 USD", "usd", 1200},
		{"1.234,50\u00a0€", "eur", 123450}, {"1\u202f234,5", "eur", 123450}, {"Fr. 1'234.50", "chf", 123450},
		{"₹1,23,456.00", "inr", 12345600}, {"¥9,900", "jpy", 9900}, {"9900.00", "jpy", 9900},
		{"9.900", "kwd", 9900}, {"500", "ugx", 50000}, {"2.50000E+03", "usd", 250000},
	} {
		actual, err := Parse(c.text, c.currency)
		require.NoError(t, err, c.text)
		require.Equal(t, c.expected, actual, c.text)
	}
}

func TestParseRejectsAmbiguousAndInvalidAmounts(t *testing.T) {
	for text, reason := range map[string]string{
		"1,234": "ambiguous", "1.230": "ambiguous", "0.125": "more than 2 decimals", "1.23E+05": "rounded",
		"-5": "negative", "($5.00)": "negative", "5-": "negative", "€5": "in USD", "5 EUR": "in USD", "5k": "in USD",
		"": "not an amount", "1,2,3": "not an amount", "12 34": "not an amount", "1.234.56": "not an amount", "USD.50": "not an amount",
		"99999999999999999999": "too large",
	} {
		_, err := Parse(text, "usd")
		require.ErrorContains(t, err, reason, text)
	}
}

func TestParseInteger(t *testing.T) {
	for _, text := range []string{"9900", "9,900", "9.900", "9 900", "9900,00", "9,900.0", "9.900E+03"} {
		actual, err := ParseInteger(text)
		require.NoError(t, err, text)
		require.EqualValues(t, 9900, actual, text)
	}
	for _, text := range []string{"99.5", "99.000", "$99", "-1", "-", "9.9E+03"} {
		_, err := ParseInteger(text)
		require.Error(t, err, text)
	}
}

func TestFormatAndParseRoundTrip(t *testing.T) {
	rng := rand.New(rand.NewPCG(4, 2))
	for i := range 3000 {
		amount, currency := rng.Int64N(1<<rng.IntN(63)), []string{"jpy", "usd", "kwd"}[i%3]
		actual, err := Parse(Format(amount, currency), currency)
		require.NoError(t, err)
		require.Equal(t, amount, actual)
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range []string{"$1,234.50", "1.234,5", "2.500E+01"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if amount, err := Parse(text, "usd"); err == nil {
			reparsed, err := Parse(Decimal(amount, "usd"), "usd")
			require.NoError(t, err)
			require.Equal(t, amount, reparsed)
		}
	})
}
