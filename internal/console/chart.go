package console

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/internal/output"
)

const (
	minBars = 12
	maxBars = 48
	day     = 24 * time.Hour
)

// A chart is a histogram of charges by the time received, stacked by current state. Its coordinates
// are percentages, so that the bars scale with the page and the labels do not.
type chart struct {
	Step                  string
	AxisMax, AxisMidpoint int64
	From, To              string
	Bars                  []bar
}

type bar struct {
	X, Width percent
	Label    string
	Segments []segment
}

// newChart requires hours in ascending order.
func newChart(hours []ledger.HourTotal) chart {
	if len(hours) == 0 {
		return chart{}
	}
	first, last := hours[0].Hour.UTC(), hours[len(hours)-1].Hour.UTC()
	step, stepName := chooseStep(last.Sub(first))
	first, last = first.Truncate(step), last.Truncate(step)
	buckets := make([]groupCounts, max(minBars, int(last.Sub(first)/step)+1))
	first = last.Add(-step * time.Duration(len(buckets)-1))

	var maxCount int64
	for _, hour := range hours {
		bucket := &buckets[hour.Hour.Sub(first)/step]
		bucket[getStateGroup(hour.State)] += hour.Charges
		maxCount = max(maxCount, bucket.sumCharges())
	}
	layout := "2 Jan 15:04"
	if step >= day {
		layout = "2 Jan 2006"
	}
	top := roundUp(maxCount)
	c := chart{Step: stepName, AxisMax: top, AxisMidpoint: top / 2, From: first.Format(layout), To: last.Format(layout)}
	barPitch := 100 / percent(len(buckets))
	for i, bucket := range buckets {
		b := bar{X: barPitch * (percent(i) + 0.15), Width: barPitch * 0.7, Segments: bucket.layOutSegments(top)}
		var parts []string
		for j, s := range b.Segments {
			b.Segments[j].Start = 100 - s.Start - s.Size // SVG's y axis points down
			parts = append(parts, output.FormatNumber(s.Charges)+" "+strings.ToLower(s.Name))
		}
		if parts != nil {
			b.Label = first.Add(step*time.Duration(i)).Format(layout) + ": " + strings.Join(parts, ", ")
			c.Bars = append(c.Bars, b)
		}
	}
	return c
}

func chooseStep(span time.Duration) (time.Duration, string) {
	minStep := span / (maxBars - 2) // either end may fall in the middle of a step
	switch {
	case minStep <= time.Hour:
		return time.Hour, "hour"
	case minStep <= 6*time.Hour:
		return 6 * time.Hour, "6 hours"
	case minStep <= day:
		return day, "day"
	}
	step := minStep.Truncate(day) + day
	return step, fmt.Sprintf("%d days", int(step/day))
}

// roundUp returns a round, even number of at minStep n, for the top of the axis.
func roundUp(n int64) int64 {
	unit := 2 * int64(math.Pow10(int(math.Log10(float64(max(n/4, 1))))))
	return max(1, (n+unit-1)/unit) * unit
}
