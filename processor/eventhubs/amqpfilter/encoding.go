package amqpfilter

import (
	"encoding/binary"
	"fmt"
	"math/big"
	"slices"
)

// Format codes of the AMQP 1.0 type system.
const (
	describedFormat                                    = 0x00
	charFormat                                         = 0x73
	decimal32Format, decimal64Format, decimal128Format = 0x74, 0x84, 0x94
	smallUlongFormat, ulongFormat                      = 0x53, 0x80
	binary8Format, binary32Format                      = 0xa0, 0xb0
	string8Format, string32Format                      = 0xa1, 0xb1
	list8Format, map8Format, list32Format, map32Format = 0xc0, 0xc1, 0xd0, 0xd1
)

// Encoded values.
const nullValue, trueValue = "\x40", "\x41"

func isTrue(value []byte) bool { return string(value) == trueValue || string(value) == "\x56\x01" }

// splitValue returns the first encoded value of data, and the rest. Both are nil if the value is invalid.
func splitValue(data []byte) (value, rest []byte) {
	end := 0
	for remaining := 1; remaining > 0; remaining-- {
		if end >= len(data) {
			return nil, nil
		}
		format := data[end]
		if end++; format == describedFormat {
			remaining += 2 // the descriptor and the value
			continue
		}
		size, isValid := measureContent(format, data[end:])
		if !isValid {
			return nil, nil
		}
		end += size
	}
	return data[:end], data[end:]
}

// measureContent returns how many bytes of data, which follows a format code, belong to the value.
func measureContent(format byte, data []byte) (size int, isValid bool) {
	// The upper four bits of a format code give the width of the value, or of its size.
	switch category := format >> 4; {
	case category == 4:
	case category >= 5 && category <= 9:
		size = 1 << (category - 5)
	case category >= 0xa && category%2 == 0 && len(data) >= 1:
		size = 1 + int(data[0])
	case category >= 0xa && category%2 == 1 && len(data) >= 4:
		size = 4 + int(binary.BigEndian.Uint32(data))
	default:
		return 0, false
	}
	return size, size <= len(data)
}

// splitDescribed returns the numeric descriptor of a performative or a section, or 0, and the value described.
func splitDescribed(value []byte) (code byte, described []byte) {
	if len(value) == 0 || value[0] != describedFormat {
		return 0, nil
	}
	descriptor, described := splitValue(value[1:])
	if len(descriptor) > 0 && (descriptor[0] == smallUlongFormat || descriptor[0] == ulongFormat) {
		code = descriptor[len(descriptor)-1]
	}
	return code, described
}

// getElements returns the encoded elements of a list or a map, and nil for any other value.
func getElements(value []byte) []byte {
	switch {
	case len(value) >= 3 && (value[0] == list8Format || value[0] == map8Format):
		return value[3:]
	case len(value) >= 9 && (value[0] == list32Format || value[0] == map32Format):
		return value[9:]
	}
	return nil
}

// splitElements returns each encoded element of a list or a map. It reports false if one is invalid.
func splitElements(value []byte) (elements [][]byte, isValid bool) {
	for rest := getElements(value); len(rest) > 0; {
		var element []byte
		if element, rest = splitValue(rest); element == nil {
			return elements, false
		}
		elements = append(elements, element)
	}
	return elements, true
}

func encodeVariable(format byte, content []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{format}, uint32(len(content))), content...)
}

func encodeCompound(format byte, elements [][]byte) []byte {
	count := binary.BigEndian.AppendUint32(nil, uint32(len(elements)))
	return encodeVariable(format, append(count, slices.Concat(elements...)...))
}

func encodeSection(code byte, value []byte) []byte {
	return append([]byte{describedFormat, smallUlongFormat, code}, value...)
}

// replaceUnsupported replaces each decimal and char in a valid, non-empty value by a string.
func replaceUnsupported(value []byte, depth int) []byte {
	switch format := value[0]; format {
	case charFormat:
		return encodeVariable(string32Format, fmt.Appendf(nil, "%c", binary.BigEndian.Uint32(value[1:])))
	case decimal32Format:
		return encodeVariable(string32Format, formatDecimal(value[1:], 8, 101))
	case decimal64Format:
		return encodeVariable(string32Format, formatDecimal(value[1:], 10, 398))
	case decimal128Format:
		return encodeVariable(string32Format, formatDecimal(value[1:], 14, 6176))
	case list8Format, map8Format, list32Format, map32Format:
		elements, isValid := splitElements(value)
		if !isValid || depth == maxDepth {
			return value
		}
		for i, element := range elements {
			elements[i] = replaceUnsupported(element, depth+1)
		}
		return encodeCompound(format|0x10, elements) // the 32-bit form
	}
	return value
}

// formatDecimal returns the exact text of an IEEE 754 decimal in the binary integer encoding.
func formatDecimal(encoded []byte, exponentBits, bias int) []byte {
	bits, coefficientBits := new(big.Int).SetBytes(encoded), 8*len(encoded)-1-exponentBits
	implicitPrefix := int64(0)
	switch {
	case encoded[0]&0x78 == 0x78: // also infinity
		return []byte("NaN")
	case encoded[0]&0x60 == 0x60:
		coefficientBits, implicitPrefix = coefficientBits-2, 0b100
	}
	modulus := new(big.Int).Lsh(big.NewInt(1), uint(coefficientBits))
	upper, coefficient := new(big.Int).DivMod(bits, modulus, new(big.Int))
	coefficient.Add(coefficient, modulus.Mul(modulus, big.NewInt(implicitPrefix)))
	if encoded[0]&0x80 != 0 {
		coefficient.Neg(coefficient)
	}
	exponent := int(upper.Int64()&(1<<exponentBits-1)) - bias
	text := fmt.Appendf(nil, "%de%d", coefficient, exponent)
	const maxPlainExponent = 34
	if exponent < -maxPlainExponent || exponent > maxPlainExponent {
		return text
	}
	number, _ := new(big.Rat).SetString(string(text))
	return []byte(number.FloatString(max(0, -exponent)))
}
