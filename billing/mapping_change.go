package billing

import (
	"context"
	"errors"
	"fmt"

	"github.com/ehbilling/ehbilling/billing/event"
)

// ErrMappingChanged means that the mapping would bill an event again under another charge id.
var ErrMappingChanged = errors.New("EHBILLING_EVENT_MAPPING differs from the one that billed this source's events")

// An EventSample is a recent event, on which a changed mapping is tested.
type EventSample struct {
	Body       []byte
	Properties event.StoredProperties
	Origin     string
	// ChargeID is a charge that the event is known to have given, or "".
	ChargeID string
}

// CheckMappingChange returns an ErrMappingChanged error if, for one of samples, next replaces the charge that billed it
// by a new one. A mapping may ignore or reject an event that was billed, and may add outputs to it.
func CheckMappingChange(ctx context.Context, ledger ChargeStore, previous, next event.Rules, samples []EventSample) error {
	for _, sample := range samples {
		previousRecords := previous.DecodeMessage(sample.Body, sample.Properties)
		if sample.ChargeID != "" {
			previousRecords = append(previousRecords, event.Record{Request: event.ChargeRequest{ChargeID: sample.ChargeID}})
		}
		replaced, added := CompareRecords(previousRecords, next.DecodeMessage(sample.Body, sample.Properties))
		if len(added) == 0 {
			continue
		}
		billed, err := findRequest(ctx, ledger, replaced, func(c Charge, request event.ChargeRequest) bool {
			return isBilledBy(c, request, request.ChargeID == sample.ChargeID)
		})
		if err != nil {
			return err
		}
		if billed.ChargeID == "" {
			continue
		}
		unbilled, err := findRequest(ctx, ledger, added, func(c Charge, _ event.ChargeRequest) bool { return !c.Exists() })
		if err != nil {
			return err
		}
		if unbilled.ChargeID != "" {
			return fmt.Errorf("%w, and would bill event %s again: it gave charge %s, and would now give %s. Keep the id and the period "+
				"of each output as they were, cancel or refund the old charges, or set EHBILLING_FIRST_PERIOD to a period that has no charge yet",
				ErrMappingChanged, sample.Origin, describeIdentity(next, billed), describeIdentity(next, unbilled))
		}
	}
	return nil
}

// CompareRecords returns the requests of previous whose charge id next lacks, and those of next whose charge id previous lacks.
func CompareRecords(previous, next []event.Record) (replaced, added []event.ChargeRequest) {
	return subtractRequests(previous, next), subtractRequests(next, previous)
}

func subtractRequests(records, others []event.Record) (requests []event.ChargeRequest) {
	otherIDs := map[string]bool{}
	for _, other := range others {
		if other.Err == nil {
			otherIDs[other.Request.ChargeID] = true
		}
	}
	for _, record := range records {
		if record.Err == nil && !otherIDs[record.Request.ChargeID] {
			requests = append(requests, record.Request)
		}
	}
	return requests
}

// isBilledBy reports whether c collects money for request. Unless the ledger recorded the event as billed, a request that
// conflicts with c is another bill with the same id, to which a mapping may give its own.
func isBilledBy(c Charge, request event.ChargeRequest, isRecorded bool) bool {
	isRefunded := c.RefundedMinor > 0 && c.GetNetMinor() <= 0 && (!c.IsAdjusted() || c.GetTotal().AmountMinor == 0)
	if !c.Exists() || c.State == Canceled || isRefunded {
		return false
	}
	_, isConflict := c.FindConflict(request)
	return isRecorded || !isConflict || c.Adjustment != nil // an adjusted charge conflicts with its first event
}

// findRequest returns the first of requests that matches, with the terms of its charge if there is one, or else the zero value.
func findRequest(ctx context.Context, ledger ChargeStore, requests []event.ChargeRequest, matches func(Charge, event.ChargeRequest) bool) (event.ChargeRequest, error) {
	for _, request := range requests {
		switch c, err := ledger.GetCharge(ctx, request.ChargeID); {
		case err != nil:
			return event.ChargeRequest{}, err
		case !matches(c, request):
		case c.Exists():
			return c.ChargeRequest, nil
		default:
			return request, nil
		}
	}
	return event.ChargeRequest{}, nil
}

func describeIdentity(rules event.Rules, request event.ChargeRequest) string {
	return fmt.Sprintf("%s (%s %s, period %s)", request.ChargeID, rules.Identity, event.Quote(rules.GetID(request)), request.Period)
}
