package importfile

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing/event"
)

const csvHeader = "accountId,billingPeriod,amountCents,stripeCustomerId\n"

const validEvent = `{"accountId":"acc-42","billingPeriod":"2026-10","amountCents":9900,"stripeCustomerId":"cus_123"}`

var (
	monthlyRules = event.Rules{Scope: "default", Identity: event.ByAccount, PeriodKind: event.Month, Currency: "usd"}
	validRequest = event.ChargeRequest{
		ChargeID: "chg_49c227eba17c31e91b0dcd59e45f8edb", AccountID: "acc-42", Period: "2026-10",
		AmountMinor: 9900, Currency: "usd", CustomerID: "cus_123",
	}
)

// importText reads file under a FirstPeriod that is later than every record, which an import must ignore.
func importText(file, period string) (records []event.Record, err error) {
	rules := monthlyRules
	rules.FirstPeriod = "2027-01"
	for record, err := range ReadRecords(rules, strings.NewReader(file), period) {
		if err != nil {
			return records, err
		}
		records = append(records, record)
	}
	return records, nil
}

func replaceInEvent(old, replacement string) string {
	return strings.Replace(validEvent, old, replacement, 1)
}

// summarizeRecords formats each record as account@line, with - for a skipped row and ! for an invalid one.
func summarizeRecords(records []event.Record) string {
	var words []string
	for _, record := range records {
		name := record.Request.AccountID
		if errors.Is(record.Err, ErrRowSkipped) {
			name = "-"
		} else if record.Err != nil {
			name = "!"
		}
		words = append(words, fmt.Sprint(name, "@", record.Line))
	}
	return strings.Join(words, " ")
}

var importForms = map[string]string{
	"events":       validEvent,
	"quoted event": strconv.Quote(validEvent),
	"plain":        csvHeader + "acc-42,2026-10,9900,cus_123",
	"Macintosh":    strings.ReplaceAll(csvHeader, "\n", "\r") + "acc-42,2026-10,9900,cus_123\r",
	"German Excel": bom + "sep=;\r\n[Intern] Abrechnung;;;\r\n;;;\r\nAccount ID;Period;Amount;Customer\r\nacc-42;01.10.2026 00:00;99,00 $;cus_123\r\n;;;\r\n",
	"tabs":         "Account\tNote\tMonth\tAmount (USD)\tCustomer ID\nacc-42\t\tOct 2026\t99\tcus_123\n",
	"padded":       "account_id, billing_period, amount_cents, stripe_customer_id,,\n" + `"=""acc-42""", 2026-10 , "9,900", cus_123,,`,
	"Dashboard": "id,Amount,Amount Refunded,Currency,Status,Customer ID,amount (metadata),account_id (metadata),ehbilling_account (metadata),period (metadata)\n" +
		"ch_1,99.00,0.00,usd,Paid,cus_123,1,,acc-42,2026-10\n",
	"own export": "id,state,accountId,orderId,billingPeriod,amountCents,amount,currency,stripeCustomerId,paymentIntentId,reason,paidAt\n" +
		"chg_1,paid_elsewhere,acc-42,,2026-10,9900,99.00,usd,cus_123,,,\n",
}

func TestEveryImportFormGivesSameRequest(t *testing.T) {
	for name, file := range importForms {
		t.Run(name, func(t *testing.T) {
			records, err := importText(file, "")
			require.NoError(t, err)
			require.Len(t, records, 1)
			require.NoError(t, records[0].Err)
			require.Equal(t, validRequest, records[0].Request)
			require.Equal(t, validRequest, monthlyRules.DecodeMessage(records[0].Raw, nil)[0].Request)
		})
	}
}

func TestImportSkipsUnpaidRows(t *testing.T) {
	records, err := importText(`Payments

Account,Amount,Customer,Status,ehbilling_scope (metadata)
a,1,cus_1,Paid
b,,,Failed
'=c,1,cus_1,Partially Refunded,default

Account,Amount,Customer,Status,ehbilling_scope (metadata)
d,1,cus_1,Paid,other
e,1,cus_1,processing
f,1,cus_1,bezahlt
Total,5`, "2026-10")
	require.NoError(t, err)
	require.Equal(t, "a@4 -@5 =c@6 -@9 !@10 !@11 -@12", summarizeRecords(records))
}

