package event

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/json/jsontext"
	"fmt"
	"io"
)

const (
	// maxFramedBytes limits a gzip body after decompression.
	maxFramedBytes = 16 << 20
	gzipMagic      = "\x1f\x8b"
	// A Schema Registry header is a zero byte and a 4-byte schema id.
	registryHeaderBytes = 5
)

var errFramedTooLong = fmt.Errorf("the gzip or Schema Registry body is over the limit of %d MiB, decompressed: send smaller events, or decompress the file", maxFramedBytes>>20)

// IsFramed reports whether head starts a gzip stream or a Schema Registry header.
// Text in big-endian UTF-16 also starts with a zero byte, but continues with an opening bracket.
func IsFramed(head []byte) bool {
	return hasPrefix(head, gzipMagic) || len(head) >= registryHeaderBytes && head[0] == 0 && !isUTF16Start(head)
}

func isUTF16Start(head []byte) bool {
	return (hasPrefix(head, "\x00{\x00") || hasPrefix(head, "\x00[\x00")) && head[4] == 0 && !startsRecord(head[registryHeaderBytes:])
}

// removeFraming returns the JSON text of a body for which IsFramed is true.
func removeFraming(body []byte) ([]byte, error) {
	if hasPrefix(body, gzipMagic) {
		reader, err := gzip.NewReader(bytes.NewReader(body))
		if err == nil {
			body, err = io.ReadAll(io.LimitReader(reader, maxFramedBytes+1))
		}
		if err != nil {
			return nil, fmt.Errorf("cannot decompress the gzip body: %w", err)
		}
	}
	if len(body) > maxFramedBytes {
		return nil, errFramedTooLong
	}
	if !IsFramed(body) || body[0] != 0 {
		return body, nil
	}
	text := bytes.TrimLeft(body[registryHeaderBytes:], whitespace+bom)
	if !startsRecord(text) || !jsontext.Value(text).IsValid(lenientOptions...) {
		return nil, fmt.Errorf("the body has a Schema Registry header (schema id %d) but is not valid JSON: Avro and Protobuf are not supported",
			binary.BigEndian.Uint32(body[1:]))
	}
	return text, nil
}
