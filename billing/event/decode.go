package event

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxWrapperDepth limits the envelopes and JSON strings around a record, because each level parses the bytes again.
	maxWrapperDepth = 8
	// maxRecords limits the Stripe requests and ledger rows of one event. One megabyte fits fewer than 14,000 valid records.
	maxRecords = 50_000
)

var (
	errEmpty           = errors.New("the body is empty: expected at least one record")
	errTooManyWrappers = fmt.Errorf("the record is wrapped in over %d envelopes or strings", maxWrapperDepth)
	errTooManyRecords  = fmt.Errorf("the event contains more than %d records, so none was charged: send them in smaller events", maxRecords)
)

// DecodeMessage returns the records of one event, in order. properties may be nil. The result is never empty.
func (r Rules) DecodeMessage(body []byte, properties Properties) []Record {
	records := decoder{convert: r.Validate, mapper: newMapper(r.Mapping, properties)}.decodeEvent(body)
	for i := range records {
		records[i].Properties = properties
	}
	return records
}

// Scan streams the records of a file of events, in constant memory. It finds
// the records that DecodeMessage would, except that a file may be empty, contain any
// number of them, or be UTF-16 with a byte order mark. An error ends the
// sequence: the file cannot be read, or has a record larger than MaxRecordBytes.
func (r Rules) Scan(f io.Reader) iter.Seq2[Record, error] {
	return r.ScanFields(NewUTF8Reader(f), r.Validate)
}

// NewUTF8Reader converts f to UTF-8 if it starts with a UTF-16 byte order mark.
func NewUTF8Reader(f io.Reader) io.Reader {
	return transform.NewReader(f, unicode.BOMOverride(transform.Nop))
}

// Validate returns the request that d describes, or one error that lists every invalid field.
func (r Rules) Validate(d Fields) (ChargeRequest, error) {
	request := r.BuildRequest(&d)
	if err := d.joinErrors(); err != nil {
		return ChargeRequest{}, err
	}
	return request, nil
}

// A decoder finds the records in JSON text and passes the fields of each to convert.
type decoder struct {
	convert         func(Fields) (ChargeRequest, error)
	mapper          *mapper // nil without a mapping
	wrapperDepth    int     // envelopes and strings already unwrapped
	isMappingOutput bool
}

func (d decoder) decodeEvent(body []byte) []Record {
	text := body
	if IsFramed(body) {
		var err error
		if text, err = removeFraming(body); err != nil {
			return []Record{{Raw: body, Err: err, Line: 1}}
		}
	}
	records := d.decodeBody(text)
	if hasPrefix(body, gzipMagic) {
		for i := range records {
			records[i].DecompressedBytes = cap(text)
		}
	}
	return records
}

func (d decoder) decodeBody(body []byte) []Record {
	var records []Record
	segments := splitter{unread: body}
	for {
		segment, line, err := segments.readSegment()
		if err != nil { // always io.EOF: the splitter has no file to read
			break
		}
		if records = d.appendRecords(records, segment, line); len(records) > maxRecords {
			return []Record{{Raw: body, Err: errTooManyRecords, Line: 1}}
		}
		if d.mapper != nil && d.mapper.budget.EventError() != nil {
			return []Record{{Raw: body, Err: newMappingError(d.mapper.budget.EventError()), Line: 1}}
		}
	}
	if records == nil {
		return []Record{{Raw: body, Err: errEmpty, Line: 1}}
	}
	return records
}

// ScanFields is Rules.Scan for UTF-8 text, with convert in place of Rules.Validate.
func (r Rules) ScanFields(text io.Reader, convert func(Fields) (ChargeRequest, error)) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		file := bufio.NewReader(text)
		head, err := file.Peek(2 * registryHeaderBytes)
		if err != nil && !errors.Is(err, io.EOF) {
			yield(Record{}, fmt.Errorf("read events: %w", err))
			return
		}
		if IsFramed(head) {
			decoder{convert: convert, mapper: newMapper(r.Mapping, nil)}.scanFramedFile(file, yield)
			return
		}
		var records []Record
		segments := splitter{file: file}
		for {
			segment, line, err := segments.readSegment()
			if len(segment) > MaxRecordBytes {
				err = WrapWithLine(line, ErrRecordTooLong)
			}
			if err != nil {
				if !errors.Is(err, io.EOF) {
					yield(Record{}, err)
				}
				return
			}
			records = decoder{convert: convert, mapper: newMapper(r.Mapping, nil)}.appendRecords(records[:0], bytes.Clone(segment), line)
			for _, record := range records {
				if !yield(record, nil) {
					return
				}
			}
		}
	}
}

// scanFramedFile decodes a file as the body of one event.
func (d decoder) scanFramedFile(file io.Reader, yield func(Record, error) bool) {
	body, err := io.ReadAll(io.LimitReader(file, maxFramedBytes+1))
	if err == nil && len(body) > maxFramedBytes {
		err = errFramedTooLong
	}
	if err != nil {
		yield(Record{}, fmt.Errorf("read events: %w", err))
		return
	}
	for _, record := range d.decodeEvent(body) {
		if !yield(record, nil) {
			return
		}
	}
}

func (d decoder) appendRecords(records []Record, segment []byte, line int) []Record {
	if d.mapper != nil {
		return append(records, d.mapSegment(segment, line)...)
	}
	outer := Record{Raw: segment, Line: line}
	fields, payload, err := parseSegment(segment)
	switch {
	case err != nil:
		outer.Err = err
	case payload == nil:
		if d.isMappingOutput {
			fields.rejectEmptyCurrency()
		}
		outer.Request, outer.Err = d.convert(fields)
		if outer.Err != nil && fields.Text[FieldAmount] == "" && fields.Text[FieldAmountMajor] == "" {
			outer.Err = explainEnvelope(segment, outer.Err)
		}
	case d.wrapperDepth == maxWrapperDepth:
		outer.Err = errTooManyWrappers
	default:
		d.wrapperDepth++
		inner := d.decodeBody(payload)
		for i, record := range inner {
			// A single record keeps its envelope in Raw, which helps to trace a dead letter to its producer.
			if len(inner) == 1 || errors.Is(record.Err, errTooManyWrappers) {
				outer.Request, outer.Err = record.Request, record.Err
				if nested, ok := errors.AsType[*nestedFieldsError](record.Err); ok && segment[0] == '{' {
					outer.Err = explainEnvelope(segment, nested.cause) // a mapping reads the CloudEvent too
				}
				return append(records, outer)
			}
			inner[i].Line = line
		}
		return append(records, inner...)
	}
	return append(records, outer)
}

// WrapWithLine prefixes err with a line number.
func WrapWithLine(line int, err error) error {
	return fmt.Errorf("line %d: %w", line, err)
}
