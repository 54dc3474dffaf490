package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/postgres"
)

func TestFinanceReportsWithDailyPeriods(t *testing.T) {
	t.Parallel()
	database := postgres.New(t)
	operator := shell{"DATABASE_URL=" + database.URL(), "CURRENCY=usd", "PERIOD_KIND=day"}
	operator.requireExit(t, exitOK, "migrate")
	var file strings.Builder
	for i, day := range []string{"2026-09-30", "2026-10-01", "2026-10-01", "2026-10-31", "2026-11-01"} {
		fmt.Fprintf(&file, `{"accountId":"acc-%d","billingPeriod":%q,"amountCents":%d,"stripeCustomerId":"cus_%[1]d"}`+"\n", i, day, 100000*(i+1))
	}
	operator.requireExitWithInput(t, exitOK, file.String(), "charges", "import", "-")
	require.NoError(t, database.Exec(t.Context(),
		"UPDATE charges SET state = 'succeeded', intent_id = 'pi_1', reason = '', reason_code = '' WHERE account_id = 'acc-1'",
		"UPDATE charges SET refunded_minor = 50000 WHERE account_id = 'acc-1'",
		"UPDATE charges SET state = 'failed', paid_at = NULL WHERE account_id IN ('acc-2', 'acc-4')",
		"UPDATE charges SET created_at = now() - interval '45 days' WHERE account_id = 'acc-2'"))

	rows, _ := operator.requireExitWithInput(t, exitOK, "", "report", "--from", "2026-10", "--to", "Oct 2026", "-o", "csv")
	require.Equal(t, []string{
		"billingPeriod,currency,billedCents,collectedCents,refundedCents,netCents,paidElsewhereCents,outstandingCents",
		"2026-10-01,usd,500000,200000,50000,150000,0,300000",
		"2026-10-31,usd,400000,0,0,0,400000,0",
	}, strings.Fields(rows))
	require.Regexp(t, `2026-10 +9,000.00 USD +2,000.00 USD +500.00 USD +1,500.00 USD +4,000.00 USD +3,000.00 USD`,
		operator.requireExit(t, exitOK, "report", "--period", "2026-10"))
	require.Contains(t, operator.requireExit(t, exitOK, "charges", "list", "--period", "2026-10"), "3 charges for 8,500.00 USD, net of refunds.")

	aging, _ := operator.requireExitWithInput(t, exitOK, "", "report", "--aging", "-o", "csv")
	require.Equal(t, []string{"ageDays,charges,outstandingCents,currency", "0-30,1,500000,usd", "31-60,1,300000,usd"}, strings.Fields(aging))

	require.Contains(t, operator.requireExit(t, exitUsage, "report", "--from", "2026-11", "--to", "2026-10-31"), "is after --to")
	require.Contains(t, operator.requireExit(t, exitUsage, "report", "--to", "soon"), "--to")
	require.Contains(t, operator.requireExit(t, exitUsage, "report", "--period", "2026-10", "--expect", "-"), "one day")
}
