package api

import (
	"context"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/internal/access"
)

// pauseState is the state after the request, which a dry run leaves unchanged.
type pauseState struct {
	Paused      bool   `json:"paused"`
	PauseReason string `json:"pauseReason"`
}

type resumeResult struct {
	Paused      bool             `json:"paused"`
	PauseReason string           `json:"pauseReason"`
	ChargeCount int64            `json:"charges" doc:"The number of charges that the pause held."`
	TotalMinor  map[string]int64 `json:"amountCents" doc:"Their total, by currency."`
	Digest      string           `json:"digest"`
}

// pauseCharging succeeds if charging is already paused, as the command does, and keeps the earlier reason.
func (s *server) pauseCharging(ctx context.Context, input *struct{ Body *PauseOptions }) (pauseState, error) {
	var controls billing.Controls
	options := getBody(input.Body).toOptions()
	err := s.NewOperator.RunAction(ctx, access.Operator, &options.ActionOptions, func(ctx context.Context, bulk operator.Bulk) (err error) {
		if err = bulk.Pause(ctx, options.ActionOptions); err == nil {
			controls, err = s.Ledger.GetControls(ctx)
		}
		return err
	})
	return pauseState{controls.Paused, controls.PauseReason}, err
}

func (s *server) resumeCharging(ctx context.Context, input *struct{ Body *ActionOptions }) (resumeResult, error) {
	var preview operator.ResumePreview
	options := getBody(input.Body).toOptions()
	err := s.NewOperator.RunAction(ctx, access.Operator, &options.ActionOptions, func(ctx context.Context, bulk operator.Bulk) (err error) {
		preview, err = bulk.PreviewResume(ctx, options.Digest)
		if err != nil || options.DryRun || !preview.CanResume() {
			return err
		}
		if _, err = bulk.ResumeAsPreviewed(ctx, preview, options.ActionOptions, func(int) {}); err == nil {
			preview.Controls, err = s.Ledger.GetControls(ctx)
		}
		return err
	})
	total := preview.Selection.Total
	return resumeResult{preview.Controls.Paused, preview.Controls.PauseReason, total.Count, total.TotalMinor, preview.Selection.Digest()}, err
}
