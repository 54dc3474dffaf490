package event

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFindOwner(t *testing.T) {
	t.Parallel()
	for body, expected := range map[string]Owner{
		`{"account_id": "zo\u00eb", "OrderID":7, "stripeCustomerId":"cus_1", "amountCents":`: {"zoë", "7", "cus_1"},
		`{"tenant":{"stripe_customer":"cus_2"},"description":"\"accountId\":\"other\""}`:     {CustomerID: "cus_2"},
		"{\"accountId\":\"a\\u0000\",\"orderId\":\"\xff\"}":                                  {},
	} {
		require.Equal(t, expected, FindOwner([]byte(body)), body)
	}
}

func TestIDMatcher(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		id, body string
		expected bool
	}{
		{"a+b/😀", `{"accountId":"a\u002Bb\/\ud83d\ude00"}`, true}, {"acc-1", `{"accountId":"acc-10"}`, false},
		{"42", `{"tenant":{"id":42}}`, true}, {"42", `{"account_id":"42"}`, true}, {"42", `"{\"accountId\":42}"`, true}, {"42", `42,2026-10,990`, true},
		{"42", `{"accountId":"a","amountCents":42}`, false}, {"42", `{"amountPaid":"42"}`, false}, {"2026-10", `{"billingPeriod":"2026-10"}`, false},
	} {
		require.Equal(t, c.expected, NewIDMatcher(c.id)([]byte(c.body)), "%s in %s", c.id, c.body)
	}
}

func FuzzFindOwner(f *testing.F) {
	f.Add([]byte(`{"accountId":"a\ud83d","orderId":1,"stripeCustomerId":"cus_1"}`), "a")
	f.Fuzz(func(t *testing.T, body []byte, id string) {
		owner := FindOwner(body)
		for _, found := range []string{owner.AccountID, owner.OrderID, owner.CustomerID} {
			require.NoError(t, ValidateID(found))
		}
		NewIDMatcher(id)(body)
	})
}
