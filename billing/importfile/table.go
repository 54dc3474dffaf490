package importfile

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/ehbilling/ehbilling/billing/event"
)

const (
	// The header must be within the first headBytes bytes and headLines lines.
	headBytes = 64 << 10
	headLines = 50

	separators = ",;\t|"
	bom        = "\ufeff"
)

// A table is the layout of a CSV file.
type table struct {
	separator  rune
	headerLine int // 0 if there is no header
	header     []string
	columns    columnMap
}

// findTable selects as the header the line and separator that give the most known
// columns. This skips title lines and Excel's sep= line.
func (f inputFile) findTable(mapHeader func(header []string) columnMap) table {
	best, candidates, lineNumber := table{separator: ','}, separators, 0
	for line := range bytes.Lines(f.head) {
		if lineNumber++; lineNumber > headLines {
			break
		}
		if declared := separatorLinePattern.FindSubmatch(line); declared != nil && lineNumber == 1 {
			candidates = string(declared[1])
			best.separator, best.headerLine = rune(candidates[0]), 1
		}
		for _, separator := range candidates {
			header, err := newCSVReader(bytes.NewReader(line), separator).Read()
			if found := mapHeader(header); err == nil && found.countKinds() > best.columns.countKinds() {
				best = table{separator, lineNumber, header, found}
			}
		}
	}
	return best
}

var separatorLinePattern = regexp.MustCompile(`(?i)^"?sep=([` + separators + `])`)

// newCSVReader parses quotes strictly: with LazyQuotes, one stray quote would merge the following rows into one cell.
func newCSVReader(text io.Reader, separator rune) *csv.Reader {
	reader := csv.NewReader(text)
	reader.Comma = separator
	reader.FieldsPerRecord = -1
	reader.TrimLeadingSpace = separator != '\t' // it would also trim empty cells
	return reader
}

// parseBareQuotes parses one row in which an unquoted cell contains a quote, as in 19" rack.
// It returns nil if the row ends inside a quoted cell.
func parseBareQuotes(rowText []byte, separator rune) []string {
	const nextRow = "\nnext"
	reader := newCSVReader(strings.NewReader(string(rowText)+nextRow), separator)
	reader.LazyQuotes = true
	rows, err := reader.ReadAll()
	if err != nil || len(rows) != 2 {
		return nil
	}
	return rows[0]
}

// A row is the cells of one CSV row, or the error from parsing it.
type row struct {
	line  int
	cells []string
	err   error
}

func (r row) getCell(column int) string {
	if column >= len(r.cells) {
		return ""
	}
	return r.cells[column]
}

// scanRows yields the rows below the header, skipping empty rows and copies of the header.
func (t table) scanRows(text io.Reader) iter.Seq2[row, error] {
	return func(yield func(row, error) bool) {
		// The limit is reset for each row. 2*headBytes allows for what the readers buffer.
		limited := &io.LimitedReader{R: text, N: 2 * headBytes}
		lines := bufio.NewReaderSize(limited, headBytes)
		for range t.headerLine {
			if _, err := lines.ReadSlice('\n'); err != nil && !errors.Is(err, io.EOF) {
				yield(row{}, fmt.Errorf("read the file: %w", err))
				return
			}
		}
		var unparsed bytes.Buffer // what reader has buffered
		reader, header := newCSVReader(io.TeeReader(lines, &unparsed), t.separator), unescapeCells(slices.Clone(t.header))
		for lineCount := 0; ; {
			limited.N = event.MaxRecordBytes + 2*headBytes
			start := reader.InputOffset()
			cells, err := reader.Read()
			rowText := unparsed.Next(int(reader.InputOffset() - start))
			if errors.Is(err, csv.ErrBareQuote) {
				if lenientCells := parseBareQuotes(rowText, t.separator); lenientCells != nil {
					cells, err = lenientCells, nil
				}
			}
			next := row{line: t.headerLine, cells: unescapeCells(cells)}
			if parseErr, ok := errors.AsType[*csv.ParseError](err); ok {
				next.line += parseErr.StartLine
				next.err = t.wrapCellError(next.line, len(cells), parseErr.Err)
				err = nil
			} else if err == nil {
				next.line += lineCount + 1 + bytes.Count(rowText[:len(rowText)-len(bytes.TrimLeft(rowText, "\r\n"))], []byte("\n"))
			}
			lineCount += bytes.Count(rowText, []byte("\n"))
			switch {
			case reader.InputOffset()-start > event.MaxRecordBytes:
				err = event.WrapWithLine(next.line, event.ErrRecordTooLong)
			case errors.Is(err, io.EOF):
				return
			case err == nil && next.err == nil && (len(next.cells) == 0 || slices.Equal(next.cells, header)):
				continue
			case next.err == nil && t.header != nil && len(next.cells) > len(t.header):
				next.err = t.wrapCellError(next.line, len(t.header), fmt.Errorf(
					"the row has more cells than the header: put quotes around a value that contains %q", t.separator))
			}
			if !yield(next, err) || err != nil {
				return
			}
		}
	}
}

// wrapCellError prefixes err with its position. The column argument is 0-based; the message is 1-based.
func (t table) wrapCellError(line, column int, err error) error {
	name := ""
	if column < len(t.header) && t.header[column] != "" {
		name = " (" + event.Quote(t.header[column]) + ")"
	}
	return fmt.Errorf("line %d, column %d%s: %w", line, column+1, name, err)
}

// unescapeCells removes the two spreadsheet escapes for text, ="007" and '=x,
// and drops trailing empty cells.
func unescapeCells(cells []string) []string {
	used := 0
	for i, cell := range cells {
		cell = strings.TrimSpace(strings.TrimPrefix(cell, bom))
		switch {
		case len(cell) > 2 && strings.HasPrefix(cell, `="`) && strings.HasSuffix(cell, `"`):
			cell = cell[2 : len(cell)-1]
		case len(cell) > 1 && cell[0] == '\'' && strings.ContainsAny(cell[1:2], "=+-@"):
			cell = cell[1:]
		}
		if cells[i] = cell; cell != "" {
			used = i + 1
		}
	}
	return cells[:used]
}

// A spreadsheet or data frame that treats an id as a number writes 1.23E+15, 1001.0 or 1,001.
var reformattedIDPattern = regexp.MustCompile(`^(?:\d(?:[.,]\d+)?[Ee]\+\d+|\d+[.,]0+|\d{1,3}(?:,\d{3})+)$`)

func validateCellID(id string) error {
	if reformattedIDPattern.MatchString(id) {
		return fmt.Errorf("%s was rewritten as a number, and may have lost digits: export the column as text", event.Quote(id))
	}
	return event.ValidateID(id)
}

// scanRecords streams the table's rows through convert.
func (t table) scanRecords(text io.Reader, convert func(row) (event.ChargeRequest, error)) iter.Seq2[event.Record, error] {
	return func(yield func(event.Record, error) bool) {
		for r, err := range t.scanRows(text) {
			record := event.Record{Line: r.line, Err: r.err}
			if err == nil && r.err == nil {
				if request, err := convert(r); err != nil {
					record.Err = err
				} else {
					record.Request, record.Raw = request, request.JSON()
				}
			}
			if !yield(record, err) {
				return
			}
		}
	}
}
