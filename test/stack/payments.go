package stack

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ehbilling/ehbilling/test/stripesim"
)

// paymentKey matches a payment to its usage without ehbilling's charge ID, so that a bug in deriving that ID cannot
// hide a double payment.
type paymentKey struct{ account, order, period string }

func (k paymentKey) String() string {
	return strings.Trim(k.account+"/"+k.order, "/") + " for " + k.period
}

// ExpectPayment records usages that must be paid, without publishing them. A later usage for the same account and
// period replaces an earlier one, like a correction.
func (s *Stack) ExpectPayment(usages ...Usage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, usage := range usages {
		usage.Currency = strings.ToLower(cmp.Or(usage.Currency, "usd"))
		s.expectedPayments[paymentKey{usage.Account, usage.Order, usage.Period}] = usage
	}
}

// PaymentComparison compares the expected payments with Stripe's records. Each list is sorted and identifies events by
// account, order and period.
type PaymentComparison struct {
	Expected, Paid           int              // number of expected and of successful payments
	ExpectedMinor, PaidMinor map[string]int64 // by currency
	Unpaid                   []string
	PaidTwice                []string // includes bank debits that are still processing
	Wrong                    []string // unexpected, or with a different customer, amount or currency
}

// ComparePayments compares the expected payments with Stripe's records. It skips payments without account or order
// metadata, which belong to another system. Of supplements it reports only those that were paid twice.
func (s *Stack) ComparePayments() PaymentComparison {
	attempts := s.Stripe.Attempts()
	s.mu.Lock()
	defer s.mu.Unlock()
	return comparePayments(s.expectedPayments, attempts)
}

func comparePayments(expectedPayments map[paymentKey]Usage, attempts []stripesim.Attempt) PaymentComparison {
	comparison := PaymentComparison{Expected: len(expectedPayments), ExpectedMinor: map[string]int64{}, PaidMinor: map[string]int64{}}
	attemptCount, paid := map[paymentKey]int{}, map[paymentKey]bool{}
	for _, attempt := range attempts {
		key := paymentKey{attempt.Metadata["ehbilling_account"], attempt.Metadata["ehbilling_order"], attempt.Metadata["ehbilling_period"]}
		if attempt.Status == stripesim.Failed || key.account+key.order == "" {
			continue
		}
		revision := attempt.Metadata["ehbilling_revision"]
		if revision != "" { // a supplement, of which each adjustment may have one
			key.period += " adjustment " + revision
		}
		if attemptCount[key]++; attemptCount[key] == 2 {
			comparison.PaidTwice = append(comparison.PaidTwice, key.String())
		}
		if attempt.Status != stripesim.Succeeded || revision != "" {
			continue
		}
		paid[key] = true
		comparison.Paid++
		comparison.PaidMinor[attempt.Currency] += attempt.Amount
		if usage := expectedPayments[key]; usage.AmountMinor != attempt.Amount || usage.Currency != attempt.Currency || usage.Customer != attempt.Customer {
			comparison.Wrong = append(comparison.Wrong, fmt.Sprintf("%s (%s paid %d %s)", key, attempt.Customer, attempt.Amount, attempt.Currency))
		}
	}
	for key, usage := range expectedPayments {
		comparison.ExpectedMinor[usage.Currency] += usage.AmountMinor
		if !paid[key] {
			comparison.Unpaid = append(comparison.Unpaid, key.String())
		}
	}
	for _, list := range [][]string{comparison.Unpaid, comparison.PaidTwice, comparison.Wrong} {
		slices.Sort(list)
	}
	return comparison
}

// Err returns nil if every expected payment was made exactly once and no other payment was made.
func (comparison PaymentComparison) Err() error {
	formatViolation := func(violation string, keys []string) error {
		const maxExamples = 5
		if len(keys) == 0 {
			return nil
		}
		return fmt.Errorf("%d %s: %s", len(keys), violation, strings.Join(keys[:min(len(keys), maxExamples)], ", "))
	}
	return errors.Join(formatViolation("unpaid", comparison.Unpaid), formatViolation("paid twice", comparison.PaidTwice), formatViolation("paid incorrectly", comparison.Wrong))
}
