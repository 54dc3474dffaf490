package billing_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
)

func FuzzOnlyTheIssuedTokenIsAccepted(f *testing.F) {
	key, issuedAt := billing.LinkKey("0123456789abcdef"), time.Unix(1_800_000_000, 0)
	c := billing.Charge{ChargeID: "chg_49c2_1", CustomerID: "cus_1", State: billing.Declined}
	issued := strings.TrimPrefix(key.NewURL("https://pay.example", c, issuedAt), "https://pay.example/pay/")
	f.Add(issued)
	for i := range issued {
		f.Add(issued[:i])
		f.Add(issued[:i] + "\n" + issued[i:])
		f.Add(issued[:i] + string(issued[i]^1) + issued[i+1:])
	}
	f.Fuzz(func(t *testing.T, token string) {
		link, isValid := key.ParseToken(token, issuedAt.Add(billing.LinkTTL-time.Second))
		require.Equal(t, token == issued, isValid)
		require.Equal(t, isValid, link.IsFor(c))
		_, isValid = key.ParseToken(token, issuedAt.Add(billing.LinkTTL))
		require.False(t, isValid)
	})
}
