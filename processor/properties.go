package processor

import (
	"fmt"
	"math"
	"math/big"
	"reflect"
	"strings"
	"time"
)

// Properties yields a message's application properties or headers, with the types that the source's client
// decoded. It is nil if the message has none.
type Properties func(yield func(name string, value any) bool)

// NewProperties returns the Properties of a decoded map, which it does not copy.
func NewProperties(values map[string]any) Properties {
	if len(values) == 0 {
		return nil
	}
	return func(yield func(string, any) bool) {
		for name, value := range values {
			if !yield(name, value) {
				return
			}
		}
	}
}

// ToMap returns a new, non-nil map whose values have only the types nil, bool, int, *big.Int, float64, string,
// []any and map[string]any. Binary values, timestamps and UUIDs become strings. Of repeated names, the last is kept.
func (p Properties) ToMap() map[string]any {
	values := map[string]any{}
	if p != nil {
		for name, value := range p {
			values[name] = convertProperty(value)
		}
	}
	return values
}

// propertyOverheadBytes approximates a map entry, with a value of fixed size.
const propertyOverheadBytes = 48

func (p Properties) estimateSize() (size int) {
	for name, value := range p {
		size += propertyOverheadBytes + len(name)
		switch value := value.(type) {
		case nil, bool, int32, int64, float64, time.Time:
		case string:
			size += len(value)
		case []byte:
			size += len(value)
		default:
			size += len(fmt.Sprint(value))
		}
	}
	return size
}

func convertProperty(value any) any {
	switch value := value.(type) {
	case nil, bool:
		return value
	case []byte:
		return strings.ToValidUTF8(string(value), "\uFFFD")
	case time.Time:
		return value.UTC().Format(time.RFC3339Nano)
	case fmt.Stringer:
		return value.String()
	}
	switch v := reflect.ValueOf(value); {
	case v.CanInt():
		return int(v.Int())
	case v.CanUint() && v.Uint() <= math.MaxInt:
		return int(v.Uint())
	case v.CanUint():
		return new(big.Int).SetUint64(v.Uint())
	case v.CanFloat():
		return v.Float()
	case v.Kind() == reflect.Slice:
		elements := make([]any, v.Len())
		for i := range elements {
			elements[i] = convertProperty(v.Index(i).Interface())
		}
		return elements
	case v.Kind() == reflect.Map:
		members := make(map[string]any, v.Len())
		for name, member := range v.Seq2() {
			members[fmt.Sprint(name)] = convertProperty(member.Interface())
		}
		return members
	}
	return fmt.Sprint(value)
}
