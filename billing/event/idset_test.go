package event

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzIDSetMatcherAgreesWithIDMatcher(f *testing.F) {
	for _, seed := range [][3]string{
		{`{"accountId":"acc-1"}`, "acc-1", "acc-2"},
		{`{"accountId":"acc-12"}`, "acc-1", "12"},
		{`{"accountId":"\u0061da@example.com"}`, "ada@example.com", "x"},
		{`{"amountCents":42,"orderId":"7"}`, "42", "8"},
		{`{"orderId":7}`, "42", "7"},
		{"客户;100", "客户", "x"},
	} {
		f.Add([]byte(seed[0]), seed[1], seed[2])
	}
	f.Fuzz(func(t *testing.T, body []byte, first, second string) {
		if ValidateID(first) == nil && ValidateID(second) == nil {
			require.Equal(t, NewIDMatcher(first)(body) || NewIDMatcher(second)(body), NewIDSetMatcher([]string{first, second})(body))
		}
	})
}
