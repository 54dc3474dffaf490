package operator

import (
	"context"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/money"
)

// Pause stops the confirms of every instance within a second. Events are still recorded, as held charges.
// If charging is already paused, the existing reason is kept.
func (o *Operator) Pause(ctx context.Context, options ActionOptions) error {
	if controls, err := o.syncer.Ledger.GetControls(ctx); err != nil || controls.Paused || options.DryRun {
		return err
	}
	reason := "paused by " + o.syncer.Actor
	if options.Note != "" {
		reason += ": " + options.Note
	}
	return o.syncer.Ledger.SetPaused(ctx, true, reason)
}

// Resume ends a pause, runs the hold rules again for the charges that it held, and returns their number.
// onProgress is given the number so far.
func (o *Operator) Resume(ctx context.Context, options ActionOptions, onProgress func(count int)) (int, error) {
	if options.DryRun {
		return 0, nil
	}
	if err := o.syncer.Ledger.SetPaused(ctx, false, ""); err != nil {
		return 0, err
	}
	return o.newSyncer(options).SchedulePausedCharges(ctx, onProgress)
}

// A ResumePreview is the state that Resume would change.
type ResumePreview struct {
	Controls billing.Controls
	// Selection has the charges that a pause holds, and those whose adjustment it delays. After an interrupted Resume,
	// charges can be held without a pause.
	Selection Selection
	// OtherHolds sums the charges that stay held, by reason code.
	OtherHolds map[billing.ReasonCode]money.Tally

	// fingerprint is the ledger's from before Selection was read. It is empty unless a digest was checked.
	fingerprint string
}

// CanResume reports whether there is a pause to end, or a charge that one still holds.
func (p ResumePreview) CanResume() bool { return p.Controls.Paused || p.Selection.Total.Count > 0 }

// PreviewResume changes nothing. Unless digest is empty, it also returns a billing.ErrNotAllowed error if the
// charges that the pause holds have another digest.
func (b Bulk) PreviewResume(ctx context.Context, digest string) (preview ResumePreview, err error) {
	if digest != "" {
		if preview.fingerprint, err = b.Ledger.GetPauseFingerprint(ctx); err != nil {
			return preview, err
		}
	}
	if preview.Controls, err = b.Ledger.GetControls(ctx); err != nil {
		return preview, err
	}
	filter := ledger.ChargeFilter{States: []billing.State{billing.Held}, ReasonCodes: []billing.ReasonCode{billing.ReasonPaused}}
	for c, err := range b.Ledger.ListCharges(ctx, filter, ledger.Range{}) {
		if err != nil {
			return preview, err
		}
		preview.Selection.Add(NewSelectedCharge(c))
	}
	if preview.Controls.Paused {
		if err := b.selectWaitingAdjustments(ctx, &preview.Selection); err != nil {
			return preview, err
		}
	}
	if preview.OtherHolds, err = b.Ledger.SumHeldCharges(ctx); err != nil {
		return preview, err
	}
	if delete(preview.OtherHolds, billing.ReasonPaused); digest == "" {
		return preview, nil
	}
	return preview, preview.Selection.checkDigest(digest)
}

// selectWaitingAdjustments adds each adjustment to the digest with its total, but not to the sums, because it moves only a difference.
func (b Bulk) selectWaitingAdjustments(ctx context.Context, selection *Selection) error {
	filter := ledger.ChargeFilter{States: []billing.State{billing.Succeeded}, ReasonCodes: []billing.ReasonCode{billing.ReasonAdjusting}}
	for c, err := range b.Ledger.ListCharges(ctx, filter, ledger.Range{}) {
		if err != nil {
			return err
		}
		selection.Add(SelectedRow{ID: c.ChargeID + " " + c.GetTotal().ComputeDigest(), ReasonCode: c.ReasonCode})
	}
	return nil
}

// ResumeAsPreviewed is Resume. If preview was checked against a digest, it instead returns a
// billing.ErrNotAllowed error if the pause or its charges have changed since PreviewResume began.
func (b Bulk) ResumeAsPreviewed(ctx context.Context, preview ResumePreview, options ActionOptions, onProgress func(count int)) (int, error) {
	if preview.fingerprint == "" || options.DryRun {
		return b.Resume(ctx, options, onProgress)
	}
	switch resumed, err := b.Ledger.ResumeIfUnchanged(ctx, preview.fingerprint); {
	case err != nil:
		return 0, err
	case !resumed:
		return 0, newDigestError(preview.Selection.Digest())
	}
	if err := b.Ledger.RecordOperatorAction(ctx); err != nil {
		return 0, err
	}
	return b.newSyncer(options).SchedulePausedCharges(ctx, onProgress)
}
