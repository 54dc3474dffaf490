package rabbitmq

import (
	"math/big"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ehbilling/ehbilling/processor"
)

// newProperties modifies headers.
func newProperties(headers amqp.Table) processor.Properties {
	replaceDecimals(headers)
	return processor.NewProperties(headers)
}

// replaceDecimals returns value with each decimal as exact text. It modifies tables and arrays in place.
func replaceDecimals(value any) any {
	switch value := value.(type) {
	case amqp.Decimal:
		divisor := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(value.Scale)), nil)
		return new(big.Rat).SetFrac(big.NewInt(int64(value.Value)), divisor).FloatString(int(value.Scale))
	case amqp.Table:
		for name, member := range value {
			value[name] = replaceDecimals(member)
		}
	case []any:
		for i, element := range value {
			value[i] = replaceDecimals(element)
		}
	}
	return value
}
