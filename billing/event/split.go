package event

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
)

const (
	// MaxRecordBytes limits one record, one envelope or one CSV row.
	// A file of records may be of any size.
	MaxRecordBytes = 1 << 20
	maxDepth       = 64

	// lookaheadBytes is enough to see what follows a record of the maximum size.
	lookaheadBytes = 2 * MaxRecordBytes
	bom            = "\ufeff"
	whitespace     = " \t\r\n"
)

// ErrRecordTooLong is the error of a record larger than MaxRecordBytes.
var ErrRecordTooLong = errors.New("the record is over the limit of 1 MiB")

// A splitter splits text into segments, each one record or one run of malformed
// text. A JSON parser cannot do this, because it cannot resume after an error.
// The splitter only finds the boundaries; parseSegment validates the content.
//
// Invariant: splitting a segment again yields that one segment, so a dead letter
// can be replayed from its bytes.
type splitter struct {
	unread []byte
	file   io.Reader // nil once unread contains the rest of the input
	buffer []byte

	newlineCount int
	indent       int  // of the current line
	pastIndent   bool // a character other than indentation was read on this line
	arrayDepth   int  // arrays open at the current position
	// A malformed segment may include the closing brackets of the enclosing arrays.
	afterMalformed bool
}

// readSegment returns a segment that is valid until the next call, or io.EOF.
func (s *splitter) readSegment() (segment []byte, line int, err error) {
	if err := s.skipSeparators(); err != nil {
		return nil, 0, err
	}
	line = s.newlineCount + 1
	if len(s.unread) == 0 {
		if s.arrayDepth == 0 || s.afterMalformed {
			return nil, 0, io.EOF
		}
		s.arrayDepth = 0
		return []byte("["), line, nil // an unclosed array: the input may be truncated
	}
	size := measureValue(s.unread, s.arrayDepth > 0)
	if size == 0 || !isRecordBoundary(s.unread[size:], s.arrayDepth > 0) {
		size = measureMalformed(s.unread, s.indent)
		s.afterMalformed = true
	}
	segment, s.unread = s.unread[:size:size], s.unread[size:]
	s.newlineCount += bytes.Count(segment, []byte("\n"))
	s.pastIndent = true
	return segment, line, nil
}

// skipSeparators skips whitespace, commas and the brackets of record arrays.
func (s *splitter) skipSeparators() error {
	for {
		if err := s.fillBuffer(); err != nil || len(s.unread) == 0 {
			return err
		}
		size := 1
		switch c := s.unread[0]; {
		case c == '\n':
			s.newlineCount++
			s.indent, s.pastIndent = 0, false
		case c == ' ' || c == '\t':
			if !s.pastIndent {
				s.indent++
			}
		case c == '\r' || c == ',':
		case c == ']':
			s.arrayDepth = max(0, s.arrayDepth-1)
		case c == '[' && opensBatch(s.unread):
			s.arrayDepth++
			s.pastIndent, s.afterMalformed = true, false
		case hasPrefix(s.unread, bom): // also occurs between concatenated files
			size = len(bom)
		default:
			return nil
		}
		s.unread = s.unread[size:]
	}
}

func (s *splitter) fillBuffer() error {
	if s.file == nil || len(s.unread) >= lookaheadBytes {
		return nil
	}
	if s.buffer == nil {
		s.buffer = make([]byte, 2*lookaheadBytes)
	}
	size := copy(s.buffer, s.unread)
	// io.ReadFull would return io.ErrUnexpectedEOF both for a short file and for a truncated stream.
	for size < len(s.buffer) && s.file != nil {
		n, err := s.file.Read(s.buffer[size:])
		size += n
		if errors.Is(err, io.EOF) {
			s.file = nil
		} else if err != nil {
			return fmt.Errorf("read events: %w", err)
		}
	}
	s.unread = s.buffer[:size]
	return nil
}

func hasPrefix(text []byte, prefix string) bool {
	return len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix
}

