package console

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/selector"
	"github.com/ehbilling/ehbilling/internal/access"
	"github.com/ehbilling/ehbilling/internal/report"
	"github.com/ehbilling/ehbilling/processor"
)

// overviewPage loads the ledger and the source independently, so that it shows one while the other is unavailable.
type overviewPage struct {
	Ledger          ledgerView
	Source          sourceView
	ReadinessErrors []string
	Caller          access.Caller
}

type ledgerView struct {
	report.Status

	Error *pageError
	// Unpaid counts, across all periods, the charges that need action before they can be paid.
	Unpaid []unpaidCharges

	// AwaitingApproval is true if a charge of Period awaits approval.
	AwaitingApproval bool
	Period           report.Period
	Periods          []string
	Progress         progress
	Chart            chart
}

type unpaidCharges struct {
	State       billing.State
	Charges     int64
	Description string
}

type sourceView struct {
	Configured   bool
	Error        string
	Partitions   []processor.PartitionStatus
	Lag, Unowned string
}

// IsHealthy reports whether every check that the console can make has passed.
func (p overviewPage) IsHealthy() bool {
	return p.Ledger.Error == nil && !p.Ledger.Health.IsImpaired() && p.Source.Error == "" && p.Source.Unowned == "" && len(p.ReadinessErrors) == 0
}

// JoinOutstandingStates returns the value of the state selector for the outstanding charges.
func (ledgerView) JoinOutstandingStates() string {
	return strings.Join(billing.ToStrings(report.OutstandingStates), ",")
}

func (c *console) loadOverview(ctx context.Context, r *http.Request) (any, error) {
	page := overviewPage{Caller: access.GetCaller(ctx)}
	if c.ReadinessErrors != nil {
		page.ReadinessErrors = c.ReadinessErrors()
	}
	var sourceLoad sync.WaitGroup
	sourceLoad.Go(func() { page.Source = c.loadSourceView(ctx) })
	if err := c.loadLedgerView(ctx, getParameter(r, "period"), &page.Ledger); err != nil {
		page.Ledger = ledgerView{Error: new(toPageError(err))}
	}
	sourceLoad.Wait()
	page.ReadinessErrors = slices.DeleteFunc(page.ReadinessErrors, page.Ledger.Health.HasError) // those are listed with the instance's name
	if err := page.Ledger.Error; err != nil && !err.IsOutage() {
		return nil, *err
	}
	return page, nil
}

func (c *console) loadSourceView(ctx context.Context) sourceView {
	if c.Partitions == nil {
		return sourceView{}
	}
	partitions, err := c.Partitions(ctx)
	if err != nil {
		_, detail := access.ClassifyError(err)
		return sourceView{Configured: true, Error: detail}
	}
	lag, unowned := report.DescribeBacklog(partitions)
	return sourceView{Configured: true, Partitions: partitions, Lag: lag, Unowned: unowned}
}

func (c *console) loadLedgerView(ctx context.Context, period string, v *ledgerView) (err error) {
	if err := c.Ledger.CheckSchema(ctx); err != nil {
		return err
	}
	if v.Status, err = report.LoadStatus(ctx, c.Ledger); err != nil {
		return err
	}
	v.Unpaid = countUnpaid(v.Totals)

	if period, v.Periods, err = c.choosePeriod(ctx, period); err != nil || len(v.Periods) == 0 {
		return err
	}
	v.Period.Period = cmp.Or(period, report.SelectDefaultPeriod(v.Periods, time.Now()))
	if err := v.Period.LoadTotals(ctx, c.Ledger); err != nil {
		return err
	}
	filter, err := new(selector.Charges{
		States: []billing.State{billing.Held}, ReasonCodes: []billing.ReasonCode{billing.ReasonAwaitingApproval}, Period: selector.Text(v.Period.Period),
	}).BuildFilter(v.Settings.PeriodKind)
	if err != nil {
		return err
	}
	awaiting, err := ledger.CollectRows(c.Ledger.ListCharges(ctx, filter, ledger.Range{Limit: 1}))
	if v.AwaitingApproval = len(awaiting) > 0; err != nil {
		return err
	}
	hours, err := c.Ledger.GetHourlyTotals(ctx, v.Period.Period, time.Time{})
	v.Progress, v.Chart = newProgress(v.Period.Totals), newChart(hours)
	return err
}

// choosePeriod parses text as a billing period, and returns it with the ledger's periods, latest first. choices includes period.
func (c *console) choosePeriod(ctx context.Context, text string) (period string, choices []string, err error) {
	if choices, err = c.Ledger.ListPeriods(ctx); err != nil || text == "" || slices.Contains(choices, text) {
		return text, choices, err
	}
	controls, err := c.Ledger.GetControls(ctx)
	if err != nil {
		return "", nil, err
	}
	if period, err = selector.ParsePeriodOrMonth(controls.Settings.PeriodKind, selector.Text(text), time.Now()); err != nil {
		return "", nil, err
	}
	if !slices.Contains(choices, period) {
		choices = append(choices, period)
	}
	return period, choices, nil
}

// countUnpaid requires the totals of each state to be adjacent, as the ledger returns them.
func countUnpaid(totals []report.Total) []unpaidCharges {
	var counts []unpaidCharges
	for _, total := range totals {
		if getStateGroup(total.State) != unpaid {
			continue
		}
		if len(counts) == 0 || counts[len(counts)-1].State != total.State {
			counts = append(counts, unpaidCharges{State: total.State, Description: report.DescribeState(total.State, "")})
		}
		counts[len(counts)-1].Charges += total.Charges
	}
	return counts
}
