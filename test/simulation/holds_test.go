package simulation

import (
	"context"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/operator"
)

const (
	holdBypassed   violation = "hold bypassed"
	approvedUnseen violation = "approved other terms than were previewed"

	// inflatedAmount is over the growth limit for a customer who has paid any ordinary amount but the largest.
	inflatedAmount = 90_000
)

// drawHoldSettings enables each rule in some plans. MaxAdvance makes the last period allowed during the run.
func (s *simulation) drawHoldSettings(rng randomStream) {
	s.holds.Caps, s.holds.RequireApproval = s.caps, rng.drawBool(0.15)
	if rng.drawBool(0.3) {
		s.holds.GrowthLimit = 25
	}
	if rng.drawBool(0.15) {
		lastPeriodStart := time.Date(2026, time.Month(s.periodCount), 1, 0, 0, 0, 0, time.UTC)
		s.holds.MaxAdvance = lastPeriodStart.Sub(s.startTime) - s.faultPhaseDuration() + rng.drawDuration(periodLength)
	}
}

// approveCharge approves a charge as a command with --digest does: only if it is still as it was previewed.
func (d *deployment) approveCharge(previewed billing.Charge) {
	_ = d.runCommand("approve "+previewed.ChargeID, func(ctx context.Context, op *operator.Operator) error {
		c, err := op.Approve(ctx, previewed.ChargeID, operator.ActionOptions{VerifiedRow: operator.NewSelectedCharge(previewed)})
		if err == nil && billing.GetTerms(c.ChargeRequest) != billing.GetTerms(previewed.ChargeRequest) {
			d.recordViolation(approvedUnseen, "%s for %d, previewed for %d", c.ChargeID, c.AmountMinor, previewed.AmountMinor)
		}
		return err
	})
}

// reviewCharge approves a charge some time after its preview. Meanwhile another operator may correct it.
func (d *deployment) reviewCharge(rng randomStream, previewed billing.Charge) {
	sleep(d.ctx, rng.drawDuration(periodLength/2))
	if ids := d.listOpenDeadLetters(previewed.ChargeID); ids != nil && rng.drawBool(0.7) {
		d.cancelAttempted.Store(previewed.ChargeID, true)
		_ = d.runAction("apply to "+previewed.ChargeID, pickOne(rng, ids...), (*operator.Operator).Apply)
	}
	d.approveCharge(previewed)
}

func (d *deployment) approveAllCharges() {
	for _, c := range d.ledger.Rows() {
		if c.ReasonCode == billing.ReasonAwaitingApproval {
			d.approveCharge(c)
		}
	}
}

// checkHolds replays the history. It records a violation if a charge was scheduled although a rule held it,
// if it was held although no rule did, or if it was held again after its release or approval.
func (d *deployment) checkHolds() {
	rows, reviews := map[string]billing.Charge{}, map[string]billing.Action{}
	for _, write := range d.ledger.History() {
		c, action := write.Charge, write.Entry.Action
		if billing.GetTerms(rows[c.ChargeID].ChargeRequest) != billing.GetTerms(c.ChargeRequest) {
			delete(reviews, c.ChargeID)
		}
		if action == billing.ActionReleased || action == billing.ActionApproved {
			reviews[c.ChargeID] = action
		}
		review := reviews[c.ChargeID]
		largestPaid := getLargestPaid(rows, c.CustomerID)
		rows[c.ChargeID] = c
		applies := map[billing.ReasonCode]bool{
			billing.ReasonAwaitingApproval: d.holds.RequireApproval && review == "",
			billing.ReasonFuturePeriod:     d.holds.MaxAdvance != 0 && rules.PeriodKind.Start(c.Period).Sub(c.ChangedAt) > d.holds.MaxAdvance,
			billing.ReasonOverGrowthLimit:  d.holds.GrowthLimit != 0 && c.AmountMinor >= 10_000 && largestPaid != 0 && c.AmountMinor > 25*largestPaid,
		}
		scheduled := c.State.InProgress() && write.Expected.State != billing.Pending && write.Expected.State != billing.Prepared
		for code, ruleApplies := range applies {
			if scheduled && ruleApplies && review != billing.ActionReleased {
				d.recordViolation(holdBypassed, "%s scheduled %s despite %s", action, c.ChargeID, code)
			}
		}
		heldByRule := c.State == billing.Held && c.ReasonCode != billing.ReasonPaused
		if heldByRule && (review == billing.ActionReleased || c.ReasonCode == billing.ReasonAwaitingApproval && !applies[c.ReasonCode]) {
			d.recordViolation(notConverged, "%s held %s as %s after it was %q", action, c.ChargeID, c.ReasonCode, review)
		}
	}
}

func getLargestPaid(rows map[string]billing.Charge, customerID string) (amountMinor int64) {
	for _, c := range rows {
		if c.CustomerID == customerID && (c.State == billing.Succeeded || c.State == billing.PaidElsewhere) {
			amountMinor = max(amountMinor, c.AmountMinor-c.RefundedMinor)
		}
	}
	return amountMinor
}
