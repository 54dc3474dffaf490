package output

import (
	"encoding/csv"
	"io"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

type csvEncoder struct {
	w     *csv.Writer
	cells []string
}

func newCSVEncoder(w io.Writer, headers []string) *csvEncoder {
	e := &csvEncoder{w: csv.NewWriter(w), cells: make([]string, len(headers))}
	_ = e.w.Write(headers) // finish returns any write error
	return e
}

func (e *csvEncoder) writeRow(values []any) error {
	for i, value := range values {
		e.cells[i] = escapeFormula(formatCell(value))
	}
	return e.w.Write(e.cells)
}

func (e *csvEncoder) finish(bool) error {
	e.w.Flush()
	return e.w.Error()
}

// Some spreadsheets also treat the full-width signs as the start of a formula.
const formulaSigns = "-=+@＝＋－＠"

var (
	negativeNumber = regexp.MustCompile(`^-\d+(\.\d+)?$`)
	// Where the list separator is a semicolon, a spreadsheet starts a new cell after each.
	formulaAfterSemicolon = regexp.MustCompile(`;([\s"]*[` + formulaSigns + `])`)
)

// escapeFormula inserts an apostrophe before any text that a spreadsheet would evaluate as a formula.
func escapeFormula(text string) string {
	if text == "" {
		return text
	}
	if strings.Contains(text, ";") {
		text = formulaAfterSemicolon.ReplaceAllString(text, ";'$1")
	}
	if text[0] >= '0' && text[0] <= '9' || text[0] >= 'A' && text[0] <= 'z' {
		return text
	}
	first, _ := utf8.DecodeRuneInString(strings.TrimLeftFunc(text, unicode.IsSpace))
	if strings.ContainsRune(formulaSigns, first) && !negativeNumber.MatchString(text) {
		return "'" + text
	}
	return text
}
