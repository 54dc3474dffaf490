package report

import "time"

// SelectDefaultPeriod returns the latest period that has begun in UTC, or else the earliest.
// periods must be sorted latest first, and not be empty.
func SelectDefaultPeriod(periods []string, now time.Time) string {
	today := now.UTC().Format(time.DateOnly) // a month sorts before each of its days
	for _, period := range periods {
		if period <= today {
			return period
		}
	}
	return periods[len(periods)-1]
}
