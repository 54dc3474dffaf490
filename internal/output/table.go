package output

import (
	"bufio"
	"strings"

	"github.com/mattn/go-runewidth"
)

const (
	// sizingRows is the number of rows buffered to compute the column widths.
	// A wider cell in a later row widens its column from that row on; no cell is truncated.
	sizingRows = 500
	// A cell wider than maxColumnWidth overflows, and does not widen its column.
	maxColumnWidth = 60
	columnGap      = 2
)

// cellWidth measures text in terminal columns. Unlike the default condition, it does not depend on the locale.
var cellWidth = runewidth.Condition{StrictEmojiNeutral: true}

type tableEncoder struct {
	w          *bufio.Writer
	alignRight []bool
	widths     []int
	pending    [][]string // the header and first rows, until the columns are sized
	sized      bool
}

func (e *tableEncoder) writeRow(values []any) error {
	cells := make([]string, len(values))
	for i, value := range values {
		cells[i] = formatCell(value)
	}
	e.pending = append(e.pending, cells)
	if !e.sized && len(e.pending) <= sizingRows {
		return nil
	}
	e.sized = true
	return e.flushRows()
}

func (e *tableEncoder) finish(complete bool) error {
	if !complete && !e.sized && len(e.pending) == 1 {
		return nil // after an error, a header alone would look like an empty result
	}
	return e.flushRows()
}

func (e *tableEncoder) flushRows() error {
	for _, cells := range e.pending {
		for i, text := range cells {
			if columns := cellWidth.StringWidth(text); columns <= maxColumnWidth {
				e.widths[i] = max(e.widths[i], columns)
			}
		}
	}
	for _, cells := range e.pending {
		if _, err := e.w.WriteString(e.formatLine(cells)); err != nil {
			return err
		}
	}
	e.pending = e.pending[:0]
	return nil
}

func (e *tableEncoder) formatLine(cells []string) string {
	var line strings.Builder
	for i, text := range cells {
		before, after := 0, max(0, e.widths[i]-cellWidth.StringWidth(text))
		if e.alignRight[i] {
			before, after = after, before
		}
		line.WriteString(strings.Repeat(" ", before))
		line.WriteString(text)
		line.WriteString(strings.Repeat(" ", after+columnGap))
	}
	return strings.TrimRight(line.String(), " ") + "\n"
}
