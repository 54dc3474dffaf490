package event

import (
	"bytes"
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/ehbilling/ehbilling/billing/event/jq"
)

// ErrIgnored is the Err of a JSON value for which the mapping has no output. It is not a dead letter.
var ErrIgnored = errors.New("EHBILLING_EVENT_MAPPING has no output for the event")

var errAmbiguousMember = errors.New("a member of the event is given twice, and the output of EHBILLING_EVENT_MAPPING depends on which is read")

var errEmptyCurrency = errors.New("is null or empty in the output of EHBILLING_EVENT_MAPPING: correct its path, or omit the member to use EHBILLING_CURRENCY")

// maxMappingErrorRunes limits a message that a mapping builds from the event.
const maxMappingErrorRunes = 300

// maxDeadLetterBytes limits the total size of the copies of one JSON value in the dead letters of its outputs.
const maxDeadLetterBytes = 16 << 20

// An Output is one of the records that a mapping made of a JSON value.
type Output struct {
	JSON []byte
	// Index is 0-based, and less than Count.
	Index, Count int
}

// ExceedsDeadLetterLimit reports whether a copy of Raw for each of its outputs would exceed maxDeadLetterBytes.
func (r Record) ExceedsDeadLetterLimit() bool {
	return r.Output != nil && r.Output.Count*len(r.Raw) > maxDeadLetterBytes
}

// A mapper applies a mapping to the values of one event.
type mapper struct {
	program    *jq.Program
	properties map[string]any
	budget     jq.Budget
}

func newMapper(program *jq.Program, properties Properties) *mapper {
	if program == nil {
		return nil
	}
	m := &mapper{program: program}
	if program.UsesProperties() {
		if m.properties = ConvertProperties(properties); m.properties == nil {
			m.properties = map[string]any{}
		}
	}
	return m
}

// mapSegment returns one record for each output, or a single record with an error. Each has the whole segment as its Raw.
func (d decoder) mapSegment(segment []byte, line int) []Record {
	plain := d
	plain.mapper, plain.isMappingOutput = nil, true
	outputs, err := d.mapper.runMapping(segment)
	if len(outputs) == 0 && startsQuotedJSON(segment) && jsontext.Value(segment).IsValid(lenientOptions...) && d.wrapperDepth < maxWrapperDepth {
		// The producer encoded the event twice, and the mapping does not decode it.
		d.wrapperDepth++
		return assignSegment(d.decodeBody(unquote(segment)), segment, line)
	}
	if err == nil && len(outputs) == 0 {
		err = ErrIgnored
	}
	if err != nil {
		return []Record{{Raw: segment, Err: err, Line: line}}
	}
	var records []Record
	for _, output := range outputs {
		for _, record := range plain.decodeBody(output) {
			record.Output = &Output{JSON: record.Raw}
			if nested, ok := errors.AsType[*nestedFieldsError](record.Err); ok {
				record.Err = fmt.Errorf("%w; the fields are in %s of the mapping's output", nested.cause, nested.path)
			}
			records = append(records, record)
		}
		if len(records) > maxRecords {
			return []Record{{Raw: segment, Err: errTooManyRecords, Line: line}}
		}
	}
	return assignSegment(mergeInvalidOutputs(records, len(segment)), segment, line)
}

// rejectEmptyCurrency prevents the default currency from replacing one that the mapping read from a path that the event lacks.
func (d *Fields) rejectEmptyCurrency() {
	if d.hasCurrencyMember && strings.TrimSpace(d.Text[FieldCurrency]) == "" {
		d.SetError(FieldCurrency, errEmptyCurrency)
	}
}

// mergeInvalidOutputs replaces the invalid records by one if their dead letters, each of which stores the whole
// segment, would exceed maxDeadLetterBytes. That record is last, so that a replay reaches the valid ones first.
func mergeInvalidOutputs(records []Record, segmentBytes int) []Record {
	if len(records)*segmentBytes <= maxDeadLetterBytes {
		return records
	}
	isInvalid := func(record Record) bool { return record.Err != nil }
	valid := slices.DeleteFunc(slices.Clone(records), isInvalid)
	invalidCount := len(records) - len(valid)
	if invalidCount*segmentBytes <= maxDeadLetterBytes {
		return records
	}
	first := records[slices.IndexFunc(records, isInvalid)]
	first.Err = fmt.Errorf("%d outputs of EHBILLING_EVENT_MAPPING are invalid; in the first, %w", invalidCount, first.Err)
	return append(valid, first)
}