func TestImportNamesLineAndColumnOfEveryError(t *testing.T) {
	records, err := importText(`account,period,Amount,customer,currency,note
1.23E+15,Oct-26,"1,234",Ada
a,10/1/2026,€5,cus_1,,"two
lines"
b,2026-10,5,cus_1,euro
c,2026-10,5,cus_1,usd,one,two
d,2026-10,5,"cu"s
e,2026-10,5,cus_1
`, "")
	require.NoError(t, err)
	require.Equal(t, "!@2 !@3 !@5 !@6 !@7 e@8", summarizeRecords(records))
	for i, errs := range [][]string{
		{`line 2, column 1 ("account"): "1.23E+15" was rewritten`, `column 2 ("period"): "Oct-26" is ambiguous`, `column 3 ("Amount"): "1,234" is ambiguous`, `column 4 ("customer"): "Ada"`},
		{`line 3, column 2 ("period"): "10/1/2026" is ambiguous`, `column 3 ("Amount"): "€5" is not an amount in USD`},
		{`line 5, column 5 ("currency"): "euro"`},
		{"line 6, column 7: the row has more cells"},
		{`line 7, column 4 ("customer"): extraneous or missing "`},
	} {
		for _, message := range errs {
			require.ErrorContains(t, records[i].Err, message)
		}
	}

	records, err = importText("// exported\n"+validEvent+"\n"+replaceInEvent("9900", "-1"), "")
	require.NoError(t, err)
	require.Equal(t, "!@1 acc-42@2 !@3", summarizeRecords(records))
	require.EqualError(t, records[2].Err, `line 3: amountCents "-1" is negative`)
}

func TestDefaultPeriodReplacesMissingAndAmbiguousPeriods(t *testing.T) {
	for cell, expected := range map[string]string{
		"": "2026-10", "Oct-26": "2026-10", "10/1/2026": "2026-10", "01/10/2026 00:00": "2026-10",
		"2026-09": "2026-09", "1/1/2026": "2026-01", "Sep-26": "",
	} {
		records, err := importText(csvHeader+"a,"+cell+",1,cus_1", "Oct 2026")
		require.NoError(t, err)
		require.Equal(t, expected, records[0].Request.Period, cell)
	}
	records, err := importText(replaceInEvent(`"2026-10"`, "null"), "2026-10")
	require.NoError(t, err)
	require.Equal(t, validRequest, records[0].Request)
}

func TestUnusableImportFile(t *testing.T) {
	for file, reason := range map[string]string{
		"":                          "no header",
		"a,2026-10,1,cus_1":         "no header",
		"PK\x03\x04":                "save it as CSV",
		"a\x00c\x00":                "NUL",
		"Title\naccountId,Amount\n": "line 2: the header has no column for billingPeriod (or give --period), nor for stripeCustomerId",
		csvHeader + `"` + strings.Repeat("x", 2*event.MaxRecordBytes): "line 2: the record is over the limit",
	} {
		_, err := importText(file, "")
		require.ErrorContains(t, err, reason)
	}
	_, err := importText(csvHeader, "soon")
	require.ErrorContains(t, err, `--period "soon"`)
}

func TestReadIDs(t *testing.T) {
	for _, file := range []string{
		"b\r\n\r\n 007 \r\nb",
		"# due in October\n\"007\",\nb\n",
		"ID\n007\nb\n",
		"```text\n007\nb\n```\n",
		"```csv\naccountId,name\n007,Ada\nb,Bo\n```\n",
		"Accounts\n007\nb\n",
		"Report\nid;Name;Account ID;Period\n1;Ada, Inc;007;Oct-26\n2;Bo;b;\nTotal;2;;\n",
		`[{"account_id":"b"},` + replaceInEvent("acc-42", "007") + "]",
	} {
		ids, err := ReadIDs(monthlyRules, strings.NewReader(file))
		require.NoError(t, err, file)
		require.Equal(t, []string{"007", "b"}, ids, file)
	}
	for file, reason := range map[string]string{
		"accountId\n":              "contains no accountId",
		"a\nb,c\n":                 "line 2, column 1: the line has several values",
		"a\n1.23E+15\n":            "line 2, column 1: \"1.23E+15\" was rewritten",
		"id,orderId\n1,2\n":        "no column for accountId",
		`{"orderId":"o"}`:          "line 1: accountId is missing",
		strings.Repeat("{}\n", 50): "and more",
	} {
		_, err := ReadIDs(monthlyRules, strings.NewReader(file))
		require.ErrorContains(t, err, reason)
	}
}

func FuzzImport(f *testing.F) {
	for _, file := range importForms {
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file string) {
		records, _ := importText(file, "2026-10")
		for _, record := range records {
			if record.Err != nil {
				require.ErrorContains(t, record.Err, "line ")
			} else {
				require.Equal(t, record.Request, monthlyRules.DecodeMessage(record.Request.JSON(), nil)[0].Request)
			}
		}
		ids, err := ReadIDs(monthlyRules, strings.NewReader(file))
		require.Equal(t, err == nil, len(ids) > 0)
	})
}
