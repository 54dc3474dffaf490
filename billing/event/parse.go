package event

import (
	"bytes"
	"encoding/base64"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"

	"github.com/ehbilling/ehbilling/billing/money"
)

var (
	errTooDeep = fmt.Errorf("the JSON is nested over %d levels deep", maxDepth)
	// ErrDuplicateField is the error of a field that occurs more than once in a record.
	ErrDuplicateField = errors.New("is given twice")
)

// A parser is a JSON decoder and its buffers, pooled between records.
type parser struct {
	input   bytes.Buffer
	decoder jsontext.Decoder
	segment []byte
}

var parserPool = sync.Pool{New: func() any { return new(parser) }}

// Duplicate names and invalid UTF-8 matter only in the fields of a charge, which are validated separately.
var lenientOptions = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// parseSegment returns either the fields of a record, or the payload of a CloudEvent or JSON string.
func parseSegment(segment []byte) (fields Fields, payload []byte, err error) {
	var cloudEvent envelope
	var value jsontext.Value
	err = readWithParser(segment, func(p *parser) (err error) {
		if segment[0] == '{' {
			return p.readObject(&fields, &cloudEvent)
		}
		value, err = p.readValue()
		return err
	})
	switch {
	case err != nil:
	case cloudEvent.isDeleted:
		err = errDeleteRecord
	case value == nil:
		payload, err = cloudEvent.decodePayload()
	case startsQuotedJSON(value):
		payload = unquote(value)
	default:
		err = fmt.Errorf("%s contains no record: expected a JSON object", Quote(value))
	}
	return fields, payload, err
}

// readWithParser calls read, which consumes one JSON value, and checks that nothing else is in segment.
func readWithParser(segment []byte, read func(*parser) error) error {
	if len(segment) > MaxRecordBytes {
		return ErrRecordTooLong
	}
	p := parserPool.Get().(*parser)
	defer parserPool.Put(p)
	p.segment, p.input = segment, *bytes.NewBuffer(segment)
	p.decoder.Reset(&p.input, lenientOptions...)
	if err := read(p); err != nil {
		return p.describeSyntaxError(err)
	}
	if end := p.decoder.InputOffset(); int(end) < len(segment) {
		return fmt.Errorf("invalid JSON: %s follows the value", Quote(segment[end:]))
	}
	return nil
}

func (p *parser) readObject(fields *Fields, cloudEvent *envelope) error {
	if _, err := p.decoder.ReadToken(); err != nil {
		return err
	}
	var seen [FieldCount]bool
	var normalized [32]byte
	var aliases []aliasMember
	for p.decoder.PeekKind() != '}' {
		quoted, err := p.decoder.ReadValue()
		if err != nil {
			return err
		}
		writtenName := unquote(quoted)
		name, hasDebeziumPrefix := appendNormalizedName(normalized[:0], writtenName), hasPrefix(writtenName, "__")
		value, err := p.readValue()
		if err != nil {
			return err
		}
		f, known := fieldByNormalizedName[string(name)]
		switch {
		case !known:
			cloudEvent.recordMember(name, value)
			cloudEvent.isDeleted = cloudEvent.isDeleted || hasDebeziumPrefix && isDeleteMarker(name, value)
			if f, isAlias := fieldByAlias[string(name)]; isAlias {
				aliases = append(aliases, aliasMember{f, value})
			}
		case seen[f]:
			fields.Errors[f] = ErrDuplicateField
		default:
			seen[f] = true
			fields.hasCurrencyMember = fields.hasCurrencyMember || f == FieldCurrency
			fields.Text[f], fields.Errors[f] = f.convertToText(value)
		}
	}
	if aliases != nil {
		fields.applyAliases(aliases)
	}
	_, err := p.decoder.ReadToken()
	return err
}

// An aliasMember is a member of an event whose name is in fieldByAlias.
type aliasMember struct {
	field Field
	value jsontext.Value
}

// applyAliases fills the fields that have no value under their own name, and rejects an alias that contradicts
// the amount or the currency. It skips a value that has another meaning, such as the producer's own customerId.
func (d *Fields) applyAliases(aliases []aliasMember) {
	ownText := d.Text
	for _, alias := range aliases {
		f := alias.field
		d.hasCurrencyMember = d.hasCurrencyMember || f == FieldCurrency
		text, err := f.convertToText(alias.value)
		text, current := strings.TrimSpace(text), strings.TrimSpace(d.Text[f])
		switch {
		case f == FieldCustomer && !strings.HasPrefix(text, "cus_"):
		case current == "":
			d.Text[f] = text
			d.SetError(f, err)
		case text == "", strings.EqualFold(text, current), f == FieldCurrency && !money.IsCurrency(text):
		case f == FieldAmount, f == FieldCurrency, ownText[f] == "":
			d.SetError(f, fmt.Errorf("%w, as %s and %s", ErrDuplicateField, Quote(current), Quote(text)))
		}
	}
}

