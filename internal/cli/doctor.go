package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ehbilling/ehbilling/internal/output"
	"github.com/ehbilling/ehbilling/internal/service"
	"github.com/ehbilling/ehbilling/internal/settings"
	"github.com/ehbilling/ehbilling/processor"
)

func (a *app) newDoctorCommand() *cobra.Command {
	var format output.Format
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check each dependency and permission that run needs",
		Long: `Doctor validates the settings, then checks the ledger, Stripe and the source, and
reports what to fix. It moves no money and no checkpoint. The exit code is 1 if a
check fails, and 2 if the settings are invalid.`,
		Example: "  ehbilling doctor\n  kubectl exec deploy/ehbilling-default -- ehbilling doctor",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.runDoctor(cmd.Context(), format) },
	}
	addOutputFlag(cmd, &format)
	return cmd
}

var checkResultColumns = []output.Column[processor.CheckResult]{
	{Name: "ok", Value: func(result *processor.CheckResult) any { return result.Err == nil }},
	{Title: "RESULT", Value: func(result *processor.CheckResult) any {
		if result.Err != nil {
			return "FAILED"
		}
		return "ok"
	}},
	{Name: "check", Title: "CHECK", Value: func(result *processor.CheckResult) any { return result.Name }},
	{Name: "problem", Title: "PROBLEM", Value: func(result *processor.CheckResult) any {
		if result.Err != nil {
			return output.JoinLines(settings.AddEnvPrefix(result.Err).Error())
		}
		return nil
	}},
}

func (a *app) runDoctor(ctx context.Context, format output.Format) error {
	if err := a.loadSettings(settings.NeedAll); err != nil {
		return err
	}
	results, err := service.CheckDependencies(ctx, &a.resources)
	if err != nil {
		return err
	}
	if err := output.WriteList(a.stdout, format, checkResultColumns, output.IterateRows(results)); err != nil {
		return err
	}
	if slices.ContainsFunc(results, service.IsFailed) {
		return errReported
	}
	return nil
}
