package stack

import (
	"context"
	"encoding/json/v2"
)

// Charge is a row of "ehbilling charges list".
type Charge struct {
	ID          string `json:"id"`
	State       string `json:"state"`
	Account     string `json:"accountId"`
	Order       string `json:"orderId"`
	Period      string `json:"billingPeriod"`
	AmountMinor int64  `json:"amountCents"`
	Currency    string `json:"currency"`
	Customer    string `json:"stripeCustomerId"`
	Intent      string `json:"paymentIntentId"`
	Reason      string `json:"reason"`
}

// DeadLetter is a row of "ehbilling dead-letters list".
type DeadLetter struct {
	ID     string `json:"id"`
	Reason string `json:"reason"`
}

// ListCharges runs "charges list" with selectors such as "--state", "held".
func (s *Stack) ListCharges(ctx context.Context, selectors ...string) ([]Charge, error) {
	return listRows[Charge](ctx, s, "charges", selectors)
}

// ListDeadLetters runs "dead-letters list" with selectors.
func (s *Stack) ListDeadLetters(ctx context.Context, selectors ...string) ([]DeadLetter, error) {
	return listRows[DeadLetter](ctx, s, "dead-letters", selectors)
}

func listRows[Row any](ctx context.Context, s *Stack, commandGroup string, selectors []string) (rows []Row, err error) {
	result, err := s.Exec(ctx, Command{Args: append([]string{commandGroup, "list", "--output", "json"}, selectors...)})
	if err == nil {
		err = result.Err()
	}
	if err == nil {
		err = json.Unmarshal([]byte(result.Stdout), &rows)
	}
	return rows, err
}