// readValue consumes the next JSON value and returns its bytes within p.segment.
func (p *parser) readValue() (jsontext.Value, error) {
	start, depth := p.decoder.InputOffset(), p.decoder.StackDepth()
	for {
		if _, err := p.decoder.ReadToken(); err != nil {
			return nil, err
		}
		switch now := p.decoder.StackDepth(); {
		case now > maxDepth:
			return nil, errTooDeep
		case now == depth:
			return bytes.TrimLeft(p.segment[start:p.decoder.InputOffset()], ":"+whitespace), nil
		}
	}
}

// describeSyntaxError replaces the message of a syntax error, which can be as long as the input.
func (p *parser) describeSyntaxError(err error) error {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok {
		return err
	}
	near := ""
	if name := syntax.JSONPointer.LastToken(); name != "" {
		near = " near " + Quote(name)
	}
	switch {
	case hasPrefix(p.segment, "\xff\xfe"), hasPrefix(p.segment, "\xfe\xff"), hasPrefix(p.segment, "{\x00"):
		return errors.New("the body is binary or UTF-16: send JSON in UTF-8")
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("invalid JSON: unexpected end of input%s; the event may be truncated", near)
	}
	return fmt.Errorf("invalid JSON%s: cannot read %s", near, Quote(p.segment[syntax.ByteOffset:]))
}

// unquote returns the text of a valid JSON string.
func unquote(value jsontext.Value) []byte {
	if bytes.IndexByte(value, '\\') < 0 {
		return value[1 : len(value)-1]
	}
	// Invalid UTF-8 and unpaired surrogates become U+FFFD, which ValidateID rejects.
	text, _ := jsontext.AppendUnquote(nil, value)
	return text
}

// convertToText returns a JSON value as the text that BuildRequest validates.
func (f Field) convertToText(value jsontext.Value) (string, error) {
	switch kind := value.Kind(); {
	case kind == 'n':
		return "", nil
	case kind == '"':
		return string(unquote(value)), nil
	case kind == '0' && (f == FieldAccount || f == FieldOrder):
		return normalizeNumericID(string(value))
	case kind == '0', f == FieldMetadata:
		return string(value), nil
	case kind == '[' && f == FieldPeriod:
		return strings.Join(strings.Fields(string(value)), ""), nil
	case f == FieldDescription:
		return "", nil
	}
	return "", fmt.Errorf("%s is neither a string nor a number", Quote(value))
}

// normalizeNumericID returns plain digits unchanged. 42.0 and 1e3 were written from a
// float, so they are accepted only below 2^53, where a float64 is exact.
func normalizeNumericID(number string) (string, error) {
	if !strings.ContainsAny(number, ".eE") {
		return number, nil
	}
	id, err := parseInteger(number)
	if err == nil && id >= 1<<53 {
		err = errors.New("is a float that may have lost digits")
	}
	if err != nil {
		return "", fmt.Errorf("%s %w: send the id as a string", Quote(number), err)
	}
	return strconv.FormatInt(id, 10), nil
}

// An envelope collects the members of a CloudEvent in structured mode, and the marker of a deleted row.
type envelope struct {
	isDeleted      bool
	hasSpecVersion bool
	payloadCount   int
	data           jsontext.Value
	isBase64       bool
}

func (e *envelope) recordMember(normalizedName []byte, value jsontext.Value) {
	if value.Kind() == 'n' {
		return
	}
	switch string(normalizedName) {
	case "specversion":
		e.hasSpecVersion = true
	case "data", "database64":
		e.payloadCount++
		e.data, e.isBase64 = value, string(normalizedName) != "data"
	}
}

// decodePayload returns nil for a plain record, even one with a member named data.
func (e *envelope) decodePayload() ([]byte, error) {
	switch {
	case !e.hasSpecVersion || e.payloadCount == 0:
		return nil, nil
	case e.payloadCount > 1:
		return nil, fmt.Errorf("data or data_base64 %w", ErrDuplicateField)
	case !e.isBase64:
		return e.data, nil
	case e.data.Kind() == '"':
		unpadded := bytes.TrimRight(unquote(e.data), "="+whitespace)
		if payload, err := base64.RawStdEncoding.AppendDecode([]byte{}, unpadded); err == nil {
			return payload, nil
		}
	}
	return nil, fmt.Errorf("data_base64 %s is not base64", Quote(e.data))
}
