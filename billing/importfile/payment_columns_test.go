package importfile

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing/event/jq"
)

func importOneRow(t *testing.T, header, cells string) (int64, error) {
	t.Helper()
	records, err := importText("accountId,stripeCustomerId,"+header+"\nacc-1,cus_1,"+cells+"\n", "2026-10")
	require.NoError(t, err)
	require.Len(t, records, 1)
	return records[0].Request.AmountMinor, records[0].Err
}

func TestUnambiguousPaidRowsAreImported(t *testing.T) {
	for _, row := range [][2]string{
		{"id,Amount,Captured", "ch_1,25,TRUE"}, {"amount", "25"}, {"id,amount", "pi_1,25.00"}, {"id,amount,currency", "ch_1,2500,jpy"},
		{"id,amountMajor", "ch_1,25"}, {"id,amountCents,amount_captured", "ch_1,2500,2500"}, {"Amount,Paid", "25,2026-11-02"},
		{"Amount,Unpaid,Failed,Capture Status", "25,false,0,captured"}, {"Amount,Status,Decline Reason", "25,Paid,insufficient_funds"},
		{"Amount,Invoice Status,Dispute Status,failure_code", "25,paid,pending,"}, {"Amount,Paid", "25,succeeded"},
		{"amountCents,unitsConsumed", "2500.0,0.5"}, {"Amount,receiptEmail", "25,none"},
		{"Description,Amount", `27" monitor,25`}, {"Description,Amount", `the "Pro" plan,"25.00"`},
	} {
		amount, err := importOneRow(t, row[0], row[1])
		require.NoError(t, err, row)
		require.EqualValues(t, 2500, amount, row)
	}
}

func TestUnpaidOrAmbiguousRowsAreErrors(t *testing.T) {
	for row, message := range map[[2]string]string{
		{"Amount,Captured,Status", "25,FALSE,Paid"}:            `line 2, column 4 ("Captured"): "FALSE" means that the row is unpaid`,
		{"Amount,paid", "25,no"}:                               "unpaid",
		{"Amount,Paid", "25,Failed"}:                           "unpaid",
		{"Amount,Captured", "25,pending"}:                      "unpaid",
		{"Amount,Paid", "25,Not paid"}:                         "unpaid",
		{"Amount,Succeeded", "25,false"}:                       "unpaid",
		{"Amount,Status,Unpaid", "25,Paid,TRUE"}:               "unpaid",
		{"Amount,uncaptured", "25,1"}:                          "unpaid",
		{"Amount,Status,Capture Status", "25,Paid,Uncaptured"}: "unpaid",
		{"Amount,Invoice Status", "25,open"}:                   "unpaid",
		{"Amount,charge_status", "25,failed"}:                  "unpaid",
		{"Amount,Status,State", "25,Paid,declined"}:            "unpaid",
		{"Amount,failure_code", "25,card_declined"}:            "unpaid",
		{"Amount,Paid", "25,"}:                                 "is empty",
		{"amountCents,amount_captured", "2500,0"}:              "unpaid",
		{"Amount,Amount Paid", "25,$0.00"}:                     "unpaid",
		{"id,amount", "py_1,2500"}:                             "name the column amountCents for minor units, or amountMajor",
		{"AMOUNT,AMOUNT_REFUNDED", "2500,0"}:                   "is ambiguous",
		{"amountCents", "25.00"}:                               "amountMajor",
		{"Description,Amount,Note", `27" screen,25,"cut`}:      "bare",
	} {
		_, err := importOneRow(t, row[0], row[1])
		require.ErrorContains(t, err, message, row)
		require.NotErrorIs(t, err, ErrRowSkipped, row)
	}
	_, err := importOneRow(t, "Amount,Captured,Status", "25,false,Failed")
	require.ErrorIs(t, err, ErrRowSkipped)
}

func TestSupplementInAnExportIsSkipped(t *testing.T) {
	_, err := importOneRow(t, "amountCents,state,adjustedChargeId", "300,succeeded,chg_1")
	require.ErrorIs(t, err, ErrRowSkipped)
}

func TestBareQuotesDoNotAffectOtherRows(t *testing.T) {
	records, err := importText("Account,Amount,Customer,Description\na,1,cus_1,3\" disk\n\nb,2,cus_1,\"two\nlines\"\nc,3,cus_1,5\" disk", "2026-10")
	require.NoError(t, err)
	require.Equal(t, "a@2 b@4 c@6", summarizeRecords(records))
	require.Equal(t, `5" disk`, records[2].Request.Description)
}

func TestRowWithoutIDHasOnlyThatError(t *testing.T) {
	records, err := importText("accountId (metadata),Amount,Customer ID,Status\n,9.00,,Pending\n,9.00,,Failed\n", "2026-10")
	require.NoError(t, err)
	require.ErrorIs(t, records[0].Err, ErrMissingID)
	require.ErrorContains(t, records[0].Err, "--skip-without-id")
	require.ErrorIs(t, records[1].Err, ErrRowSkipped)
}

func TestMappingAppliesToFilesOfEvents(t *testing.T) {
	rules, file := monthlyRules, `{"bill":`+validEvent+"}\n"+`{"login":1}`
	var err error
	rules.Mapping, err = jq.Compile(".bill // empty")
	require.NoError(t, err)
	ids, err := ReadIDs(rules, strings.NewReader(file))
	require.NoError(t, err)
	require.Equal(t, []string{"acc-42"}, ids)
	var errs []error
	for record, err := range ReadRecords(rules, strings.NewReader(file), "") {
		require.NoError(t, err)
		errs = append(errs, record.Err)
	}
	require.Len(t, errs, 2)
	require.NoError(t, errs[0])
	require.ErrorIs(t, errs[1], ErrRowSkipped)
}

func TestErasedRowsOfAnExportAreSkipped(t *testing.T) {
	for _, file := range []string{
		"accountId,stripeCustomerId,amountCents\n[erased],[erased],100\nacc-42,cus_1,100\n",
		"\n" + `{"accountId":"[erased]","stripeCustomerId":"[erased]","amountCents":100}` + "\n" + validEvent,
	} {
		records, err := importText(file, "2026-10")
		require.NoError(t, err)
		require.Equal(t, "-@2 acc-42@3", summarizeRecords(records))
		ids, err := ReadIDs(monthlyRules, strings.NewReader(file))
		require.NoError(t, err)
		require.Equal(t, []string{"acc-42"}, ids)
	}
}
