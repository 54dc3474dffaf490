package event

import (
	"bytes"
	"encoding/base64"
	"encoding/json/v2"
	"fmt"
	"io"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	textunicode "golang.org/x/text/encoding/unicode"
)

var monthlyRules = Rules{Scope: "default", Identity: ByAccount, PeriodKind: Month, Currency: "usd"}

const validEvent = `{"accountId":"acc-42","billingPeriod":"2026-10","amountCents":9900,"stripeCustomerId":"cus_123"}`

var validRequest = ChargeRequest{
	ChargeID: "chg_49c227eba17c31e91b0dcd59e45f8edb", AccountID: "acc-42", Period: "2026-10",
	AmountMinor: 9900, Currency: "usd", CustomerID: "cus_123",
}

func replaceInEvent(old, replacement string) string {
	return strings.Replace(validEvent, old, replacement, 1)
}
func addMembers(members string) string         { return replaceInEvent("}", ","+members+"}") }
func newEventForAccount(account string) string { return replaceInEvent("acc-42", account) }
func newCloudEvent(members string) string      { return `{"specversion":"1.0","id":"e1",` + members + `}` }
func encodeBase64(text string) string          { return base64.StdEncoding.EncodeToString([]byte(text)) }

func encodeJSONString(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

func indentJSON(record, indent string) string {
	return indent + strings.NewReplacer("{", "{\n  "+indent, ",", ",\n  "+indent, "}", "\n"+indent+"}").Replace(record)
}

// decodeAndVerify decodes text and checks the invariants that DecodeMessage guarantees for any body.
func decodeAndVerify(t testing.TB, rules Rules, text string) []Record {
	t.Helper()
	body := []byte(text)
	records := rules.DecodeMessage(body, nil)
	require.Equal(t, text, string(body), "the body was changed")
	require.NotEmpty(t, records)
	for _, record := range records {
		if IsFramed(record.Raw) && len(record.Raw) != len(body) {
			continue // framing is recognized only at the start of a body
		}
		decodedAgain := rules.DecodeMessage(record.Raw, nil)
		require.Len(t, decodedAgain, 1, "raw: %q", record.Raw)
		require.Equal(t, record.Request, decodedAgain[0].Request)
		require.Equal(t, record.Err, decodedAgain[0].Err, "raw: %q", record.Raw)
		if record.Err == nil {
			require.Equal(t, record.Request, rules.DecodeMessage(record.Request.JSON(), nil)[0].Request)
			continue
		}
		reason := record.Err.Error()
		require.True(t, utf8.ValidString(reason) && !strings.ContainsFunc(reason, unicode.IsControl), "%q", reason)
		require.Less(t, len(reason), 4096)
	}
	return records
}

// summarizeRecords formats each record as account@line, with ! in place of the account for a dead letter.
func summarizeRecords(records []Record) string {
	var words []string
	for _, record := range records {
		name := record.Request.AccountID
		if record.Err != nil {
			name = "!"
		}
		words = append(words, fmt.Sprint(name, "@", record.Line))
	}
	return strings.Join(words, " ")
}

func collectRecords(records func(func(Record, error) bool)) (all []Record, err error) {
	for record, err := range records {
		if err != nil {
			return all, err
		}
		all = append(all, record)
	}
	return all, nil
}

var producerForms = map[string]string{
	"canonical":          validEvent,
	"BOM and whitespace": bom + "\r\n\t" + validEvent + " \r\n",
	"pretty":             indentJSON(validEvent, ""),
	"Pascal case":        `{"AccountID":"acc-42","BillingPeriod":"2026-10","AmountCents":9900,"StripeCustomerId":"cus_123","Currency":"USD"}`,
	"snake case":         `{"account_id":" acc-42 ","billing_period":"2026/10","amount_cents":"9900","stripe_customer_id":"cus_123"}`,
	"escaped name":       replaceInEvent("accountId", `\u0061ccountId`),
	"absent optionals":   addMembers(`"orderId":null,"currency":"","unitsConsumed":null,"paymentMethodId":" "`),
	"float amount":       replaceInEvent("9900", "9900.0"),
	"exponent":           replaceInEvent("9900", "9.9E+3"),
	"negative exponent":  replaceInEvent("9900", "990000e-2"),
	"period array":       replaceInEvent(`"2026-10"`, "[\n"+strings.Repeat(" ", 80)+"2026,\n 10 ]"),
	"period number":      replaceInEvent(`"2026-10"`, "202610"),
	"other fields":       addMembers(`"x":1,"x":"\ud800` + "\xff" + `\u0000","old":` + newEventForAccount("nested")),
	"a field data":       addMembers(`"data":` + newEventForAccount("nested")),
	"deepest nesting":    addMembers(`"x":` + strings.Repeat("[", 63) + strings.Repeat("]", 63)),
	"object description": addMembers(`"description":{"en":"October"}`),
	"array":              "[" + validEvent + "]",
	"nested array":       "[[" + validEvent + "]]",
	"string":             encodeJSONString(validEvent),
	"string twice":       encodeJSONString(encodeJSONString("\n" + validEvent)),
	"CloudEvent":         newCloudEvent(`"accountid":"extension","data":` + validEvent),
	"CloudEvent string":  newCloudEvent(`"data_base64":null,"data":` + encodeJSONString(validEvent)),
	"CloudEvent base64":  newCloudEvent(`"data_base64":"` + encodeBase64(bom+validEvent+"\n") + `"`),
}

func TestEveryProducerFormDecodesToSameRequest(t *testing.T) {
	for name, body := range producerForms {
		t.Run(name, func(t *testing.T) {
			records := decodeAndVerify(t, monthlyRules, body)
			require.Len(t, records, 1)
			require.NoError(t, records[0].Err)
			require.Equal(t, validRequest, records[0].Request)
		})
	}
}

var reasonByInvalidBody = map[string]string{
	"":                                           "empty",
	bom + " \n":                                  "empty",
	"[]":                                         "contains no record",
	"[1,2,3]":                                    "contains no record",
	"null":                                       "contains no record",
	`"hello"`:                                    "contains no record",
	"two\nlines of text":                         "invalid JSON",
	"[INFO] started":                             "invalid JSON",
	"\xff\xfe{\x00":                              "UTF-16",
	validEvent[:40]:                              `unexpected end of input near "billingPeriod"`,
	validEvent + "}":                             `"}" follows`,
	validEvent + `,"currency":"eur"}`:            "follows",
	replaceInEvent("9900", "09900"):              "invalid JSON",
	"{}":                                         "accountId is missing, and EHBILLING_IDENTITY=account requires it; billingPeriod is missing; amountCents is missing; stripeCustomerId is missing",
	replaceInEvent("cus_123", "[erased]"):        `stripeCustomerId is "[erased]", which marks an erased charge`,
	replaceInEvent("9900", "-1"):                 `amountCents "-1" is negative`,
	replaceInEvent("9900", "0.5"):                "not a whole number",
	replaceInEvent("9900", "1e-9999999999"):      "not a whole number",
	replaceInEvent("9900", "1e99999999999"):      "too large",
	replaceInEvent("9900", "9.3e18"):             "too large",
	replaceInEvent("9900", "1e12"):               "Stripe's maximum",
	replaceInEvent("9900", `"9,900"`):            `amountCents "9,900" is not a number`,
	replaceInEvent("9900", `"0x10"`):             "not a number",
	replaceInEvent("9900", "true"):               `amountCents "true" is neither`,
	addMembers(`"Amount_Cents":9900`):            "amountCents is given twice",
	addMembers(`"accountId":null`):               "accountId is given twice",
	addMembers(`"currency":"dollar"`):            `currency "dollar"`,
	addMembers(`"currency":"abc"`):               `currency "abc"`,
	addMembers(`"orderId":"\u0000"`):             `orderId "\x00" contains a NUL`,
	addMembers(`"description":"\u0000"`):         `description contains a NUL`,
	newEventForAccount(`\t `):                    "accountId is missing",
	newEventForAccount(`\ud83d`):                 "not valid UTF-8",
	newEventForAccount("M\xfcller"):              "not valid UTF-8",
	newEventForAccount(strings.Repeat("é", 128)): "accountId is 256 bytes",
	replaceInEvent(`"acc-42"`, "4.5"):            "send the id as a string",
	replaceInEvent(`"acc-42"`, "9.1e15"):         "lost digits",
	replaceInEvent("2026-10", "2026-10-02"):      "EHBILLING_PERIOD_KIND=month",
	replaceInEvent(`"2026-10"`, "2026.1"):        "ambiguous",
	newCloudEvent(`"data_base64":"%"`):           "data_base64",
	newCloudEvent(`"data_base64":""`):            "empty",
	newCloudEvent(`"data":1,"data":2`):           "twice",
	newCloudEvent(`"data":[]`):                   "contains no record",

	strings.Repeat("[", 5000):                                                           "over 64 levels",
	strings.Repeat("[", 65) + validEvent + strings.Repeat("]", 65):                      "over 64 levels",
	addMembers(`"x":` + strings.Repeat("[", 64) + strings.Repeat("]", 64)):              "over 64 levels",
	strings.Repeat(`{"specversion":1,"data":`, 9) + validEvent + strings.Repeat("}", 9): "over 8 envelopes",
}

func TestInvalidBodyIsOneDeadLetterWithReason(t *testing.T) {
	for body, reason := range reasonByInvalidBody {
		records := decodeAndVerify(t, monthlyRules, body)
		require.Len(t, records, 1, "%q", body)
		require.ErrorContains(t, records[0].Err, reason, "%q", body)
		require.Equal(t, body, string(records[0].Raw))
	}
}

var summaryByBatch = func() map[string]string {
	a, b, c := newEventForAccount("a"), newEventForAccount("b"), newEventForAccount("c")
	return map[string]string{
		a + "\r\n\r\n" + b + "\r\n":                      "a@1 b@3",
		a + b + " " + c:                                  "a@1 b@1 c@1",
		a + ",\n" + bom + b + ",\n":                      "a@1 b@2",
		"[" + a + ",[" + b + "]]\n[" + c + "]":           "a@1 b@1 c@2",
		"[null,7," + a + `,"x",[],{},` + b + "]":         "!@1 !@1 a@1 !@1 !@1 !@1 b@1",
		"[[],[" + a + "]]":                               "!@1 a@1",
		"[" + a + `,{"accountId":x},` + b + "]":          "a@1 !@1 b@1",
		"[" + a + "," + b[:30]:                           "a@1 !@1",
		"[" + a + "," + b:                                "a@1 b@1 !@1",
		"[" + a + ",":                                    "a@1 !@1",
		"[\n " + a[:22] + "\n " + b + "\n]":              "!@2 b@3",
		a + "\n" + b[:17] + "\n" + c:                     "a@1 !@2 c@3",
		a + "\n" + `{"accountId":` + "\n" + b + "\n" + c: "a@1 !@2 b@3 c@4",
		"junk\nmore\n" + a + "\njunk":                    "!@1 a@3 !@4",
		indentJSON(a, "") + "\n" + indentJSON(b, ""):     "a@1 b@7",

		"[\n" + indentJSON(a, "  ")[:40] + "\n" + indentJSON(b, "  ") + "\n]":                           "!@2 b@5",
		"{\n  \"note\": \"cut\n  \"previous\":\n  " + a + "\n}\n" + b:                                   "!@1 b@6",
		"{\"previous\":\n" + a + "\noops}\n" + b:                                                        "!@1 b@4",
		"[" + newCloudEvent(`"data":`+a) + "," + newCloudEvent(`"data":[`+b+`,{}]`) + "]":               "a@1 b@1 !@1",
		"\n" + encodeJSONString(a+"\n"+b) + "\n" + newCloudEvent(`"data":`+encodeJSONString("["+c+"]")): "a@2 b@2 c@3",
	}
}()

func TestBatchRecordsDecodeIndependently(t *testing.T) {
	for body, expected := range summaryByBatch {
		records := decodeAndVerify(t, monthlyRules, body)
		require.Equal(t, expected, summarizeRecords(records), body)
		scanned, err := collectRecords(monthlyRules.Scan(iotest.OneByteReader(strings.NewReader(body))))
		require.NoError(t, err)
		require.Equal(t, records, scanned)
	}
}

func TestIDsAreExact(t *testing.T) {
	for written, expected := range map[string]string{
		"42": "42", "42.0": "42", "1e3": "1000", "-7": "-7", `"007"`: "007", `"42.0"`: "42.0",
		"123456789012345678901234567891": "123456789012345678901234567891",
		`"Zoë \ud83d\ude00"`:             "Zoë 😀",
	} {
		require.Equal(t, expected, decodeAndVerify(t, monthlyRules, replaceInEvent(`"acc-42"`, written))[0].Request.AccountID)
	}
}

func TestInvalidDescriptionIsSanitized(t *testing.T) {
	record := decodeAndVerify(t, monthlyRules, addMembers(`"description":"a\u0007b`+"\xff"+strings.Repeat("é", 2000)+`"`))[0]
	require.NoError(t, record.Err)
	require.Equal(t, "a b\ufffd"+strings.Repeat("é", 996), record.Request.Description)
}

func TestRulesDetermineRequiredFields(t *testing.T) {
	rules := Rules{Scope: "shop", Identity: ByOrder, PeriodKind: Month, FirstPeriod: "Nov 2026"}
	err := decodeAndVerify(t, rules, validEvent)[0].Err
	require.ErrorIs(t, err, ErrBeforeFirstPeriod)
	for _, setting := range []string{"EHBILLING_IDENTITY=order", "EHBILLING_FIRST_PERIOD=2026-11", "EHBILLING_CURRENCY=event"} {
		require.ErrorContains(t, err, setting)
	}
	record := decodeAndVerify(t, rules, `{"orderId":7,"billingPeriod":"2026-11","amountCents":0,"currency":"JPY","stripeCustomerId":"cus_1","paymentMethodId":"pm_1","unitsConsumed":0}`)[0]
	require.Equal(t, ChargeRequest{
		ChargeID: rules.ChargeID("7", "2026-11"), OrderID: "7", Period: "2026-11",
		Currency: "jpy", CustomerID: "cus_1", PaymentMethodID: "pm_1", Units: new(int64(0)),
	}, record.Request)
}

func TestRecordSizeLimit(t *testing.T) {
	sized := func(size int) string { return addMembers(`"x":"` + strings.Repeat("x", size-len(validEvent)-7) + `"`) }
	body := "[" + sized(MaxRecordBytes) + ",\n" + sized(MaxRecordBytes+1) + "," + newEventForAccount("b") + "]"
	records := monthlyRules.DecodeMessage([]byte(body), nil)
	require.Equal(t, "acc-42@1 !@2 b@2", summarizeRecords(records))
	require.Len(t, records[1].Raw, MaxRecordBytes+1)

	scanned, err := collectRecords(monthlyRules.Scan(strings.NewReader(body)))
	require.Len(t, scanned, 1)
	require.EqualError(t, err, "line 2: the record is over the limit of 1 MiB")
}

func TestAnEventWithTooManyRecordsIsOneDeadLetterThatScanCanSplit(t *testing.T) {
	full := "[" + validEvent + strings.Repeat(",0", maxRecords-1) + "]"
	require.Len(t, monthlyRules.DecodeMessage([]byte(full), nil), maxRecords)

	over := full + "{}"
	for _, body := range []string{over, encodeJSONString(over)} {
		require.Equal(t, []Record{{Raw: []byte(body), Err: errTooManyRecords, Line: 1}}, monthlyRules.DecodeMessage([]byte(body), nil))
	}
	scanned, err := collectRecords(monthlyRules.Scan(strings.NewReader(over)))
	require.NoError(t, err)
	require.Len(t, scanned, maxRecords+1)
}

func TestScanStreamsAnArrayLargerThanItsBuffer(t *testing.T) {
	const count = 600
	record := addMembers(`"x":"` + strings.Repeat("x", 9000) + `"`)
	file := strings.NewReader("[" + strings.Repeat(record+",\n", count-1) + record + "]")
	var records []Record
	for record, err := range monthlyRules.Scan(file) {
		require.NoError(t, err)
		if records = append(records, record); len(records) == 1 {
			require.Positive(t, file.Len(), "the whole file was read before the first record")
		}
	}
	require.Len(t, records, count)
	for i, actual := range records {
		require.Equal(t, Record{Raw: []byte(record), Request: validRequest, Line: i + 1}, actual)
	}
}

func TestScanReadsUTF16AndReportsReadErrors(t *testing.T) {
	utf16, err := textunicode.UTF16(textunicode.LittleEndian, textunicode.UseBOM).NewEncoder().String(newEventForAccount("Zoë") + "\r\n" + validEvent)
	require.NoError(t, err)
	records, err := collectRecords(monthlyRules.Scan(strings.NewReader(utf16)))
	require.NoError(t, err)
	require.Equal(t, "Zoë@1 acc-42@2", summarizeRecords(records))

	_, err = collectRecords(monthlyRules.Scan(io.MultiReader(strings.NewReader(validEvent), iotest.ErrReader(io.ErrUnexpectedEOF))))
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
}

func TestTruncatedLineDoesNotAffectOtherLines(t *testing.T) {
	line := addMembers(`"tags":["a\"}",{"b":[1]}],"description":"{x"`)
	for cut := 1; cut < len(line); cut++ {
		body := newEventForAccount("a") + "\n" + line[:cut] + "\n" + newEventForAccount("b") + "\n" + line[:cut] + "\n" + newEventForAccount("c")
		require.Equal(t, "a@1 !@2 b@3 !@4 c@5", summarizeRecords(decodeAndVerify(t, monthlyRules, body)), body)
	}
}

func TestRandomlyWrappedRequestsRoundTrip(t *testing.T) {
	rng := rand.New(rand.NewPCG(2026, 10))
	alphabet := []rune("ab\"\\{}[],:\n é株😀")
	var build func(depth int) (string, []ChargeRequest)
	build = func(depth int) (string, []ChargeRequest) {
		if depth == 0 {
			request := validRequest
			request.AccountID = fmt.Sprintf("<%c%c>", alphabet[rng.IntN(len(alphabet))], alphabet[rng.IntN(len(alphabet))])
			request.AmountMinor = rng.Int64N(1e12)
			request.ChargeID = monthlyRules.ChargeID(request.AccountID, request.Period)
			return string(request.JSON()), []ChargeRequest{request}
		}
		text, requests := build(depth - 1)
		switch rng.IntN(4) {
		case 0:
			return encodeJSONString(text), requests
		case 1:
			return newCloudEvent(`"data":` + text), requests
		case 2:
			return newCloudEvent(`"data_base64":"` + encodeBase64(text) + `"`), requests
		}
		other, more := build(depth - 1)
		return "[" + text + ",\n" + other + "]", append(requests, more...)
	}
	for range 300 {
		body, expected := build(rng.IntN(5))
		var actual []ChargeRequest
		for _, record := range decodeAndVerify(t, monthlyRules, body) {
			actual = append(actual, record.Request)
		}
		require.Equal(t, expected, actual, body)
	}
}

func TestDecodeInvariantsOnCorruptInput(t *testing.T) {
	rng := rand.New(rand.NewPCG(7, 11))
	parts := []string{validEvent, validEvent, encodeJSONString(validEvent), "{", "}", "[", "]", ",", "\n", "\n", "\r", " ", `"`, `\`, `"x":`, "1", bom, `{"specversion":1,"data":`}
	for range 5000 {
		var body strings.Builder
		for range rng.IntN(12) {
			body.WriteString(parts[rng.IntN(len(parts))])
		}
		decodeAndVerify(t, monthlyRules, body.String())
	}
}

func TestParseIntegerMatchesBigRat(t *testing.T) {
	rng := rand.New(rand.NewPCG(9, 9))
	for range 3000 {
		text := fmt.Sprintf("%d.%0*de%d", rng.Int64N(1<<rng.IntN(63)), rng.IntN(4), rng.IntN(3)*50, rng.IntN(30)-8)
		expected, _ := new(big.Rat).SetString(text)
		actual, err := parseInteger(text)
		require.Equal(t, expected.IsInt() && expected.Num().IsInt64(), err == nil, text)
		if err == nil {
			require.Equal(t, expected.Num().Int64(), actual, text)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, body := range producerForms {
		f.Add(body)
	}
	for body := range summaryByBatch {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		decodeAndVerify(t, monthlyRules, body)
	})
}

func BenchmarkDecode(b *testing.B) {
	body := []byte(addMembers(`"unitsConsumed":1200`))
	b.ReportAllocs()
	for b.Loop() {
		monthlyRules.DecodeMessage(body, nil)
	}
}

func BenchmarkScan(b *testing.B) {
	const count = 100_000
	file := bytes.Repeat([]byte(validEvent+"\n"), count)
	for b.Loop() {
		for _, err := range monthlyRules.Scan(bytes.NewReader(file)) {
			if err != nil {
				b.Fatal(err)
			}
		}
	}
	b.ReportMetric(float64(b.N*count)/b.Elapsed().Seconds(), "records/s")
}
