package payment

import (
	"context"
	"errors"
	"sync"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
)

var errMappingReplaced = errors.New("another instance has started with an EHBILLING_EVENT_MAPPING that gives this event another charge id: " +
	"replay it after the rollout, or after a restart of the instances if the mapping was rolled back")

// DecodedEvent is an event with the records that this instance's mapping makes of it.
type DecodedEvent struct {
	Body       []byte
	Properties event.Properties
	Records    []event.Record
	// Origin is the event's processor.Event.Origin.
	Origin string

	mu sync.Mutex
	// replacedIDs, unless nil, has the charge ids of Records that comparedMapping replaces by others.
	replacedIDs     map[string]bool
	comparedMapping string
}

// isReplacedBy reports whether the published mapping gives the event other charge ids in place of chargeID.
func (e *DecodedEvent) isReplacedBy(published billing.SourceSettings, ownRules event.Rules, chargeID string) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.replacedIDs != nil && e.comparedMapping == published.Mapping {
		return e.replacedIDs[chargeID]
	}
	rules, err := published.OverrideRules(ownRules)
	if err != nil {
		return false // the mapping is of a later release, and passed that release's check at start
	}
	e.replacedIDs, e.comparedMapping = map[string]bool{}, published.Mapping
	if replaced, added := billing.CompareRecords(e.Records, rules.DecodeMessage(e.Body, e.Properties)); len(added) > 0 {
		for _, request := range replaced {
			e.replacedIDs[request.ChargeID] = true
		}
	}
	return e.replacedIDs[chargeID]
}

// checkMappingIsCurrent returns errMappingReplaced for a new charge that a newer instance of the source would bill again, under another id,
// if the event were redelivered. It runs just before the insert, because an event can wait for minutes after it is decoded.
func (j *chargeJob) checkMappingIsCurrent(ctx context.Context, controls billing.Controls) error {
	config := &j.service.config
	published, found := controls.Sources[config.Source]
	if !found || published.Mapping == config.Rules.Mapping.Source() || !j.event.isReplacedBy(published, config.Rules, j.chargeID) {
		return nil
	}
	if c, err := j.syncer.Ledger.GetCharge(ctx, j.chargeID); err != nil || c.Exists() {
		return err
	}
	return errMappingReplaced
}
