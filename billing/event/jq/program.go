package jq

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"unicode"
	"unicode/utf8"

	"github.com/itchyny/gojq"
)

// MaxSourceBytes limits the text of a program, which every instance reads with the ledger's controls.
const MaxSourceBytes = 64 << 10

// Program is a compiled jq program. It is safe for concurrent use.
type Program struct {
	source         string
	code           atomic.Pointer[compiledCode]
	usesProperties bool
}

// Compile compiles source. The error of an invalid program starts with its line and column. It quotes no name
// or literal of source, in case that is a secret pasted into the wrong setting.
func Compile(source string) (*Program, error) {
	switch {
	case len(source) > MaxSourceBytes:
		return nil, fmt.Errorf("the program is over the limit of %d KiB", MaxSourceBytes>>10)
	case !utf8.ValidString(source) || strings.ContainsRune(source, 0):
		return nil, errors.New("the program is not UTF-8 text")
	}
	query, err := gojq.Parse(source)
	if syntaxErr, ok := errors.AsType[*gojq.ParseError](err); ok {
		message := syntaxErr.Error()
		if strings.ContainsFunc(syntaxErr.Token, unicode.IsLetter) || strings.ContainsFunc(syntaxErr.Token, unicode.IsDigit) {
			message = "unexpected token"
		}
		return nil, newPositionError(source, syntaxErr.Offset-len(syntaxErr.Token), message)
	} else if err != nil {
		return nil, err
	}
	if len(query.Imports) > 0 {
		return nil, newNameError(source, "import|include", "a mapping cannot read modules")
	}
	// The program is first compiled as written, so that it cannot refer to the names that instrumentQuery adds.
	if _, err := gojq.Compile(query, gojq.WithVariables([]string{propertiesVariable})); err != nil {
		return nil, describeCompileError(source, err)
	}
	program := &Program{source: source}
	for name := range instrumentQuery(query) {
		if impureFunctions[name] {
			return nil, newNameError(source, regexp.QuoteMeta(name), name+" is not available: a mapping cannot read the clock, the time zone or the environment")
		}
		program.usesProperties = program.usesProperties || name == propertiesVariable
	}
	code, err := gojq.Compile(query, compilerOptions...)
	program.code.Store(&compiledCode{Code: code})
	return program, err
}

var impureFunctions = map[string]bool{"now": true, "localtime": true, "strflocaltime": true, "env": true, "$ENV": true}

// Source returns the text of the program, or "" for a nil Program.
func (p *Program) Source() string {
	if p == nil {
		return ""
	}
	return p.source
}

// UsesProperties reports whether the program refers to $properties.
func (p *Program) UsesProperties() bool { return p != nil && p.usesProperties }

// Marshal encodes a value of gojq's types as JSON, with sorted keys.
func Marshal(value any) []byte {
	text, _ := gojq.Marshal(value) // its error is always nil
	return text
}

var undefinedNamePattern = regexp.MustCompile(`^(.* not defined): (\$?[\w:]+)`)

// describeCompileError adds a position, which gojq reports only for syntax errors.
func describeCompileError(source string, err error) error {
	parts := undefinedNamePattern.FindStringSubmatch(err.Error())
	switch {
	case parts != nil:
		return newNameError(source, regexp.QuoteMeta(parts[2]), parts[1])
	case strings.HasPrefix(err.Error(), "input"):
		return newNameError(source, "inputs?", "input and inputs are not available")
	}
	return newPositionError(source, 0, "the program does not compile")
}

// newNameError reports the first match of namePattern that is not a field, an object key or part of a comment.
func newNameError(source, namePattern, message string) error {
	offset := 0
	pattern := regexp.MustCompile(`(?m)^(?:[^#\n]*?[^\w.$"#\n])??(` + namePattern + `)\b(?:[^:]|\z)`)
	if match := pattern.FindStringSubmatchIndex(source); match != nil {
		offset = match[2]
	}
	return newPositionError(source, offset, message)
}

func newPositionError(source string, offset int, message string) error {
	before := source[:min(max(offset, 0), len(source))]
	column := utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:]) + 1
	return fmt.Errorf("line %d, column %d: %s", strings.Count(before, "\n")+1, column, message)
}
