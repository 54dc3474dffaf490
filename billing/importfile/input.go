package importfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"

	"golang.org/x/text/runes"
	"golang.org/x/text/transform"

	"github.com/ehbilling/ehbilling/billing/event"
)

// An inputFile is a file of events or a CSV file, converted to UTF-8.
type inputFile struct {
	text io.Reader
	head []byte // the first headBytes bytes; valid until text is read
}

func openInputFile(f io.Reader) (inputFile, error) {
	text := bufio.NewReaderSize(event.NewUTF8Reader(f), headBytes)
	head, err := text.Peek(headBytes)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return inputFile{}, fmt.Errorf("read the file: %w", err)
	case bytes.HasPrefix(head, []byte("PK\x03\x04")), bytes.HasPrefix(head, []byte("\xd0\xcf\x11\xe0")):
		return inputFile{}, errors.New("the file is a workbook or an archive: save it as CSV UTF-8")
	case event.IsFramed(head):
	case bytes.IndexByte(head, 0) >= 0:
		return inputFile{}, errors.New("the file contains NUL bytes: save it as UTF-8 text")
	case bytes.Count(head, []byte("\r")) > 2*bytes.Count(head, []byte("\n")):
		// Excel's "CSV (Macintosh)" ends rows with CR alone, which encoding/csv does not support.
		toLF := runes.Map(func(c rune) rune {
			if c == '\r' {
				return '\n'
			}
			return c
		})
		return inputFile{transform.NewReader(text, toLF), bytes.ReplaceAll(head, []byte("\r"), []byte("\n"))}, nil
	}
	return inputFile{text, head}, nil
}

func (f inputFile) containsEvents() bool {
	return event.IsFramed(f.head) || event.LooksLikeEvents(f.head)
}

// scanEvents streams the file's records through convert, and prefixes each record error with its line.
func (f inputFile) scanEvents(rules event.Rules, convert func(event.Fields) (event.ChargeRequest, error)) iter.Seq2[event.Record, error] {
	return func(yield func(event.Record, error) bool) {
		for record, err := range rules.ScanFields(f.text, convert) {
			if errors.Is(record.Err, event.ErrIgnored) {
				record.Err = fmt.Errorf("%w: %w", ErrRowSkipped, record.Err)
			}
			if record.Err != nil {
				record.Err = event.WrapWithLine(record.Line, record.Err)
			}
			if !yield(record, err) {
				return
			}
		}
	}
}
