package selector

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/ehbilling/ehbilling/billing/event"
)

// ParsePeriodOrMonth is ParsePeriod that, with daily periods, also accepts a month, which stands for its days.
func ParsePeriodOrMonth(kind event.PeriodKind, text Text, now time.Time) (string, error) {
	period, err := ParsePeriod(kind, text, now)
	if err != nil && kind == event.Day {
		if month, monthErr := ParsePeriod(event.Month, text, now); monthErr == nil {
			return month, nil
		}
	}
	return period, err
}

// IsMonthOfDays reports whether a result of ParsePeriodOrMonth stands for several periods.
func IsMonthOfDays(kind event.PeriodKind, period string) bool {
	return period != "" && len(period) < len(kind.Layout())
}

// ParsePeriodRange parses the inclusive bounds --from and --to, either of which may be empty.
func ParsePeriodRange(kind event.PeriodKind, fromText, toText Text, now time.Time) (from, to string, err error) {
	parseBound := func(flag string, text Text) (string, error) {
		period, err := ParsePeriodOrMonth(kind, text, now)
		if err != nil {
			err = Error{errors.New(strings.Replace(err.Error(), "--period", flag, 1))}
		}
		return period, err
	}
	if from, err = parseBound("--from", fromText); err != nil {
		return "", "", err
	}
	if to, err = parseBound("--to", toText); err == nil && to != "" && from > to && !strings.HasPrefix(from, to) {
		err = Error{fmt.Errorf("invalid range: --from %s is after --to %s", from, to)}
	}
	return from, to, err
}
