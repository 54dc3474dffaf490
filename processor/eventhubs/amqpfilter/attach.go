package amqpfilter

import "bytes"

// Indexes of the fields of an attach. The source's first field is its address.
const roleField, sourceField, maxMessageSizeField = 2, 5, 10

// removeMessageSizeLimit clears the limit in c.frames, the service's attach, if the service is the link's sender. go-amqp
// closes the link at a larger message, and a rewritten one can be. The limit of maxMessageBytes remains.
func (c *conn) removeMessageSizeLimit(list []byte) {
	if fields, _ := splitElements(list); len(fields) > maxMessageSizeField && !isTrue(fields[roleField]) {
		c.frames = setField(c.frames, maxMessageSizeField, nullValue)
	}
}

// Write passes frame on unchanged. go-amqp writes one whole frame in each call.
func (c *conn) Write(frame []byte) (int, error) {
	if address, found := findSequenceAttach(frame); found {
		c.onSequenceAttach(address)
	}
	return c.Conn.Write(frame)
}

// findSequenceAttach returns the source address of an attach frame whose filter selects by sequence number.
func findSequenceAttach(frame []byte) (address string, found bool) {
	performative, _ := splitValue(frame[min(frameHeaderSize, len(frame)):])
	code, list := splitDescribed(performative)
	if code != attachCode {
		return "", false
	}
	fields, _ := splitElements(list)
	if len(fields) <= sourceField || !bytes.Contains(fields[sourceField], []byte("x-opt-sequence-number")) {
		return "", false
	}
	_, source := splitDescribed(fields[sourceField])
	switch encoded, _ := splitValue(getElements(source)); {
	case len(encoded) > 0 && encoded[0] == string8Format:
		return string(encoded[2:]), true
	case len(encoded) > 0 && encoded[0] == string32Format:
		return string(encoded[5:]), true
	}
	return "", false
}
