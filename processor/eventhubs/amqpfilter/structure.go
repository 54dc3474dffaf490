package amqpfilter

import "encoding/binary"

const (
	// maxDepth limits this package's recursion. It is above go-amqp's limit of 64, which decodeMessage then applies.
	maxDepth = 100
	// maxElementCount is go-amqp's limit for one list, map or array.
	maxElementCount = 65536
)

// isWellFormed reports whether message is a series of values in which each list, map and array has exactly the
// elements that it declares, within maxDepth and maxElementCount. Only then is the memory that go-amqp allocates
// proportional to the message's size.
func isWellFormed(message []byte) bool {
	_, isValid := countValues(message, 0)
	return isValid
}

func countValues(data []byte, depth int) (count int, isValid bool) {
	for ; len(data) > 0; count++ {
		var value []byte
		if value, data = splitValue(data); value == nil || !isContentWellFormed(value[0], value[1:], depth) {
			return 0, false
		}
	}
	return count, true
}

// isContentWellFormed checks the bytes that follow the format code of a value that splitValue returned.
func isContentWellFormed(format byte, content []byte, depth int) bool {
	const listCategory, arrayCategory = 0xc, 0xe // each is followed by its 32-bit form; maps are in the first
	var declaredCount int
	category := format >> 4
	switch {
	case depth > maxDepth:
		return false
	case format == describedFormat:
		declaredCount = 2 // the descriptor and the value
	case category < listCategory:
		return true
	case category%2 == 0 && len(content) >= 2:
		declaredCount, content = int(content[1]), content[2:]
	case category%2 == 1 && len(content) >= 8:
		declaredCount, content = int(binary.BigEndian.Uint32(content[4:])), content[8:]
	default:
		return false
	}
	if declaredCount > min(maxElementCount, len(content)) {
		return false
	}
	if category >= arrayCategory {
		return len(content) > 0 && isArrayWellFormed(content[0], content[1:], declaredCount, depth+1)
	}
	count, isValid := countValues(content, depth+1)
	return isValid && count == declaredCount
}

// isArrayWellFormed checks the elements of an array, which share one format code.
func isArrayWellFormed(format byte, elements []byte, count, depth int) bool {
	for range count {
		size, isValid := measureContent(format, elements)
		if !isValid || !isContentWellFormed(format, elements[:size], depth) {
			return false
		}
		elements = elements[size:]
	}
	return len(elements) == 0
}
