package billing

import (
	"fmt"
	"slices"

	"github.com/ehbilling/ehbilling/billing/event"
)

// LedgerOrigin is the origin of a dead letter that did not come from an event.
const LedgerOrigin = "the ledger"

// Decoding is what a dead letter needs besides its bytes in order to be decoded again. It is stored as JSON.
type Decoding struct {
	Properties event.StoredProperties `json:"properties,omitzero"`
	// OutputCount is set if the mapping had several outputs for the bytes, and OutputIndex then selects one.
	OutputIndex int `json:"outputIndex,omitzero"`
	OutputCount int `json:"outputCount,omitzero"`
	// IsCanonical means that the bytes are a ChargeRequest.JSON, to which no mapping applies.
	IsCanonical bool `json:"isCanonical,omitzero"`
}

// NewDeadLetter returns the ID, Raw and Decoding of the dead letter for a record that rules decoded.
// Where a copy of the event for each output would be too large, a conflict stores only its request. Valid outputs
// that were rejected after decoding need the event, and share one dead letter.
func NewDeadLetter(rules event.Rules, record event.Record) DeadLetter {
	if record.Request.ChargeID != "" && record.ExceedsDeadLetterLimit() {
		if record.Err == nil {
			return NewCanonicalDeadLetter(record.Request)
		}
		record.Output = nil
	}
	decoding := Decoding{Properties: event.StoreProperties(record.Properties)}
	key := slices.Clip(record.Raw)
	if output := record.Output; output != nil && output.Count > 1 {
		decoding.OutputIndex, decoding.OutputCount = output.Index, output.Count
		key = fmt.Appendf(key, "\x00%d", output.Index)
	}
	// Otherwise a trace id in the properties would make each copy of an event a separate dead letter.
	if rules.Mapping.UsesProperties() && decoding.Properties != "" {
		key = fmt.Appendf(key, "\x00%s", decoding.Properties)
	}
	return DeadLetter{ID: ComputeDeadLetterID(key), Raw: record.Raw, Decoding: decoding}
}

// NewCanonicalDeadLetter is NewDeadLetter for a request whose event is not stored.
func NewCanonicalDeadLetter(request event.ChargeRequest) DeadLetter {
	raw := request.JSON()
	return DeadLetter{ID: ComputeDeadLetterID(raw), Raw: raw, Decoding: Decoding{IsCanonical: true}}
}

// Decode returns the dead letter's records under rules. For one output of several, it returns only that output,
// unless the mapping now has another number of them.
func (d DeadLetter) Decode(rules event.Rules) []event.Record {
	if d.Decoding.IsCanonical || d.Origin == LedgerOrigin {
		rules.Mapping = nil
	}
	records := rules.DecodeMessage(d.Raw, d.Decoding.Properties)
	if index := d.Decoding.OutputIndex; len(records) == d.Decoding.OutputCount {
		return records[index : index+1]
	}
	return records
}
