package report

import (
	"context"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger"
)

// ErrNotFound is wrapped by the error for an ID that is not in the ledger.
var ErrNotFound = errors.New("not found")

// DeadLetterDetail is a dead letter and the events that produced it.
type DeadLetterDetail struct {
	billing.DeadLetter

	Occurrences ledger.Occurrences
}

// LoadDeadLetter reads the dead letter id, or returns ErrNotFound.
func LoadDeadLetter(ctx context.Context, store *ledger.Ledger, id string) (detail DeadLetterDetail, err error) {
	if ledger.IsText(id) {
		if detail.DeadLetter, err = store.GetDeadLetter(ctx, id); err != nil {
			return detail, err
		}
	}
	if detail.ID == "" {
		return detail, fmt.Errorf("%w: the ledger has no dead letter %q", ErrNotFound, id)
	}
	detail.Occurrences, err = store.GetDeadLetterOccurrences(ctx, id)
	return detail, err
}

// DeadLetterObject is the JSON representation of one dead letter.
type DeadLetterObject struct {
	ID          string                  `json:"id"`
	State       billing.DeadLetterState `json:"state"`
	Reason      string                  `json:"reason"`
	ReasonCode  billing.ReasonCode      `json:"reasonCode"`
	ChargeID    string                  `json:"chargeId"`
	Origin      string                  `json:"origin"`
	Count       int64                   `json:"count"`
	FirstSeenAt time.Time               `json:"firstSeenAt"`
	LastSeenAt  time.Time               `json:"lastSeenAt"`
	Actor       string                  `json:"actor"`
	Note        string                  `json:"note"`
	Body        string                  `json:"body,omitempty"`
	BodyBase64  []byte                  `json:"bodyBase64,omitempty"` // replaces Body if the bytes are not UTF-8
	Origins     struct {
		Total int64              `json:"total"`
		First []occurrenceObject `json:"first"`
	} `json:"origins,omitzero"`
}

type occurrenceObject struct {
	Origin string    `json:"origin"`
	At     time.Time `json:"at"`
}

// ToObject returns the JSON representation of d.
func (d DeadLetterDetail) ToObject() DeadLetterObject {
	object := DeadLetterObject{
		ID: d.ID, State: d.State, Reason: d.Reason, ReasonCode: d.ReasonCode, ChargeID: d.ChargeID, Origin: d.Origin, Count: d.Count,
		FirstSeenAt: d.FirstSeen.UTC(), LastSeenAt: d.LastSeen.UTC(), Actor: d.Actor, Note: d.Note,
	}
	if utf8.Valid(d.Raw) {
		object.Body = string(d.Raw)
	} else {
		object.BodyBase64 = d.Raw
	}
	object.Origins.Total = d.Occurrences.Total
	for _, occurrence := range d.Occurrences.First {
		object.Origins.First = append(object.Origins.First, occurrenceObject{occurrence.Origin, occurrence.At.UTC()})
	}
	return object
}
