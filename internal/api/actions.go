package api

import (
	"context"
	"iter"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/internal/access"
	"github.com/ehbilling/ehbilling/internal/output"
	"github.com/ehbilling/ehbilling/internal/report"
)

// An actionBody is the JSON body of an action. Each action has only the fields that it uses, so any other is rejected.
type actionBody interface{ toOptions() operator.BulkOptions }

// PauseOptions is exported, as are the other bodies, because huma ignores the fields of an unexported embedded struct.
type PauseOptions struct {
	Note   string `json:"note,omitempty" maxLength:"1000" doc:"The reason for the action, stored in the history."`
	DryRun bool   `json:"dryRun,omitempty" doc:"Return what would happen, and change nothing."`
}

func (o PauseOptions) toOptions() operator.BulkOptions {
	return operator.BulkOptions{Note: o.Note, DryRun: o.DryRun}
}

// ActionOptions is the body of an action that has no options of its own.
type ActionOptions struct {
	PauseOptions

	Digest string `json:"digest,omitempty" doc:"Change nothing unless the selection still has this digest, which a dry run returns."`
}

func (o ActionOptions) toOptions() operator.BulkOptions {
	options := o.PauseOptions.toOptions()
	options.Digest = o.Digest
	return options
}

// RetryOptions is the body of retry.
type RetryOptions struct {
	ActionOptions

	PaymentMethod string `json:"paymentMethod,omitempty" doc:"The id of the payment method to use from now on, or default."`
}

func (o RetryOptions) toOptions() operator.BulkOptions {
	options := o.ActionOptions.toOptions()
	options.PaymentMethod = o.PaymentMethod
	return options
}

// AdjustOptions is the body of adjust.
type AdjustOptions struct {
	ActionOptions

	TotalMinor *int64 `json:"amountCents" nullable:"false" doc:"The correct total, not the difference, in the currency's minor unit."`
}

func (o AdjustOptions) toOptions() operator.BulkOptions {
	options := o.ActionOptions.toOptions()
	options.TotalMinor = o.TotalMinor
	return options
}

// ApplyOptions is the body of apply.
type ApplyOptions struct {
	ActionOptions

	IncludePaid *bool `json:"includePaid,omitempty" doc:"Whether to adjust a paid charge, which requires the role admin. By default, true if the charge is paid."`
}

// actionInput has a nil Body if the request has none.
type actionInput[B actionBody] struct {
	ID   string `path:"id"`
	Body *B
}

func getBody[B any](body *B) (value B) {
	if body != nil {
		value = *body
	}
	return value
}

func (s *server) addActionRoutes() {
	exampleResult := operator.Result{Charges: []billing.Charge{{State: billing.Pending}}}
	result := newColumnSchema(s.api.OpenAPI().Components.Schemas, report.NewResultColumns(operator.ActionNames{}, false), exampleResult)
	result.Properties["digest"], result.Required = &huma.Schema{Type: huma.TypeString}, append(result.Required, "digest")
	result = s.addSchema("ActionResult", result)
	newOperation := func(collection, noun string, names operator.ActionNames) huma.Operation {
		return setResponseSchema(huma.Operation{
			Method: http.MethodPost, Path: "/" + collection + "/{id}/" + names.Name, OperationID: names.Name + "-" + noun,
			Summary: "Run `ehbilling " + collection + " " + names.Name + " ID`", Errors: []int{http.StatusNotFound},
		}, result)
	}
	for _, action := range operator.ChargeActions {
		switch operation := newOperation("charges", "charge", action.ActionNames); {
		case action.TakesPaymentMethod:
			addChargeAction[RetryOptions](s, operation, action)
		case action.TakesTotal:
			addChargeAction[AdjustOptions](s, operation, action)
		default:
			addChargeAction[ActionOptions](s, operation, action)
		}
	}
	for _, action := range operator.DeadLetterActions {
		if operation := newOperation("dead-letters", "dead-letter", action.ActionNames); action.IsCorrection {
			addDeadLetterAction[ApplyOptions](s, operation, action)
		} else {
			addDeadLetterAction[ActionOptions](s, operation, action)
		}
	}
	addRoute(s, access.Operator, huma.Operation{Method: http.MethodPost, Path: "/pause", OperationID: "pause", Summary: "Stop all charging"}, s.pauseCharging)
	addRoute(s, access.Operator, huma.Operation{Method: http.MethodPost, Path: "/resume", OperationID: "resume", Summary: "End a pause"}, s.resumeCharging)
}

func addChargeAction[B actionBody](s *server, operation huma.Operation, action operator.ChargeAction) {
	role := access.GetChargeActionRole(action)
	addRoute(s, role, operation, func(ctx context.Context, input *actionInput[B]) (fields map[string]any, _ error) {
		options := getBody(input.Body).toOptions()
		err := s.NewOperator.RunAction(ctx, role, &options.ActionOptions, func(ctx context.Context, bulk operator.Bulk) error {
			if _, err := report.LoadCharge(ctx, s.Ledger, input.ID); err != nil {
				return err
			}
			results, err := bulk.RunChargeAction(ctx, action, operator.ChargeSelection{IDs: []string{input.ID}}, options)
			if err == nil {
				fields, err = collectResult(action.ActionNames, options.DryRun, results)
			}
			return err
		})
		return fields, err
	})
}

func addDeadLetterAction[B actionBody](s *server, operation huma.Operation, action operator.DeadLetterAction) {
	addRoute(s, access.Operator, operation, func(ctx context.Context, input *actionInput[B]) (fields map[string]any, err error) {
		body := getBody(input.Body)
		options := body.toOptions()
		if options.IncludePaid, err = s.resolveIncludePaid(ctx, input.ID, body); err != nil {
			return nil, err
		}
		err = s.NewOperator.RunAction(ctx, access.Operator, &options.ActionOptions, func(ctx context.Context, bulk operator.Bulk) error {
			results, err := bulk.RunDeadLetterAction(ctx, action, operator.DeadLetterSelection{IDs: []string{input.ID}}, options)
			if err == nil {
				fields, err = collectResult(action.ActionNames, options.DryRun, results)
			}
			return err
		})
		return fields, err
	})
}

// resolveIncludePaid also returns report.ErrNotFound for an unknown dead letter.
func (s *server) resolveIncludePaid(ctx context.Context, id string, body actionBody) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, access.ReadTimeout)
	defer cancel()
	deadLetter, err := report.LoadDeadLetter(ctx, s.Ledger, id)
	options, isApply := body.(ApplyOptions)
	switch {
	case err != nil || !isApply:
		return false, err
	case options.IncludePaid != nil:
		return *options.IncludePaid, nil
	}
	c, err := s.Ledger.GetCharge(ctx, deadLetter.ChargeID)
	return c.State == billing.Succeeded, err
}

// collectResult returns the fields of the only result, or its rejection.
func collectResult(names operator.ActionNames, dryRun bool, results iter.Seq2[operator.Result, error]) (fields map[string]any, _ error) {
	for result, err := range results {
		if err != nil {
			return nil, err
		} else if result.Rejection != nil {
			return nil, result.Rejection
		}
		var selection operator.Selection
		selection.Add(result.SelectedRow)
		fields = output.GetFields(report.NewResultColumns(names, dryRun), result)
		fields["digest"] = selection.Digest()
	}
	return fields, nil
}
