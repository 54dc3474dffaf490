package processor_test

import (
	"math"
	"math/big"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/processor"
)

func TestPropertiesAreConvertedToJSONTypes(t *testing.T) {
	require.Equal(t, map[string]any{}, processor.NewProperties(nil).ToMap())
	require.Equal(t, map[string]any{
		"bytes": "a\uFFFD", "small": 1, "large": new(big.Int).SetUint64(math.MaxUint64), "float": 0.5,
		"time": "1970-01-01T00:00:01Z", "nested": map[string]any{"1": []any{2, nil, true}},
	}, processor.NewProperties(map[string]any{
		"bytes": []byte("a\xff"), "small": uint8(1), "large": uint64(math.MaxUint64), "float": float32(0.5),
		"time": time.Unix(1, 0), "nested": map[any]any{int32(1): []any{int16(2), nil, true}},
	}).ToMap())
}
