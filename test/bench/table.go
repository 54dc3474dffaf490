package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"text/tabwriter"
)

// ratio compares a variant's primary metric with that of the first variant.
type ratio struct {
	name    string
	compute func(first, other float64) float64
}

var (
	throughputSpeedup = ratio{"speedup of ehbilling", func(first, other float64) float64 { return first / other }}
	latencySpeedup    = ratio{throughputSpeedup.name, func(first, other float64) float64 { return other / first }}
	percentOfFirst    = ratio{"% of the first column", func(first, other float64) float64 { return 100 * other / first }}
)

type cell struct{ metric, variant string }

// table holds the value of each metric in each run.
type table struct {
	metrics []string // in the order of their first report
	values  map[cell][]float64
}

func (t *table) add(metric, variant string, value float64) {
	if t.values == nil {
		t.values = map[cell][]float64{}
	}
	if !slices.Contains(t.metrics, metric) {
		t.metrics = append(t.metrics, metric)
	}
	t.values[cell{metric, variant}] = append(t.values[cell{metric, variant}], value)
}

func (t *table) computeMedian(metric string, v variant) float64 {
	return computeQuantile(t.values[cell{metric, v.name}], 0.5)
}

func (t *table) print(out io.Writer, s scenario) {
	w := tabwriter.NewWriter(out, 0, 0, 3, ' ', tabwriter.AlignRight)
	defer w.Flush()
	printRow := func(title string, text func(variant) string) {
		for _, v := range s.variants {
			fmt.Fprint(w, text(v), "\t")
		}
		fmt.Fprintln(w, "  ", title)
	}
	printRow("", func(v variant) string { return v.name })
	for i, metric := range t.metrics {
		printRow(metric, func(v variant) string { return formatNumber(t.computeMedian(metric, v)) })
		if i == 0 && s.ratio.compute != nil {
			printRow(s.ratio.name, func(v variant) string {
				return formatNumber(s.ratio.compute(t.computeMedian(metric, s.variants[0]), t.computeMedian(metric, v)))
			})
		}
	}
}

// computeQuantile returns the nearest-rank quantile q of values, or NaN if values is empty.
func computeQuantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(values))
	return sorted[int(math.Ceil(q*float64(len(sorted))))-1]
}

// formatNumber formats value with about three significant digits, or as a dash if it is NaN or infinite.
func formatNumber(value float64) string {
	switch {
	case math.IsNaN(value) || math.IsInf(value, 0):
		return "-"
	case value >= 100:
		return strconv.FormatFloat(value, 'f', 0, 64)
	default:
		return strconv.FormatFloat(value, 'g', 3, 64)
	}
}