// assignSegment makes records the numbered outputs of one segment.
func assignSegment(records []Record, segment []byte, line int) []Record {
	for i := range records {
		record := &records[i]
		if record.Output == nil && len(records) > 1 {
			record.Output = &Output{}
		}
		if record.Raw, record.Line = segment, line; record.Output != nil {
			record.Output.Index, record.Output.Count = i, len(records)
		}
	}
	return records
}

func (m *mapper) runMapping(segment []byte) ([][]byte, error) {
	var builder valueBuilder
	input, err := builder.parseValue(segment)
	if err != nil {
		return nil, err
	}
	outputs, err := m.program.Run(&m.budget, input, m.properties)
	if err == nil && builder.foundDuplicate {
		builder.keepFirst = true
		input, _ = builder.parseValue(segment)
		var otherOutputs [][]byte
		if otherOutputs, err = m.program.Run(&m.budget, input, m.properties); err == nil && !slices.EqualFunc(outputs, otherOutputs, bytes.Equal) {
			return nil, errAmbiguousMember
		}
	}
	if err != nil {
		return nil, newMappingError(err)
	}
	return outputs, nil
}

func newMappingError(err error) error {
	return errors.New("EHBILLING_EVENT_MAPPING failed: " + sanitizeText(strings.TrimPrefix(err.Error(), "error: "), maxMappingErrorRunes))
}

// A valueBuilder converts JSON text to the types of gojq. Numbers keep their text, so that none loses digits.
type valueBuilder struct {
	keepFirst      bool // of two members with the same name; otherwise the last is kept, as in jq
	foundDuplicate bool
}

func (b *valueBuilder) parseValue(segment []byte) (value any, err error) {
	err = readWithParser(segment, func(p *parser) (err error) {
		value, err = b.buildValue(&p.decoder)
		return err
	})
	return value, err
}

func (b *valueBuilder) buildValue(decoder *jsontext.Decoder) (any, error) {
	token, err := decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	if decoder.StackDepth() > maxDepth {
		return nil, errTooDeep
	}
	switch token.Kind() {
	case '{':
		return b.buildObject(decoder)
	case '[':
		array := []any{}
		for decoder.PeekKind() != ']' {
			element, err := b.buildValue(decoder)
			if err != nil {
				return nil, err
			}
			array = append(array, element)
		}
		_, err := decoder.ReadToken()
		return array, err
	case '"':
		return token.String(), nil
	case '0':
		return jsonv1.Number(token.String()), nil
	case 'n':
		return nil, nil //nolint:nilnil // JSON null
	default:
		return token.Bool(), nil
	}
}

func (b *valueBuilder) buildObject(decoder *jsontext.Decoder) (any, error) {
	object := map[string]any{}
	for decoder.PeekKind() != '}' {
		token, err := decoder.ReadToken()
		if err != nil {
			return nil, err
		}
		name := token.String()
		value, err := b.buildValue(decoder)
		if err != nil {
			return nil, err
		}
		if earlier, exists := object[name]; exists {
			if b.foundDuplicate = b.foundDuplicate || !reflect.DeepEqual(earlier, value); b.keepFirst {
				continue
			}
		}
		object[name] = value
	}
	_, err := decoder.ReadToken()
	return object, err
}

// Properties are the properties or headers of a message, converted only when they are needed.
type Properties interface {
	// ToMap returns values of the types that gojq accepts.
	ToMap() map[string]any
}

// ConvertProperties returns nil if there are no properties.
func ConvertProperties(properties Properties) map[string]any {
	if properties == nil {
		return nil
	}
	return properties.ToMap()
}

// StoredProperties are Properties as a JSON object.
type StoredProperties string

// StoreProperties returns "" if there are no properties.
func StoreProperties(properties Properties) StoredProperties {
	if converted := ConvertProperties(properties); len(converted) > 0 {
		return StoredProperties(jq.Marshal(converted))
	}
	return ""
}

// ToMap implements Properties.
func (s StoredProperties) ToMap() map[string]any {
	value, _ := new(valueBuilder).parseValue([]byte(s))
	object, _ := value.(map[string]any)
	return object
}
