package console

import (
	"fmt"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/internal/report"
)

// Charts show four groups of states, because a color for each state would be unreadable.
const (
	paid = iota
	inProgress
	unpaid
	closed
)

// A group's ColorClass is a CSS class in console.css.
type group struct{ Name, ColorClass string }

var groups = [...]group{
	paid: {"Paid", "success"}, inProgress: {"In progress", "info"}, unpaid: {"Not paid", "warning"}, closed: {"Canceled or skipped", "neutral"},
}

func getStateGroup(state billing.State) int {
	switch state {
	case billing.Succeeded, billing.PaidElsewhere:
		return paid
	case billing.Pending, billing.Prepared, billing.Processing:
		return inProgress
	case billing.Canceled, billing.Skipped:
		return closed
	default:
		return unpaid
	}
}

// groupCounts counts charges by group.
type groupCounts [len(groups)]int64

func (counts groupCounts) sumCharges() (sum int64) {
	for _, charges := range counts {
		sum += charges
	}
	return sum
}

// A segment is one group's part of a bar. Start and Size are percentages of the chart.
type segment struct {
	group

	Charges     int64
	Start, Size percent
}

type percent float64

func (p percent) String() string { return fmt.Sprintf("%.2f%%", float64(p)) }

// layOutSegments stacks the groups on a scale where axisMax charges are 100%.
func (counts groupCounts) layOutSegments(axisMax int64) []segment {
	var segments []segment
	var start percent
	for i, charges := range counts {
		if charges > 0 {
			size := percent(100 * float64(charges) / float64(axisMax))
			segments, start = append(segments, segment{groups[i], charges, start, size}), start+size
		}
	}
	return segments
}

type progress struct {
	Paid, Charges int64
	Segments      []segment
}

func newProgress(totals []report.Total) progress {
	var counts groupCounts
	for _, total := range totals {
		counts[getStateGroup(total.State)] += total.Charges
	}
	return progress{Paid: counts[paid], Charges: counts.sumCharges(), Segments: counts.layOutSegments(counts.sumCharges())}
}
