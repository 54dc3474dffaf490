// Package amqpfilter rewrites the incoming AMQP messages that the Event Hubs SDK cannot read.
//
// Event Hubs stores whatever a producer encodes. The SDK drops a message whose partition key is not a string, and
// go-amqp closes the link at a decimal or a char, which .NET and Java producers send. Neither exposes the message's
// bytes, so the connection is the only layer at which it can be recovered. The same holds for detecting that the SDK
// has reattached a link by itself.
//
// Invariant: every complete message is passed on, in order, and one that the SDK can read is unchanged.
package amqpfilter

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
)

const (
	frameHeaderSize = 8
	// maxMessageBytes is above the 20 MB that the largest tier of Event Hubs accepts.
	maxMessageBytes = 32 << 20

	// Descriptors of performatives.
	attachCode, detachCode, endCode, transferCode = 0x12, 0x16, 0x17, 0x14
)

type conn struct {
	net.Conn
	input  *bufio.Reader
	frames []byte // what the latest frame has become; the buffer is reused
	unread []byte // the part of frames that Read has not returned
	// partial holds each channel's incomplete message. The SDK opens one receiving link for each channel.
	partial          map[uint16]partialMessage
	onSequenceAttach func(address string)
}

// Wrap returns a connection that filters what it reads from inner. An error of Read is final. It calls
// onSequenceAttach with the source address before it attaches a link that starts at a sequence number.
func Wrap(inner net.Conn, onSequenceAttach func(address string)) net.Conn {
	return &conn{Conn: inner, input: bufio.NewReaderSize(inner, 64<<10), partial: map[uint16]partialMessage{}, onSequenceAttach: onSequenceAttach}
}

func (c *conn) Read(p []byte) (int, error) {
	for len(c.unread) == 0 {
		if err := c.readFrame(); err != nil {
			return 0, err
		}
		c.unread = c.frames
	}
	count := copy(p, c.unread)
	c.unread = c.unread[count:]
	return count, nil
}

func (c *conn) readFrame() error {
	header, err := c.input.Peek(frameHeaderSize)
	if err != nil {
		return err
	}
	size, bodyStart := int(binary.BigEndian.Uint32(header)), 4*int(header[4])
	isAMQPFrame, channel := header[5] == 0, binary.BigEndian.Uint16(header[6:])
	if bytes.HasPrefix(header, []byte("AMQP")) { // the protocol header
		size, isAMQPFrame = frameHeaderSize, false
	}
	if size < frameHeaderSize || size > maxMessageBytes {
		return fmt.Errorf("invalid AMQP frame size %d", size)
	}
	c.frames = slices.Grow(c.frames[:0], size)[:size]
	if _, err := io.ReadFull(c.input, c.frames); err != nil || !isAMQPFrame || bodyStart < frameHeaderSize || bodyStart >= size {
		return err
	}
	performative, payload := splitValue(c.frames[bodyStart:])
	switch code, fields := splitDescribed(performative); code {
	case transferCode:
		return c.filterTransfer(channel, fields, payload)
	case attachCode:
		c.removeMessageSizeLimit(fields)
	case detachCode, endCode:
		delete(c.partial, channel)
	}
	return nil
}

// setField returns the header and the performative of frame, with the field at index set to an encoded value.
func setField(frame []byte, index int, value string) []byte {
	bodyStart := 4 * int(frame[4])
	performative, _ := splitValue(frame[bodyStart:])
	code, list := splitDescribed(performative)
	fields, _ := splitElements(list)
	for len(fields) <= index {
		fields = append(fields, []byte(nullValue))
	}
	fields[index] = []byte(value)
	return appendFrame(nil, frame[:bodyStart], encodeSection(code, encodeCompound(list32Format, fields)))
}
