package selector

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
)

// ParseTimeRange parses the bounds of a reconciliation. A month or date in to is included. An unset bound is the zero time.
func ParseTimeRange(from, to string, now time.Time) (timeRange billing.TimeRange, err error) {
	const formats = "a month (2026-10), a date (2026-10-31), a time (2026-10-31T18:00:00Z) or an age (7d, 36h)"
	var ok bool
	if from != "" && !strings.EqualFold(from, "all") {
		if timeRange.From, _, ok = parseInterval(from, now); !ok {
			return timeRange, Error{fmt.Errorf("--from %q: expected all, %s", from, formats)}
		}
	}
	if to != "" && !strings.EqualFold(to, "now") {
		if _, timeRange.To, ok = parseInterval(to, now); !ok {
			return timeRange, Error{fmt.Errorf("--to %q: expected %s", to, formats)}
		}
	}
	if timeRange.From.After(now) || !timeRange.To.IsZero() && !timeRange.From.Before(timeRange.To) {
		return timeRange, Error{fmt.Errorf("invalid range: --from %s must be before --to %s and not in the future", from, cmp.Or(to, "now"))}
	}
	return timeRange, nil
}

// parseInterval returns the start and end of a month or day. For an instant, both are that instant in whole seconds, as Stripe stores it.
func parseInterval(text string, now time.Time) (start, end time.Time, ok bool) {
	age, err := parseDuration(text)
	if err == nil {
		start = now.Add(-age.Abs()).Truncate(time.Second)
		return start, start, true
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04Z07:00", "2006-01-02T15:04"} {
		if start, err = time.Parse(layout, strings.Replace(strings.TrimSuffix(text, " UTC"), " ", "T", 1)); err == nil {
			start = start.Truncate(time.Second)
			return start, start, true
		}
	}
	if day, err := event.Day.Parse(text); err == nil {
		start = event.Day.Start(day)
		return start, start.AddDate(0, 0, 1), true
	}
	month, err := event.Month.Parse(text)
	start = event.Month.Start(month)
	return start, start.AddDate(0, 1, 0), err == nil
}
