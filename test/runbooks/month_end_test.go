package runbooks

import (
	"encoding/csv"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/stack"
)

func TestMonthEnd(t *testing.T) { runMonthEnd(t, 2000) }

func runMonthEnd(t *testing.T, count int) {
	t.Helper()
	o := newOperator(t, nil)
	usages := stack.NewUsages("m", count)
	accounts := []string{"Account,Name"}
	for _, usage := range usages {
		accounts = append(accounts, usage.Account+`,"Example, Inc."`)
	}
	expectFlags := " --period 2026-10 --expect " + o.writeFile("accounts.csv", accounts)
	missing, sent := usages[:3], usages[3:]
	o.StartInstance("a")
	o.StartInstance("b")

	watchResults := make(chan stack.Result, 1)
	go func() {
		result, _ := o.Exec(t.Context(), stack.Command{Args: strings.Fields("report --watch" + expectFlags)})
		watchResults <- result
	}()
	o.Publish(sent...)
	o.RequireChargedOnce()

	report := o.runCommand("report"+expectFlags, 1, formatTotal(sent), "No charge for 3 of")
	require.True(t, strings.HasSuffix(report, fmt.Sprintf(":\n  %s\n  %s\n  %s\n", missing[0].Account, missing[1].Account, missing[2].Account)))
	o.Publish(missing...)
	o.RequireChargedOnce()
	watch := <-watchResults
	t.Logf("$ ehbilling report --watch\n%s%s", watch.Stderr, watch.Stdout)
	require.NoError(t, watch.Err())
	require.Contains(t, watch.Stderr, fmt.Sprintf("%d succeeded for %s", count, formatTotal(usages)))
	require.Contains(t, watch.Stdout, "No charge is missing")

	o.runCommand("reconcile --repair", 0, "0 differences")
	rows, err := csv.NewReader(strings.NewReader(o.runCommand("charges list --period 2026-10 --state succeeded,paid_elsewhere --output csv", 0, formatTotal(usages)))).ReadAll()
	require.NoError(t, err)
	require.Len(t, rows, 1+count)
	var total int64
	for _, formatRow := range rows[1:] {
		cents, err := strconv.ParseInt(strings.Replace(formatRow[slices.Index(rows[0], "amount")], ".", "", 1), 10, 64)
		require.NoError(t, err)
		total += cents
	}
	require.Equal(t, o.ComparePayments().PaidMinor["usd"], total)
}
