package amqpfilter

import (
	"encoding/binary"
	"fmt"
	"slices"
)

const (
	// maxFrameSize is the largest frame that go-amqp accepts. The SDK does not change its default.
	maxFrameSize = 64 << 10
	// Indexes of a transfer's fields.
	moreField, abortedField = 5, 9
)

// partialMessage holds the frames of a message until its last one arrives.
type partialMessage struct {
	// firstHead is the first frame without its payload. It has the delivery's id and tag, which later frames may repeat.
	firstHead  []byte
	payload    []byte
	frameCount int
}

// filterTransfer replaces c.frames, one transfer frame that ends with payload, by the frames to pass on.
func (c *conn) filterTransfer(channel uint16, fields, payload []byte) error {
	hasMore, isAborted := readTransferFlags(fields)
	partial, isContinued := c.partial[channel]
	if !isContinued && !hasMore && (isAborted || isReadable(payload)) {
		return nil
	}
	head := slices.Clone(c.frames[:len(c.frames)-len(payload)])
	if !isContinued {
		partial.firstHead = setField(head, moreField, trueValue)
	}
	partial.payload, partial.frameCount = append(partial.payload, payload...), partial.frameCount+1
	c.frames = c.frames[:0]
	switch delete(c.partial, channel); {
	case len(partial.payload) > maxMessageBytes:
		return fmt.Errorf("an AMQP message exceeds %d bytes", maxMessageBytes)
	case isAborted:
		partial.payload = nil
	case hasMore:
		c.partial[channel] = partial
		return nil
	case !isReadable(partial.payload):
		partial.payload = rewriteMessage(partial.payload)
	}
	return c.appendMessage(partial, head)
}

// appendMessage appends at least as many frames as were received. Flow control counts frames, so with fewer the
// service's view of the session's window would shrink with each message.
func (c *conn) appendMessage(message partialMessage, lastHead []byte) error {
	capacity := maxFrameSize - max(len(message.firstHead), len(lastHead))
	if capacity < maxFrameSize/2 {
		return fmt.Errorf("the fields of an AMQP transfer exceed %d bytes", maxFrameSize/2)
	}
	rest := message.payload
	for count := 1; count < message.frameCount || len(rest) > capacity; count++ {
		size := min(len(rest), capacity)
		c.frames, rest = appendFrame(c.frames, message.firstHead, rest[:size]), rest[size:]
	}
	c.frames = appendFrame(c.frames, lastHead, rest)
	return nil
}

// appendFrame appends head, with its size corrected, and payload.
func appendFrame(frames, head, payload []byte) []byte {
	frames = binary.BigEndian.AppendUint32(frames, uint32(len(head)+len(payload)))
	return append(append(frames, head[4:]...), payload...)
}

func readTransferFlags(fields []byte) (hasMore, isAborted bool) {
	rest := getElements(fields)
	for index := 0; len(rest) > 0; index++ {
		var field []byte
		field, rest = splitValue(rest)
		hasMore = hasMore || index == moreField && isTrue(field)
		isAborted = isAborted || index == abortedField && isTrue(field)
	}
	return hasMore, isAborted
}
