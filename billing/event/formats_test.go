package event

import (
	"compress/gzip"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func compressText(text string) string {
	var compressed strings.Builder
	writer := gzip.NewWriter(&compressed)
	_, _ = writer.Write([]byte(text)) // a strings.Builder cannot fail
	_ = writer.Close()
	return compressed.String()
}

func replaceAmount(members string) string { return replaceInEvent(`"amountCents":9900`, members) }

// decodeOne checks that a body and a file with the same bytes give the same single record.
func decodeOne(t *testing.T, body string) Record {
	t.Helper()
	records := decodeAndVerify(t, monthlyRules, body)
	require.Len(t, records, 1, "%.200q", body)
	scanned, err := collectRecords(monthlyRules.Scan(strings.NewReader(body)))
	require.NoError(t, err)
	require.Equal(t, records, scanned)
	return records[0]
}

func TestOtherSpellingsGiveTheSameRequest(t *testing.T) {
	for _, body := range []string{
		replaceAmount(`"amountMajor":99`), replaceAmount(`"amount_major":"99.000"`), replaceAmount(`"amountInCents":9900`),
		replaceAmount(`"amountCents":9900.00,"amountMajor":99`),
		addMembers(`"customerId":"crm-7"`), addMembers(`"customerId":"cus_own"`), replaceInEvent("stripeCustomerId", "customer_id"),
		addMembers(`"currency":"usd","currencyCode":"USD"`), addMembers(`"currency":"usd","currencyCode":840`),
		addMembers(`"__deleted":"false","__op":"u","deleted":true,"op":"d"`),
		addMembers(`"unitsConsumed":0.25`), addMembers(`"unitsConsumed":-3`), addMembers(`"unitsConsumed":{"gb":1}`),
		addMembers(`"receiptEmail":null,"statementDescriptorSuffix":"","stripeMetadata":{"a":null,"b":""}`),
		compressText(validEvent), compressText("\x00\x00\x00\x00\x01" + validEvent),
		"\x00\x00\x00\x00\x00" + validEvent, "\x00\x00\x00\x00\n" + validEvent, "\x00\xff\xfe{\"" + validEvent, "\x00{\x00\"\x00" + validEvent,
	} {
		record := decodeOne(t, body)
		require.NoError(t, record.Err, "%q", body)
		require.Equal(t, validRequest, record.Request, "%q", body)
	}
	for _, name := range []string{"currency_code", "billingCurrency", "charge_currency", "AmountCurrency"} {
		request := decodeOne(t, replaceAmount(`"amountCents":500.00,"`+name+`":"KRW"`)).Request
		require.Equal(t, "500 krw", fmt.Sprint(request.AmountMinor, " ", request.Currency), name)
	}
}

func TestInputThatCouldChargeWronglyIsADeadLetter(t *testing.T) {
	for body, reason := range map[string]string{
		replaceAmount(`"amountCents":"45.00"`):                             "use the field amountMajor",
		replaceAmount(`"amountCents":45.00`):                               "use the field amountMajor",
		replaceAmount(`"amountCents":45.5`):                                "use the field amountMajor",
		replaceAmount(`"amountCents":45.000,"currency":"BHD"`):             "use the field amountMajor",
		replaceAmount(`"amountMajor":0.005`):                               "fraction of a minor unit",
		replaceAmount(`"amountMajor":5.5,"currency":"JPY"`):                "fraction of a minor unit",
		replaceAmount(`"amountMajor":"1,234"`):                             "not a number",
		replaceAmount(`"amountMajor":-1`):                                  "negative",
		replaceAmount(`"amountMajor":1e10`):                                "Stripe's maximum",
		addMembers(`"amountMajor":9900`):                                   "differs from amountCents 9900",
		addMembers(`"amountMinor":99`):                                     "amountCents is given twice",
		addMembers(`"currencyCode":"EUR","currency":"USD"`):                "currency is given twice",
		addMembers(`"currencyCode":392`):                                   `currency "392"`,
		replaceInEvent(`"stripeCustomerId":"cus_123"`, `"customerId":"7"`): "stripeCustomerId is missing",

		addMembers(`"__deleted":true`):                                    "delete record",
		addMembers(`"__deleted":"True"`):                                  "delete record",
		addMembers(`"__op":"d"`):                                          "delete record",
		`{"payload":{"op":"d","after":null,"before":` + validEvent + `}}`: "delete record",

		compressText(validEvent)[:30]:                         "cannot decompress",
		compressText(strings.Repeat(" ", maxFramedBytes+1)):   "limit of 16 MiB",
		"\x00\x00\x00\x00\x07\x0cacc-42":                      "Schema Registry header (schema id 7)",
		"\x00\x00\x00\x00\x07\x00\n\x06acc-42\n" + validEvent: "Schema Registry",

		addMembers(`"receiptEmail":"Ann <ann@example.com>"`):                    "receiptEmail",
		addMembers(`"receiptEmail":"ann@localhost"`):                            "receiptEmail",
		addMembers(`"receiptEmail":"ann@"`):                                     "receiptEmail",
		addMembers(`"statementDescriptorSuffix":"A*B"`):                         "Latin characters",
		addMembers(`"statementDescriptorSuffix":"2026"`):                        "a letter",
		addMembers(`"statementDescriptorSuffix":"ABCDEFGHIJKLMNOPQRSTUVW"`):     "22 characters",
		addMembers(`"stripeMetadata":{"EHBILLING_charge":"x"}`):                 "reserved prefix",
		addMembers(`"stripeMetadata":{"a][b":"x"}`):                             "square bracket",
		addMembers(`"stripeMetadata":{"a":{"b":1}}`):                            "object or array",
		addMembers(`"stripeMetadata":{"a":"` + strings.Repeat("x", 501) + `"}`): "500 characters",
		addMembers(`"stripeMetadata":{"` + strings.Repeat("k", 41) + `":"x"}`):  "40 characters",
		addMembers(`"stripeMetadata":[1]`):                                      "not a JSON object",
	} {
		require.ErrorContains(t, decodeOne(t, body).Err, reason, "%.200q", body)
	}
}

func TestEnvelopeErrorSuggestsAMappingThatWorks(t *testing.T) {
	for body, mapping := range map[string]string{
		`{"messageId":"1","message":` + validEvent + `}`:                                  ".message",
		`[{"eventType":"Billed","data":` + validEvent + `}]`:                              ".data",
		`{"Type":"Notification","Message":` + encodeJSONString(validEvent) + `}`:          ".Message",
		`{"bill-lines":[` + validEvent + `]}`:                                             `."bill-lines"`,
		newCloudEvent(`"data":{"bill":` + validEvent + `}`):                               ".data.bill",
		`{"payload":{"before":` + newEventForAccount("x") + `,"row":` + validEvent + `}}`: ".payload.row",
	} {
		require.ErrorContains(t, decodeOne(t, body).Err, "EHBILLING_EVENT_MAPPING='"+mapping+"'")
		require.Equal(t, validRequest, newMappingRules(t, mapping).DecodeMessage([]byte(body), nil)[0].Request)
	}
}

func TestStripeOptionsAreDecoded(t *testing.T) {
	record := decodeOne(t, addMembers(`"receipt_email":"ann+bills@example.com","statementDescriptorSuffix":"OCT 2026",
		"stripeMetadata":{"seats":12345678901234567890,"plan":"Pro €","trial":false}`))
	require.Equal(t, StripeOptions{
		ReceiptEmail: "ann+bills@example.com", StatementDescriptorSuffix: "OCT 2026",
		Metadata: `{"plan":"Pro €","seats":"12345678901234567890","trial":"false"}`,
	}, record.Request.StripeOptions)
}
