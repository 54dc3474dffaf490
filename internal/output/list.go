package output

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"reflect"
	"strconv"
	"strings"
	"time"
)

// Format is the value of an --output flag. The zero value prints a table.
type Format string

// The output formats.
const (
	Table Format = "table"
	JSON  Format = "json"
	CSV   Format = "csv"
)

// Set implements pflag.Value.
func (f *Format) Set(text string) error {
	switch format := Format(strings.ToLower(strings.TrimSpace(text))); format {
	case Table, JSON, CSV:
		*f = format
		return nil
	}
	return errors.New("expected table, json or csv")
}

// String implements pflag.Value.
func (f *Format) String() string { return string(cmp.Or(*f, Table)) }

// Type implements pflag.Value.
func (*Format) Type() string { return "table|json|csv" }

// A Column is one field of rows of type T.
type Column[T any] struct {
	// Name is the JSON member and the CSV header. Without one, the column is only in the table.
	Name string
	// Title is the table's heading. Without one, the column is omitted from the table.
	Title string
	// Value returns text, a number, a bool, a time or a pointer to one. Nil and
	// the zero time are null in JSON and empty elsewhere.
	Value func(*T) any
	// Right aligns the column to the right in the table.
	Right bool
}

// An encoder writes rows of normalized values in one format. The underlying bufio.Writer retains the first write error.
type encoder interface {
	writeRow(values []any) error
	finish(complete bool) error
}

// WriteList streams rows to w. If rows yields an error, the earlier rows are written and a JSON array
// is left unterminated, so that a parser cannot accept the partial output.
func WriteList[T any](w io.Writer, format Format, columns []Column[T], rows iter.Seq2[T, error]) error {
	var selected []Column[T]
	var headers []string
	var alignRight []bool
	for _, column := range columns {
		header := column.Title
		if format == JSON || format == CSV {
			header = column.Name
		}
		if header != "" {
			selected, headers, alignRight = append(selected, column), append(headers, header), append(alignRight, column.Right)
		}
	}

	buffer := bufio.NewWriterSize(w, 64<<10)
	var enc encoder
	switch format {
	case JSON:
		enc = &jsonEncoder{w: buffer, names: headers}
	case CSV:
		enc = newCSVEncoder(buffer, headers)
	default:
		enc = &tableEncoder{w: buffer, alignRight: alignRight, widths: make([]int, len(headers)), pending: [][]string{headers}}
	}

	var listErr error
	values := make([]any, len(selected))
	var row T // declared once, because it escapes to the heap
	for row, listErr = range rows {
		if listErr != nil {
			break
		}
		for i, column := range selected {
			values[i] = normalizeValue(column.Value(&row))
		}
		if listErr = enc.writeRow(values); listErr != nil {
			break
		}
	}
	return cmp.Or(listErr, enc.finish(listErr == nil), buffer.Flush())
}

// IterateRows adapts a slice for WriteList.
func IterateRows[T any](rows []T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for _, row := range rows {
			if !yield(row, nil) {
				return
			}
		}
	}
}

// normalizeValue dereferences pointers, and converts times and named string types to strings.
func normalizeValue(value any) any {
	switch v := value.(type) {
	case nil, string, int64, int, bool:
		return value
	case time.Time:
		if v.IsZero() {
			return nil
		}
		return v.UTC().Format(time.RFC3339)
	}
	v := reflect.ValueOf(value)
	switch {
	case v.Kind() == reflect.String:
		return v.String()
	case v.Kind() != reflect.Pointer:
		return value
	case v.IsNil():
		return nil
	}
	return normalizeValue(v.Elem().Interface())
}

// formatCell formats a normalized value as one escaped line.
func formatCell(value any) string {
	switch v := value.(type) {
	case nil:
		return ""
	case string:
		return EscapeText(v)
	case int64:
		return strconv.FormatInt(v, 10)
	case bool:
		return strconv.FormatBool(v)
	}
	return EscapeText(fmt.Sprint(value))
}
