package event

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing/event/jq"
)

const (
	invoiceMapping = `select(.kind == "invoice") | {accountId: .org.id, stripeCustomerId: .org.stripe, billingPeriod: .from, amountMajor: .sum.value, currency: .sum.unit}`
	linesMapping   = `.month as $month | .lines[] | {accountId: .id, amountCents: .cents, billingPeriod: $month, stripeCustomerId: "cus_1"}`
	loginEvent     = `{"kind":"login","org":{"id":"o-1"},"address":"192.0.2.1","at":"2026-10-05T10:00:00Z"}`
)

func newInvoiceEvent(id, value, currency string) string {
	return fmt.Sprintf(`{"kind":"invoice","org":{"id":%s,"stripe":"cus_1"},"from":"2026-10-01T00:00:00Z","sum":{"value":%s,"unit":%q}}`, id, value, currency)
}

func newMappingRules(t testing.TB, source string) Rules {
	t.Helper()
	rules := monthlyRules
	var err error
	rules.Mapping, err = jq.Compile(source)
	require.NoError(t, err)
	return rules
}

// describeRecords formats each record as account=amount, "ignored" or "!".
func describeRecords(records []Record) string {
	var words []string
	for _, record := range records {
		switch {
		case errors.Is(record.Err, ErrIgnored):
			words = append(words, "ignored")
		case record.Err != nil:
			words = append(words, "!")
		default:
			words = append(words, fmt.Sprint(record.Request.AccountID, "=", record.Request.AmountMinor))
		}
	}
	return strings.Join(words, " ")
}

var invoiceResultByBody = map[string]string{
	newInvoiceEvent(`"a"`, `"12.30"`, "USD"):                   "a=1230",
	newInvoiceEvent(`"a"`, `0.29`, "EUR"):                      "a=29",
	newInvoiceEvent(`"a"`, `700`, "JPY"):                       "a=700",
	newInvoiceEvent(`"a"`, `1.25e1`, "KWD"):                    "a=12500",
	newInvoiceEvent(`"a"`, `1.0000000000000000001`, "USD"):     "!",
	newInvoiceEvent(`123456789012345678901234567`, `1`, "USD"): "123456789012345678901234567=100",
	newInvoiceEvent(`9.1e15`, `1`, "USD"):                      "!",
	newInvoiceEvent("\"M\xfcller\"", `1`, "USD"):               "!",
	newInvoiceEvent(`"a"`, `1,"value":2`, "USD"):               "!",
	newInvoiceEvent(`"a"`, `1,"note":2,"note":3`, "USD"):       "a=100",
	encodeJSONString(newInvoiceEvent(`"a"`, `1`, "USD")):       "a=100",
	compressText(newInvoiceEvent(`"a"`, `1`, "USD")):           "a=100",

	"[" + loginEvent + "," + newInvoiceEvent(`"a"`, `1`, "USD") + `,{"kind":"invoice","org":7}]`: "ignored a=100 !",

	loginEvent:      "ignored",
	validEvent:      "ignored",
	loginEvent[:20]: "!",
	"":              "!",
}

func TestMappingGivesExactRecords(t *testing.T) {
	rules := newMappingRules(t, invoiceMapping)
	for body, expected := range invoiceResultByBody {
		require.Equal(t, expected, describeRecords(rules.DecodeMessage([]byte(body), nil)), body)
		scanned, err := collectRecords(rules.Scan(strings.NewReader(body)))
		require.NoError(t, err)
		if body != "" {
			require.Equal(t, expected, describeRecords(scanned), body)
		}
	}
}

func TestMappingOutputsAreNumberedAndKeepTheEvent(t *testing.T) {
	body := `{"month":"2026-10","lines":[{"id":"a","cents":1},{"id":"b","cents":-1},{"id":"c","cents":3}]}`
	records := newMappingRules(t, linesMapping).DecodeMessage([]byte(body), nil)
	require.Equal(t, "a=1 ! c=3", describeRecords(records))
	for i, record := range records {
		require.Equal(t, body, string(record.Raw))
		require.Equal(t, [2]int{i, 3}, [2]int{record.Output.Index, record.Output.Count})
	}
	require.JSONEq(t, `{"accountId":"c","amountCents":3,"billingPeriod":"2026-10","stripeCustomerId":"cus_1"}`, string(records[2].Output.JSON))
}

func TestFailingMappingGivesOneDeadLetterWithTheOriginalBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // the clock stands still, so a slow machine cannot reach the timeout first
		for source, reason := range map[string]string{
			`., error("no\nplan")`: "EHBILLING_EVENT_MAPPING failed: no plan",
			`., error("x" * 1e6)`:  "failed: xxx",
			`., until(false; .)`:   "timeout",
			`repeat(.)`:            "50000 outputs",
			`., halt`:              "failed",
			`.data`:                `"null" contains no record`,
			`{wrapped: .}`:         "the fields are in .wrapped of the mapping's output",
			`[range(60000), {}]`:   "more than 50000 records",
		} {
			records := newMappingRules(t, source).DecodeMessage([]byte(validEvent), nil)
			require.Len(t, records, 1, source)
			require.ErrorContains(t, records[0].Err, reason, source)
			require.Less(t, len(records[0].Err.Error()), 1000)
			require.Equal(t, validEvent, string(records[0].Raw)) //nolint:testifylint // the bytes must be unchanged
		}
	})
}

func TestOutputLimitAppliesToTheWholeEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // the clock stands still, so a slow machine cannot reach the timeout first
		body := strings.Repeat("{}\n", 1000)
		records := newMappingRules(t, `{padding: ("x" * 100000)}`).DecodeMessage([]byte(body), nil)
		require.Len(t, records, 1)
		require.ErrorContains(t, records[0].Err, "16 MiB of output")
		require.Equal(t, body, string(records[0].Raw))
	})
}

func TestManyInvalidOutputsOfALargeValueAreOneDeadLetter(t *testing.T) {
	body := `{"month":"2026-10","lines":[` + strings.Repeat(`{"id":"a","amount":1},`, 5000) + `{"id":"b","cents":2}]}`
	records := newMappingRules(t, linesMapping).DecodeMessage([]byte(body), nil)
	require.Len(t, records, 2)
	require.Equal(t, "b=2 !", describeRecords(records))
	require.ErrorContains(t, records[1].Err, "5000 outputs of EHBILLING_EVENT_MAPPING are invalid; in the first, amountCents is missing")
	require.Equal(t, body, string(records[1].Raw))
}

func TestEmptyCurrencyOfAnOutputDoesNotBecomeTheDefault(t *testing.T) {
	for source, expected := range map[string]string{ // the currency, or "" for a dead letter
		`.`:                                  "usd",
		`.currency = "JPY"`:                  "jpy",
		`.currency = .absent`:                "",
		`.currency = " "`:                    "",
		`.currencyCode = .absent`:            "",
		`.currency = null | .ccy = "JPY"`:    "jpy",
		`.currency = (.absent // "EUR")`:     "eur",
		`.currency = .absent | [.] | tojson`: "",
	} {
		records := newMappingRules(t, "del(.currency) | "+source).DecodeMessage([]byte(validEvent), nil)
		require.Len(t, records, 1, source)
		require.Equal(t, expected, records[0].Request.Currency, source)
		if expected == "" {
			require.ErrorContains(t, records[0].Err, "currency is null or empty", source)
		}
	}
	unmapped := `{"accountId":"a","stripeCustomerId":"cus_1","billingPeriod":"2026-10","amountCents":1,"currency":null}`
	require.Equal(t, "usd", monthlyRules.DecodeMessage([]byte(unmapped), nil)[0].Request.Currency)
}

func TestMappingReadsEnvelopeAndProperties(t *testing.T) {
	rules := newMappingRules(t, `select($properties.type == "bill" and .id == "e1") | .data | .accountId = $properties.tenant`)
	body, properties := []byte(newCloudEvent(`"data":`+validEvent)), StoredProperties(`{"tenant":9007199254740993,"type":"bill"}`)
	require.Equal(t, "9007199254740993=9900", describeRecords(rules.DecodeMessage(body, properties)))
	require.Equal(t, properties, StoreProperties(properties))
	require.Equal(t, "ignored", describeRecords(rules.DecodeMessage(body, nil)))
	require.Equal(t, "acc-42=9900", describeRecords(newMappingRules(t, `fromjson | .data`).DecodeMessage([]byte(encodeJSONString(string(body))), nil)))
}

func FuzzMapping(f *testing.F) {
	for body := range invoiceResultByBody {
		f.Add(body)
	}
	for _, body := range producerForms {
		f.Add(body)
	}
	f.Add(`{"month":"2026-10","lines":[{"id":"a","cents":1},{"id":"b"}]}`)
	mappings := []Rules{newMappingRules(f, invoiceMapping), newMappingRules(f, linesMapping), newMappingRules(f, ".")}
	f.Fuzz(func(t *testing.T, body string) {
		for _, rules := range mappings {
			records := rules.DecodeMessage([]byte(body), nil)
			require.NotEmpty(t, records)
			for _, record := range records[:min(len(records), 20)] {
				if IsFramed(record.Raw) && len(record.Raw) != len(body) {
					continue
				}
				index := 0
				if record.Output != nil {
					index = record.Output.Index
				}
				again := rules.DecodeMessage(record.Raw, nil)[index]
				require.Equal(t, record.Request, again.Request)
				require.Equal(t, fmt.Sprint(record.Err), fmt.Sprint(again.Err))
				reason := fmt.Sprint(record.Err)
				require.True(t, utf8.ValidString(reason) && !strings.ContainsFunc(reason, unicode.IsControl), "%q", reason)
			}
		}
	})
}

func BenchmarkMapping(b *testing.B) {
	rules := newMappingRules(b, invoiceMapping)
	for name, body := range map[string]string{"bill": newInvoiceEvent(`"a"`, `"12.30"`, "USD"), "ignored": loginEvent} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				rules.DecodeMessage([]byte(body), nil)
			}
		})
	}
}