// LooksLikeEvents reports whether head, the start of a file, is JSON events and not CSV.
func LooksLikeEvents(head []byte) bool {
	start := bytes.TrimLeft(head, whitespace+bom)
	if hasPrefix(start, `"`) {
		// A quoted CSV cell may also start with a bracket, but only JSON escapes quotes with a backslash.
		return startsQuotedJSON(start) && bytes.Contains(start, []byte(`\"`))
	}
	return startsRecord(start) || recordLinePattern.Match(start)
}

// recordLinePattern matches an event below a malformed first line. In a CSV cell the quote would be doubled.
var recordLinePattern = regexp.MustCompile(`(?m)^\s*\{\s*"\w`)

// startsRecord reports whether text starts with an object, a batch, or a string that contains JSON.
func startsRecord(text []byte) bool {
	text = bytes.TrimPrefix(text, []byte(bom))
	return hasPrefix(text, "{") || hasPrefix(text, "[") && opensBatch(text) || startsQuotedJSON(text)
}

func startsQuotedJSON(text []byte) bool {
	if !hasPrefix(text, `"`) {
		return false
	}
	text = bytes.TrimLeft(text[1:], " ")
	return hasPrefix(text, "{") || hasPrefix(text, "[") || hasPrefix(text, `\`) || hasPrefix(text, bom)
}

// opensBatch reports whether text starts with an array that may contain records.
// [], [1,2] and [INFO] do not, and each becomes a single dead letter.
func opensBatch(text []byte) bool {
	const scalars = whitespace + ",+-.0123456789Eaeflnrstu"
	depth := 0
	for _, c := range text {
		switch {
		case c == '{' || c == '"':
			return true
		case c == '[':
			depth++
		case c == ']':
			depth--
		case strings.IndexByte(scalars, c) < 0:
			return false
		}
		if depth == 0 || depth > maxDepth {
			return false
		}
	}
	return false
}

// measureValue returns the length of the value that text starts with, or 0 if its end cannot be determined.
func measureValue(text []byte, inArray bool) int {
	switch {
	case text[0] == '{':
		return measureBracketed(text, '{', '}')
	case startsQuotedJSON(text), inArray && text[0] == '"':
		return measureString(text)
	case !inArray:
		return 0
	case text[0] == '[':
		if size := measureBracketed(text, '[', ']'); !bytes.ContainsAny(text[:size], `{"`) {
			return size
		}
		return 0
	}
	return max(0, bytes.IndexAny(text, `,[]{"`+whitespace))
}

func measureBracketed(text []byte, opener, closer byte) int {
	depth := 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			size := measureString(text[i:])
			if size == 0 {
				return 0
			}
			i += size - 1
		case opener:
			depth++
		case closer:
			if depth--; depth == 0 {
				return i + 1
			}
		case '\n':
			// Stopping here keeps the time linear for a file of unclosed lines: no byte is scanned more than maxDepth times.
			if depth > maxDepth {
				return 0
			}
		}
	}
	return 0
}

func measureString(text []byte) int {
	escaped := false
	for i, c := range text[1:] {
		switch {
		case c == '\n':
			return 0
		case c == '"' && !escaped:
			return i + 2
		}
		escaped = c == '\\' && !escaped
	}
	return 0
}

// isRecordBoundary reports whether after, the text that follows a value, shows that the value is complete.
// In {"amountCents":1},"currency":"eur"} the first closing brace is not the end of the record.
func isRecordBoundary(after []byte, inArray bool) bool {
	after = bytes.TrimLeft(after, " \t")
	if inArray && hasPrefix(after, ",") {
		return true
	}
	after = bytes.TrimLeft(after, " \t,")
	return len(after) == 0 || after[0] == '\n' || after[0] == '\r' || after[0] == ']' || startsRecord(after)
}

// measureMalformed returns the length of malformed text, up to the next line that
// starts a record. A line with more than indent is part of the malformed record,
// where a nested object such as "previous": {...} must not be charged.
func measureMalformed(text []byte, indent int) int {
	size := 0
	for line := range bytes.Lines(text) {
		depth := len(line) - len(bytes.TrimLeft(line, " \t"))
		if size > 0 && depth <= indent && startsRecord(text[size+depth:]) {
			break
		}
		size += len(line)
	}
	return len(bytes.TrimRight(text[:size], whitespace))
}
