package amqpfilter

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/Azure/go-amqp"
)

// Descriptors of message sections.
const (
	annotationsCode           = 0x72
	applicationPropertiesCode = 0x74
	dataCode                  = 0x75
	footerCode                = 0x78
)

// positionAnnotations are set by the service, whatever the producer sent.
var positionAnnotations = []string{"x-opt-sequence-number", "x-opt-offset", "x-opt-enqueued-time"}

const partitionKeyAnnotation = "x-opt-partition-key"

// Format codes of the values that go-amqp always decodes: strings and symbols, and the other common scalars.
const (
	textFormats   = "\xa1\xa3\xb1\xb3"
	scalarFormats = textFormats + "\x40\x41\x42\x43\x44\x52\x53\x54\x55\x70\x71\x80\x81\x82\x83\x98\xa0\xb0"
)

// isReadable reports whether go-amqp can decode message, and the SDK can convert it. It decodes only the sections
// that are not plain, because decoding every message twice would cost a quarter more CPU in a replay.
func isReadable(message []byte) bool {
	for hasAnnotations := false; len(message) > 0; {
		var section []byte
		section, message = splitValue(message)
		code, value := splitDescribed(section)
		// go-amqp keeps only the last annotations, and the position is in the first.
		if code == 0 || code == annotationsCode && hasAnnotations {
			return false
		}
		hasAnnotations = hasAnnotations || code == annotationsCode
		if section[1] == smallUlongFormat && isPlainSection(code, value) {
			continue
		}
		decoded, err := decodeMessage(section)
		key, hasKey := decoded.Annotations[partitionKeyAnnotation]
		if _, isString := key.(string); err != nil || hasKey && !isString {
			return false
		}
	}
	return true
}

// isPlainSection recognizes, without allocating, a data section and a map from text to scalars whose partition key is text.
func isPlainSection(code byte, value []byte) bool {
	var count int
	switch isMap := code == annotationsCode || code == applicationPropertiesCode; {
	case code == dataCode:
		return value[0] == binary8Format || value[0] == binary32Format
	case isMap && value[0] == map8Format && len(value) >= 3:
		count = int(value[2])
	case isMap && value[0] == map32Format && len(value) >= 9:
		count = int(binary.BigEndian.Uint32(value[5:]))
	default:
		return false
	}
	if count > maxElementCount {
		return false
	}
	for rest := getElements(value); len(rest) > 0; count -= 2 {
		var key, entry []byte
		key, rest = splitValue(rest)
		entry, rest = splitValue(rest)
		formats := scalarFormats
		if bytes.HasSuffix(key, []byte(partitionKeyAnnotation)) {
			formats = textFormats
		}
		if entry == nil || strings.IndexByte(textFormats, key[0]) < 0 || strings.IndexByte(formats, entry[0]) < 0 {
			return false
		}
	}
	return count == 0
}

var errMalformed = errors.New("a value is malformed, too deeply nested, or has too many elements")

func decodeMessage(message []byte) (decoded amqp.Message, err error) {
	if !isWellFormed(message) {
		return decoded, errMalformed
	}
	defer func() {
		if cause := recover(); cause != nil { // go-amqp panics at some map keys
			err = fmt.Errorf("%v", cause)
		}
	}()
	err = decoded.UnmarshalBinary(message)
	return decoded, err
}

// rewriteMessage keeps a message's position, application properties and body, with decimals and chars as strings.
// If that is still unreadable, the body becomes the error followed by the original bytes, which the handler reports
// as an invalid event. They are quoted, or the handler would take each line of JSON for an event without properties.
// A message without a position is unchanged.
func rewriteMessage(message []byte) []byte {
	var position, content []byte
	for rest := message; len(rest) > 0; {
		section, next := splitValue(rest)
		switch code, value := splitDescribed(section); {
		case code == annotationsCode && position == nil:
			position = encodeSection(code, keepPosition(value))
		case code >= applicationPropertiesCode && code < footerCode:
			content = append(content, encodeSection(code, replaceUnsupported(value, 0))...)
		case code == 0:
			content, next = append(content, rest...), nil
		}
		rest = next
	}
	if position == nil {
		return message
	}
	rewritten := slices.Concat(position, content)
	if !isReadable(rewritten) {
		_, err := decodeMessage(rewritten)
		body := fmt.Appendf(nil, "undecodable AMQP message (%v): %+q", err, message)
		return append(position, encodeSection(dataCode, encodeVariable(binary32Format, body))...)
	}
	return rewritten
}

func keepPosition(annotations []byte) []byte {
	elements, _ := splitElements(annotations)
	var kept [][]byte
	for entry := range slices.Chunk(elements, 2) {
		hasName := func(name string) bool {
			prefix, found := bytes.CutSuffix(entry[0], []byte(name))
			return found && (len(prefix) == 2 || len(prefix) == 5 && prefix[0]>>4 == 0xb) // the format code and the size
		}
		if len(entry) == 2 && slices.ContainsFunc(positionAnnotations, hasName) {
			kept = append(kept, entry...)
		}
	}
	return encodeCompound(map32Format, kept)
}
