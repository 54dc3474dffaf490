package access

import (
	"context"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/billing/selector"
)

// An OperatorFactory returns an operator that acts in the name of actor.
type OperatorFactory func(ctx context.Context, actor string) (operator.Bulk, error)

// GetChargeActionRole returns the role that action requires.
func GetChargeActionRole(action operator.ChargeAction) Role {
	if action.IsAdjustment {
		return Admin
	}
	return Operator
}

// RunAction checks the caller's role and the options, and calls run with an operator that has the caller's name.
// Unless it is a dry run, run's context outlives the request, so that a client that disconnects does not interrupt it.
func (newOperator OperatorFactory) RunAction(ctx context.Context, role Role, options *operator.ActionOptions,
	run func(context.Context, operator.Bulk) error,
) error {
	if options.IncludePaid {
		role = Admin
	}
	if err := RequireRole(ctx, role); err != nil {
		return err
	}
	if options.Note = strings.TrimSpace(options.Note); !ledger.IsText(options.Note) || utf8.RuneCountInString(options.Note) > MaxNoteLength {
		return selector.NewError(fmt.Errorf("invalid note: expected at most %d characters of UTF-8 text without NUL", MaxNoteLength))
	}
	if !options.DryRun {
		ctx = context.WithoutCancel(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, ActionTimeout)
	defer cancel()
	bulk, err := newOperator(ctx, GetCaller(ctx).Name)
	if err != nil {
		return err
	}
	return run(ctx, bulk)
}
