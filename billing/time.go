package billing

import "time"

// TimeRange is the times from From up to, but not including, To. A zero bound is open.
type TimeRange struct{ From, To time.Time }

// MinTime returns the earlier of two times.
func MinTime(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

// MaxTime returns the later of two times.
func MaxTime(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
