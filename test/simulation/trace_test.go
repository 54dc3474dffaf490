package simulation

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ehbilling/ehbilling/test/stripesim"
)

// trace records the events and violations of a run, because goroutine scheduling can make a second run of the
// same seed differ. Entries are formatted only when the trace is printed.
type trace struct {
	startTime time.Time

	mu         sync.Mutex
	entries    []traceEntry
	violations []string
}

type traceEntry struct {
	at            time.Time
	actor, format string
	args          []any
}

func (t *trace) logf(actor, format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.entries = append(t.entries, traceEntry{time.Now(), actor, format, args})
}

func (t *trace) recordViolation(kind violation, format string, args ...any) {
	text := string(kind) + ": " + fmt.Sprintf(format, args...)
	t.logf("FAILURE", "%s", text)
	if *onlyViolation != "" && *onlyViolation != string(kind) {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.violations = append(t.violations, text)
}

func (t *trace) hasViolations() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.violations) > 0
}

const maxTraceEntries = 600

// formatTrace returns the violations, the plan and the events in time order. Charge ids are replaced by account
// and period.
func (s *simulation) formatTrace() string {
	entries := slices.Clone(s.entries)
	var names []string
	for _, m := range s.messages {
		entries = append(entries, traceEntry{s.startTime.Add(m.at), "producer", "sends to partition %d: %q", []any{m.partition, m.body}})
		for _, record := range m.records {
			if request := record.Request; record.Err == nil {
				names = append(names, request.ChargeID, request.AccountID+"/"+request.Period)
			}
		}
	}
	for _, r := range s.stripe.Requests(stripesim.Match{}) {
		entries = append(entries, traceEntry{r.At, r.Caller, "%s %s %s %s: %d after %s, replayed %t", []any{
			r.Op, r.Charge, r.Customer, r.Intent, r.Status, max(0, r.Answered.Sub(r.At)).Round(time.Millisecond), r.Replayed,
		}})
	}
	for _, a := range s.stripe.Attempts() {
		entries = append(entries, traceEntry{a.At, "stripe", "attempts a payment of %d for %s %s, with final status %s", []any{a.Amount, a.Charge, a.Intent, a.Status}})
	}
	slices.SortStableFunc(entries, func(a, b traceEntry) int { return a.at.Compare(b.at) })

	var text strings.Builder
	fmt.Fprintf(&text, "%s\n%+v\n", strings.Join(s.violations, "\n"), s.plan)
	for _, l := range entries[:min(len(entries), maxTraceEntries)] {
		fmt.Fprintf(&text, "%8.3f %-8s %s\n", l.at.Sub(s.startTime).Seconds(), l.actor, fmt.Sprintf(l.format, l.args...))
	}
	return strings.NewReplacer(append(names, `\"`, "")...).Replace(text.String())
}
