package billing

import (
	"strings"
	"time"

	"github.com/ehbilling/ehbilling/billing/event"
)

// GetOriginSource returns the SOURCE of an origin of the form SOURCE/PARTITION#SEQUENCE@TIME, and "" for any other text.
func GetOriginSource(origin string) string {
	if source, _, found := strings.CutLast(origin, "/"); found {
		return source
	}
	return ""
}

// maxBacklogAge is how long an event without an enqueued time is assumed to have waited. It is three quarters of the
// shortest period, so that the payment for the previous period, about one period before the event, does not match.
var maxBacklogAge = map[event.PeriodKind]time.Duration{event.Month: 21 * 24 * time.Hour, event.Day: 18 * time.Hour}

// EstimateEnqueuedAt returns the time in an event's origin, or the zero time if the source gave none.
// If the origin has only an upper bound, written as <TIME, it returns that bound less maxBacklogAge.
func EstimateEnqueuedAt(origin string, kind event.PeriodKind) time.Time {
	text, isUpperBound := strings.CutPrefix(origin[strings.LastIndexByte(origin, '@')+1:], "<")
	enqueuedAt, err := time.Parse(time.RFC3339Nano, text)
	if err != nil || enqueuedAt.Unix() <= 0 {
		return time.Time{}
	}
	if isUpperBound {
		return enqueuedAt.Add(-maxBacklogAge[kind])
	}
	return enqueuedAt
}
