package ledger

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger/internal/db"
)

// Total is the count and sum of the charges with one state and currency.
type Total struct {
	State       billing.State
	Currency    string
	Charges     int64
	AmountMinor int64
}

// GetTotals returns the totals of period, of a month's days, or of all periods if it is empty. It reads precomputed rows, not the charges.
func (l *Ledger) GetTotals(ctx context.Context, period string) ([]Total, error) {
	rows, err := l.queries.GetTotals(ctx, period)
	totals := make([]Total, len(rows))
	for i, row := range rows {
		totals[i] = Total{billing.State(row.State), row.Currency, row.Charges, row.AmountMinor}
	}
	slices.SortFunc(totals, compareTotals)
	return totals, err
}

// GetTotalsByPeriod is GetTotals for each period of an inclusive range. An empty bound is open, and a month stands for its days.
func (l *Ledger) GetTotalsByPeriod(ctx context.Context, from, to string) (map[string][]Total, error) {
	rows, err := l.queries.GetTotalsByPeriod(ctx, db.GetTotalsByPeriodParams{FromPeriod: from, ToPeriod: to})
	totals := map[string][]Total{}
	for _, row := range rows {
		totals[row.Period] = append(totals[row.Period], Total{billing.State(row.State), row.Currency, row.Charges, row.AmountMinor})
	}
	return totals, err
}

func compareTotals(a, b Total) int {
	return cmp.Or(slices.Index(billing.States, a.State)-slices.Index(billing.States, b.State), cmp.Compare(a.Currency, b.Currency))
}

// CompactTotals implements billing.ControlStore.
func (l *Ledger) CompactTotals(ctx context.Context) error {
	return errors.Join(l.queries.CompactTotals(ctx), l.queries.CompactRefundTotals(ctx), l.compactDuplicates(ctx))
}

// Summary is the state of the whole ledger, for status, the console and metrics.
type Summary struct {
	billing.Controls

	Totals               []Total
	OpenDeadLetters      int64
	NotificationsWaiting int64
	// Differences is the number of differences that the last comparison with Stripe found.
	Differences int
	// OldestInProgressAt is when the oldest pending or prepared charge began its attempt, or zero if there is none.
	OldestInProgressAt time.Time
}

// GetSummary reads the state of the whole ledger.
func (l *Ledger) GetSummary(ctx context.Context) (s Summary, err error) {
	if s.Controls, err = l.GetControls(ctx); err != nil {
		return s, err
	}
	if s.Totals, err = l.GetTotals(ctx, ""); err != nil {
		return s, err
	}
	backlog, err := l.queries.GetBacklog(ctx)
	s.OpenDeadLetters, s.NotificationsWaiting = backlog.OpenDeadLetters, backlog.Notifications
	s.Differences, s.OldestInProgressAt = int(backlog.Differences), backlog.OldestInProgressAt
	return s, err
}

// HasOverdueCharges reports whether the time of a scheduled retry, or the end of a future_period hold, has passed.
func (l *Ledger) HasOverdueCharges(ctx context.Context) (bool, error) {
	return l.queries.HasOverdueCharges(ctx)
}

// HourTotal is the current Total of the charges that were created in one hour.
type HourTotal struct {
	Total

	Hour time.Time
}

// GetHourlyTotals returns the totals of period, or of all periods if it is empty, for each hour from since, oldest first.
func (l *Ledger) GetHourlyTotals(ctx context.Context, period string, since time.Time) ([]HourTotal, error) {
	rows, err := l.queries.GetHourlyTotals(ctx, db.GetHourlyTotalsParams{Period: period, Since: since})
	totals := make([]HourTotal, len(rows))
	for i, row := range rows {
		totals[i] = HourTotal{Total{billing.State(row.State), row.Currency, row.Charges, row.AmountMinor}, row.Hour}
	}
	return totals, err
}

// ListPeriods returns the periods that have a charge, latest first.
func (l *Ledger) ListPeriods(ctx context.Context) ([]string, error) {
	return l.queries.ListPeriods(ctx)
}
