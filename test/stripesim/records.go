package stripesim

import (
	"maps"
	"time"
)

// chargeKey is the metadata key that holds ehbilling's charge id. The Charge fields of [Request], [Attempt] and
// [Intent] hold its value.
const chargeKey = "ehbilling_charge"

// Request is one API request.
type Request struct {
	ID             string
	Op             Op
	Caller         string
	Customer       string
	Intent         string
	Charge         string // ehbilling's charge id; a list request has none
	IdempotencyKey string
	Expand         []string
	At             time.Time
	Answered       time.Time // zero while in progress
	Status         int       // 0 while in progress, and for a reset connection
	Replayed       bool
}

// Attempt is one payment attempt, which Stripe calls a Charge.
type Attempt struct {
	ID       string
	Intent   string // empty for a direct charge
	Charge   string
	Customer string
	Method   string
	Amount   int64
	Currency string
	Metadata map[string]string
	Status   string
	At       time.Time
	Refunded int64
	Disputed bool
}

// Intent is a PaymentIntent.
type Intent struct {
	ID                 string
	Charge             string
	Customer           string
	Amount             int64
	Currency           string
	Metadata           map[string]string
	Status             string
	CancellationReason string
	Created            time.Time
	// These fields are a string or nil. Seed ignores them.
	Description, ReceiptEmail, DescriptorSuffix any
}

// Requests returns the matching requests to all accounts, in order of arrival.
func (s *Sim) Requests(m Match) (requests []Request) {
	s.forEachRequest(m, func(r *Request) { requests = append(requests, *r) })
	return requests
}

// CountRequests counts the matching completed requests by endpoint and status.
func (s *Sim) CountRequests(m Match) map[Op]map[int]int {
	counts := map[Op]map[int]int{}
	s.forEachRequest(m, func(r *Request) {
		if r.Answered.IsZero() {
			return
		}
		if counts[r.Op] == nil {
			counts[r.Op] = map[int]int{}
		}
		counts[r.Op][r.Status]++
	})
	return counts
}

func (s *Sim) forEachRequest(m Match, visit func(*Request)) {
	s.withLock(func() {
		for _, r := range s.requests {
			if m.matches(r) {
				visit(r)
			}
		}
	})
}

// PaymentCount returns len(Payments()) in constant time.
func (a *Account) PaymentCount() (count int) {
	a.sim.withLock(func() { count = a.paymentCount })
	return count
}

// Payments returns the succeeded attempts, oldest first.
func (a *Account) Payments() (payments []Attempt) {
	for _, attempt := range a.Attempts() {
		if attempt.Status == Succeeded {
			payments = append(payments, attempt)
		}
	}
	return payments
}

// Attempts returns every attempt, oldest first.
func (a *Account) Attempts() (attempts []Attempt) {
	a.sim.withLock(func() {
		for _, ch := range a.charges.all {
			intentID, _ := ch.Intent.(string)
			attempts = append(attempts, Attempt{
				ID: ch.ID, Intent: intentID, Charge: ch.Metadata[chargeKey], Customer: ch.Customer, Method: ch.Method,
				Amount: ch.Amount, Currency: ch.Currency, Metadata: maps.Clone(ch.Metadata),
				Status: ch.Status, At: ch.createdAt, Refunded: ch.AmountRefunded, Disputed: ch.Disputed,
			})
		}
	})
	return attempts
}

// PaidTwice returns the charge ids that have more than one succeeded or pending attempt.
func (a *Account) PaidTwice() (charges []string) {
	attemptCounts := map[string]int{}
	for _, attempt := range a.Attempts() {
		if attempt.Status == Failed || attempt.Charge == "" {
			continue
		}
		if attemptCounts[attempt.Charge]++; attemptCounts[attempt.Charge] == 2 {
			charges = append(charges, attempt.Charge)
		}
	}
	return charges
}

// Intents returns every intent, oldest first.
func (a *Account) Intents() (intents []Intent) {
	a.sim.withLock(func() {
		for _, in := range a.intents.all {
			intents = append(intents, Intent{
				ID: in.ID, Charge: in.Metadata[chargeKey], Customer: in.customerID, Amount: in.Amount, Currency: in.Currency,
				Metadata: maps.Clone(in.Metadata), Status: in.Status, CancellationReason: in.CancellationReason, Created: time.Unix(in.Created, 0),
				Description: in.Description, ReceiptEmail: in.ReceiptEmail, DescriptorSuffix: in.DescriptorSuffix,
			})
		}
	})
	return intents
}
