package report

import (
	"fmt"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
)

// Advice is a message for an operator. Commands are separate segments, so that the console can add a copy button to each.
type Advice []Segment

// A Segment is either plain text or a complete command line.
type Segment struct {
	Text      string
	IsCommand bool
}

// NewCommand returns the ehbilling command line with args, quoted for a POSIX shell.
func NewCommand(args ...string) Segment {
	return Segment{Text: "ehbilling " + shellescape.QuoteCommand(args), IsCommand: true}
}

// newAdvice concatenates parts. A part that is not a Segment is always plain text, whatever it contains.
func newAdvice(parts ...any) Advice {
	advice := make(Advice, len(parts))
	for i, part := range parts {
		segment, ok := part.(Segment)
		if !ok {
			segment.Text = fmt.Sprint(part)
		}
		advice[i] = segment
	}
	return advice
}

// HasCommand reports whether any segment is a command.
func (a Advice) HasCommand() bool {
	return slices.ContainsFunc(a, func(s Segment) bool { return s.IsCommand })
}

// String formats the advice for a terminal, with each command in single quotes.
func (a Advice) String() string {
	var text strings.Builder
	for _, segment := range a {
		if segment.IsCommand {
			fmt.Fprintf(&text, "'%s'", segment.Text)
		} else {
			text.WriteString(segment.Text)
		}
	}
	return text.String()
}
