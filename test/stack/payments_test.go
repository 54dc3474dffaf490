package stack

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/stripesim"
)

func TestComparePaymentsDetectsEachViolation(t *testing.T) {
	attempt := func(customer string, amount int64, status string) stripesim.Attempt {
		return stripesim.Attempt{
			Customer: customer, Amount: amount, Currency: "usd", Status: status,
			Metadata: map[string]string{"ehbilling_account": NewUsage(customer, amount).Account, "ehbilling_period": Period},
		}
	}
	s := &Stack{expectedPayments: map[paymentKey]Usage{}}
	s.ExpectPayment(NewUsage("cus_once", 100), NewUsage("cus_once", 100), NewUsage("cus_twice", 200), NewUsage("cus_never", 300), NewUsage("cus_more", 400))
	comparison := comparePayments(s.expectedPayments, []stripesim.Attempt{
		attempt("cus_once", 100, stripesim.Failed), attempt("cus_once", 100, stripesim.Succeeded),
		attempt("cus_twice", 200, stripesim.Succeeded), attempt("cus_twice", 200, stripesim.Pending),
		attempt("cus_never", 300, stripesim.Failed),
		attempt("cus_more", 401, stripesim.Succeeded),
		attempt("cus_stranger", 500, stripesim.Succeeded),
		{Customer: "cus_once", Amount: 100, Currency: "usd", Status: stripesim.Succeeded}, // another system's
	})
	require.Equal(t, PaymentComparison{
		Expected: 4, Paid: 4, ExpectedMinor: map[string]int64{"usd": 1000}, PaidMinor: map[string]int64{"usd": 1201},
		Unpaid:    []string{"acc-never for 2026-10"},
		PaidTwice: []string{"acc-twice for 2026-10"},
		Wrong:     []string{"acc-more for 2026-10 (cus_more paid 401 usd)", "acc-stranger for 2026-10 (cus_stranger paid 500 usd)"},
	}, comparison)
	require.ErrorContains(t, comparison.Err(), "1 paid twice: acc-twice")
}
