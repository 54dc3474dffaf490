package operator

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/internal/intents"
)

// Discard closes a dead letter that needs no charge.
func (o *Operator) Discard(ctx context.Context, id string, options ActionOptions) error {
	deadLetter, err := o.getOpenDeadLetter(ctx, id)
	if err != nil {
		return err
	}
	return o.updateDeadLetter(ctx, deadLetter, billing.DeadLetterDiscarded, options)
}

// Replay decodes a dead letter again with the settings of its source, and returns its charges.
// If it is still invalid, it stays open with the new reason. If the mapping ignores it, it is closed with no charge.
func (o *Operator) Replay(ctx context.Context, id string, options ActionOptions) ([]billing.Charge, error) {
	deadLetter, err := o.getOpenDeadLetter(ctx, id)
	if err != nil {
		return nil, err
	}
	keepOpen := func(chargeID string, reason billing.Reason) error {
		deadLetter.ChargeID, deadLetter.ReasonCode, deadLetter.Reason = chargeID, reason.Code, reason.Text
		return cmp.Or(o.updateDeadLetter(ctx, deadLetter, billing.DeadLetterOpen, options), billing.NewNotAllowedError("%s", reason.Text))
	}
	records, err := o.decodeDeadLetter(ctx, deadLetter)
	if err != nil {
		return nil, err
	}
	s := o.newSyncer(options)
	s.Origin = deadLetter.Origin
	if deadLetter.ChargeID != "" && replacesCharge(records, deadLetter.ChargeID) {
		return nil, billing.NewNotAllowedError("dead letter %s conflicts with %s, but the current mapping gives it another charge id; discard it", id, deadLetter.ChargeID)
	}
	var charges []billing.Charge
	for _, record := range records {
		if errors.Is(record.Err, event.ErrIgnored) {
			continue
		}
		if record.Err != nil {
			return charges, keepOpen("", billing.NewInvalidEventReason(record.Err))
		}
		if err := o.saveImmutableSettings(ctx, options); err != nil {
			return charges, err
		}
		c, err := s.Ledger.GetCharge(ctx, record.Request.ChargeID)
		if err == nil && !c.Exists() {
			c, _, err = scheduleCharge(ctx, s, c, billing.Charge{ChargeRequest: record.Request}, billing.ActionReceived)
		}
		if err != nil {
			return charges, err
		}
		if reason, found := c.FindConflict(record.Request); found {
			deadLetter = deadLetter.WithAmounts(c, record.Request)
			return charges, keepOpen(c.ChargeID, reason)
		}
		charges = append(charges, c)
	}
	return charges, o.updateDeadLetter(ctx, deadLetter, billing.DeadLetterReplayed, options)
}

// Apply replaces the terms of an unpaid charge by those of a conflicting event. The hold rules run again.
// With options.IncludePaid, it adjusts a paid charge to those terms.
func (o *Operator) Apply(ctx context.Context, id string, options ActionOptions) (billing.Charge, error) {
	deadLetter, err := o.getOpenDeadLetter(ctx, id)
	if err != nil {
		return billing.Charge{}, err
	}
	request, err := o.DecodeCorrection(ctx, deadLetter)
	if err != nil {
		return billing.Charge{}, err
	}
	c, err := o.updateCharge(ctx, request.ChargeID, options, func(s intents.Syncer, c billing.Charge) (billing.Charge, bool, error) {
		s.Origin = deadLetter.Origin
		return correctCharge(ctx, s, c, request, options)
	})
	if err != nil {
		return c, err
	}
	return c, o.updateDeadLetter(ctx, deadLetter, billing.DeadLetterApplied, options)
}

// DecodeCorrection returns the terms that a conflict would give its charge.
func (o *Operator) DecodeCorrection(ctx context.Context, deadLetter billing.DeadLetter) (event.ChargeRequest, error) {
	if deadLetter.ChargeID == "" {
		return event.ChargeRequest{}, billing.NewNotAllowedError("dead letter %s is not a conflict; use `ehbilling dead-letters replay`", deadLetter.ID)
	}
	if _, sequence := billing.SplitSupplementID(deadLetter.ChargeID); sequence > 0 { // only an instance of the first release saves such a conflict
		return event.ChargeRequest{}, billing.NewNotAllowedError("dead letter %s has the amount of a supplement, not a total; discard it", deadLetter.ID)
	}
	records, err := o.decodeDeadLetter(ctx, deadLetter)
	if err != nil {
		return event.ChargeRequest{}, err
	}
	if len(records) > 1 {
		records = slices.DeleteFunc(records, func(r event.Record) bool { return r.Request.ChargeID != deadLetter.ChargeID })
	}
	if len(records) != 1 || replacesCharge(records, deadLetter.ChargeID) {
		return event.ChargeRequest{}, billing.NewNotAllowedError("dead letter %s does not give exactly one record for %s with the current mapping", deadLetter.ID, deadLetter.ChargeID)
	}
	record := records[0]
	if record.Err != nil {
		return event.ChargeRequest{}, billing.NewNotAllowedError("dead letter %s does not decode with the current settings: %s", deadLetter.ID, record.Err)
	}
	return record.Request, nil
}

// replacesCharge reports whether some of records are valid, and none of them is for chargeID.
func replacesCharge(records []event.Record, chargeID string) bool {
	return slices.ContainsFunc(records, func(r event.Record) bool { return r.Err == nil }) &&
		!slices.ContainsFunc(records, func(r event.Record) bool { return r.Request.ChargeID == chargeID })
}

// decodeDeadLetter decodes as the instances of the dead letter's source do. It uses the Operator's own rules only if they have published none.
func (o *Operator) decodeDeadLetter(ctx context.Context, deadLetter billing.DeadLetter) ([]event.Record, error) {
	controls, err := o.syncer.Ledger.GetControls(ctx)
	if err != nil {
		return nil, err
	}
	rules, source := o.Rules(), billing.GetOriginSource(deadLetter.Origin)
	if published, found := controls.FindSourceSettings(source); found {
		if rules, err = published.OverrideRules(rules); err != nil {
			return nil, billing.NewNotAllowedError("cannot decode dead letter %s with the published settings: %s", deadLetter.ID, err)
		}
	} else if rules.Currency == "" && len(controls.Sources) > 0 {
		return nil, billing.NewNotAllowedError(
			"cannot decode dead letter %s: no instance has published the settings of %q; start one, or set EHBILLING_CURRENCY to a currency code",
			deadLetter.ID, source)
	}
	return deadLetter.Decode(rules), nil
}

func (o *Operator) getOpenDeadLetter(ctx context.Context, id string) (billing.DeadLetter, error) {
	deadLetter, err := o.syncer.Ledger.GetDeadLetter(ctx, id)
	switch {
	case err != nil:
	case deadLetter.ID == "":
		err = billing.NewNotAllowedError("there is no such dead letter: %s", id)
	case deadLetter.State != billing.DeadLetterOpen:
		err = billing.NewNotAllowedError("dead letter %s is already %s", id, deadLetter.State)
	}
	return deadLetter, err
}

func (o *Operator) updateDeadLetter(ctx context.Context, deadLetter billing.DeadLetter, state billing.DeadLetterState, options ActionOptions) error {
	if options.DryRun {
		return nil
	}
	deadLetter.State, deadLetter.Actor, deadLetter.Note = state, o.syncer.Actor, options.Note
	return o.syncer.Ledger.UpdateDeadLetter(ctx, deadLetter)
}
