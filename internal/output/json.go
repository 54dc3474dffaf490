package output

import (
	"bufio"
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"io"
	"strconv"
)

// jsonEncoder writes an array with one object on each line.
type jsonEncoder struct {
	w      *bufio.Writer
	names  []string
	opened bool
	line   []byte
}

func (e *jsonEncoder) writeRow(values []any) error {
	start := ",\n{"
	if !e.opened {
		start, e.opened = "[\n{", true
	}
	e.line = append(e.line[:0], start...)
	for i, value := range values {
		if i > 0 {
			e.line = append(e.line, ',')
		}
		e.line = append(append(append(e.line, '"'), e.names[i]...), `":`...) // names are identifiers
		var err error
		if e.line, err = appendValue(e.line, value); err != nil {
			return err
		}
	}
	e.line = append(e.line, '}')
	_, err := e.w.Write(e.line)
	return err
}

// appendValue encodes the common values directly, because json.Marshal would take most of an export's time.
func appendValue(line []byte, value any) ([]byte, error) {
	switch v := value.(type) {
	case nil:
		return append(line, "null"...), nil
	case int64:
		return strconv.AppendInt(line, v, 10), nil
	case bool:
		return strconv.AppendBool(line, v), nil
	case string:
		if isPrintableASCII(v) {
			return jsontext.AppendQuote(line, v)
		}
	}
	encoded, err := marshalEscaped(value)
	return append(line, encoded...), err
}

func (e *jsonEncoder) finish(complete bool) error {
	var err error
	switch {
	case complete && e.opened:
		_, err = e.w.WriteString("\n]\n")
	case complete:
		_, err = e.w.WriteString("[]\n")
	case e.opened:
		err = e.w.WriteByte('\n')
	}
	return err
}

// WriteObject prints one value as indented JSON.
func WriteObject(w io.Writer, value any) error {
	encoded, err := marshalEscaped(value, jsontext.WithIndent("  "), json.Deterministic(true))
	if err != nil {
		return err
	}
	_, err = w.Write(append(encoded, '\n'))
	return err
}

// marshalEscaped encodes value, and also escapes the control characters that JSON allows unescaped. The decoded text is the same.
func marshalEscaped(value any, options ...json.Options) ([]byte, error) {
	encoded, err := json.Marshal(value, append(options, jsontext.AllowInvalidUTF8(true))...)
	if err != nil {
		return nil, fmt.Errorf("write JSON: %w", err)
	}
	needsEscape := func(r rune) bool { return r > '~' && isControlRune(r) }
	if !bytes.ContainsFunc(encoded, needsEscape) {
		return encoded, nil
	}
	var escaped []byte
	for _, r := range string(encoded) {
		if needsEscape(r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = append(escaped, string(r)...)
		}
	}
	return escaped, nil
}
