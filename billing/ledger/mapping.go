package ledger

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"slices"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/ledger/internal/db"
)

// SaveEventSamples replaces the source's samples in the given slots. It skips a sample that names an erased customer
// or account, which the event of another charge can do.
func (l *Ledger) SaveEventSamples(ctx context.Context, source string, samplesBySlot map[int32]billing.EventSample) error {
	var allIDs []string
	idsBySlot := map[int32][]string{}
	for slot, sample := range samplesBySlot {
		text := slices.Concat(sample.Body, []byte("\n"+sample.Properties))
		idsBySlot[slot] = append(event.ListCustomerIDs(text), event.FindOwner(text).AccountID)
		allIDs = append(allIDs, idsBySlot[slot]...)
	}
	erasedAt, err := l.GetErasureTimes(ctx, allIDs)
	if err != nil {
		return err
	}
	params := db.SaveEventSamplesParams{Source: source}
	for slot, sample := range samplesBySlot {
		if slices.ContainsFunc(idsBySlot[slot], func(id string) bool { return !erasedAt[id].IsZero() }) {
			continue
		}
		params.Slots, params.ChargeIds = append(params.Slots, slot), append(params.ChargeIds, sample.ChargeID)
		params.Bodies, params.Origins = append(params.Bodies, sample.Body), append(params.Origins, sample.Origin)
		params.Properties = append(params.Properties, string(sample.Properties))
	}
	return l.queries.SaveEventSamples(ctx, params)
}

// ListEventSamples returns the source's samples.
func (l *Ledger) ListEventSamples(ctx context.Context, source string) ([]billing.EventSample, error) {
	rows, err := l.queries.ListEventSamples(ctx, source)
	samples := make([]billing.EventSample, len(rows))
	for i, row := range rows {
		samples[i] = billing.EventSample{Body: row.Body, Properties: event.StoredProperties(row.Properties), Origin: row.Origin, ChargeID: row.ChargeID}
	}
	return samples, err
}

// AddIgnoredEvents adds count to the number of events that the source's mapping has ignored.
func (l *Ledger) AddIgnoredEvents(ctx context.Context, source string, count int64) error {
	return l.queries.AddIgnoredEvents(ctx, db.AddIgnoredEventsParams{Source: source, Count: count})
}

// CountIgnoredEvents returns the total of all sources.
func (l *Ledger) CountIgnoredEvents(ctx context.Context) (int64, error) {
	return l.queries.CountIgnoredEvents(ctx)
}

// encodeOptional returns a struct of strings, numbers and booleans as JSON, or "" for its zero value.
func encodeOptional[T comparable](value T) string {
	if value == *new(T) {
		return ""
	}
	text, _ := json.Marshal(value, jsontext.AllowInvalidUTF8(true)) // such a struct cannot fail
	return string(text)
}

// decodeOptional reverses encodeOptional.
func decodeOptional[T any](text string) T {
	if text == "" {
		return *new(T)
	}
	var value T
	_ = json.Unmarshal([]byte(text), &value) // only encodeOptional writes these columns
	return value
}

// encodeStripeOptions returns nil to keep the stored options. Only a correction or an adjustment can remove them.
func encodeStripeOptions(write *billing.ChargeWrite) *string {
	action := write.Entry.Action
	mayRemove := action == billing.ActionCorrected || action == billing.ActionAdjusted || action == billing.ActionAdjustmentRestored
	if text := encodeOptional(write.Charge.StripeOptions); text != "" || mayRemove {
		return new(text)
	}
	return nil
}
