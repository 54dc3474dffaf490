package console

import (
	"context"
	"maps"
	"net/url"
	"slices"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/internal/access"
	"github.com/ehbilling/ehbilling/internal/output"
	"github.com/ehbilling/ehbilling/internal/report"
)

// maxSampledCharges limits the dry runs that decide which actions a list offers.
const maxSampledCharges = 6

// offers are the actions that apply to a page's rows: links to previews where the caller has the role, and commands otherwise.
type offers struct {
	Links    []link
	Commands []report.Segment
}

type link struct{ Label, URL string }

// addOffer takes either an id or selectors in selection. optionArgs are appended to the command.
func (o *offers) addOffer(ctx context.Context, collection string, names operator.ActionNames, role access.Role, selection url.Values, optionArgs ...string) {
	if access.RequireRole(ctx, role) == nil {
		o.Links = append(o.Links, link{output.Capitalize(names.Verb), "/actions/" + collection + "/" + names.Name + "?" + selection.Encode()})
		return
	}
	args := append([]string{collection, names.Name}, selection["id"]...)
	if !selection.Has("id") {
		args = append(args, toFlags(selection)...)
	}
	o.Commands = append(o.Commands, report.NewCommand(append(args, optionArgs...)...))
}

// listChargeOffers offers each action that applies to one of charges. It samples one charge for each state and reason code.
func (c *console) listChargeOffers(ctx context.Context, charges []billing.Charge, selection url.Values) (o offers, _ error) {
	var samples []billing.Charge
	for _, charge := range charges {
		isSimilar := func(other billing.Charge) bool {
			return other.State == charge.State && other.ReasonCode == charge.ReasonCode
		}
		if len(samples) < maxSampledCharges && !slices.ContainsFunc(samples, isSimilar) {
			samples = append(samples, charge)
		}
	}
	if len(samples) == 0 || len(selection) == 0 {
		return o, nil
	}
	bulk, err := c.NewOperator(ctx, "")
	if err != nil {
		return o, err
	}
	for _, action := range operator.ChargeActions {
		var optionArgs []string
		if action.TakesTotal {
			if !selection.Has("id") {
				continue
			}
			optionArgs = []string{"--amount-cents", "TOTAL"}
		}
		for _, sample := range samples {
			if canApply, err := bulk.CanApply(ctx, action, sample); err != nil {
				return o, err
			} else if canApply {
				o.addOffer(ctx, "charges", action.ActionNames, access.GetChargeActionRole(action), selection, optionArgs...)
				break
			}
		}
	}
	return o, nil
}

func listDeadLetterOffers(ctx context.Context, deadLetters []ledger.DeadLetterSummary, selection url.Values) (o offers) {
	for _, action := range operator.DeadLetterActions {
		if slices.ContainsFunc(deadLetters, func(d ledger.DeadLetterSummary) bool { return action.AppliesTo(d.DeadLetter) }) {
			o.addOffer(ctx, "dead-letters", action.ActionNames, access.Operator, selection)
		}
	}
	return o
}

// toFlags converts selectors to command-line arguments, in alphabetical order.
func toFlags(selectors url.Values) (args []string) {
	for _, name := range slices.Sorted(maps.Keys(selectors)) {
		for _, value := range selectors[name] {
			args = append(args, "--"+name, value)
		}
	}
	return args
}

func newExportCommand(collection string, selectors url.Values) report.Segment {
	return report.NewCommand(slices.Concat([]string{collection, "list"}, toFlags(selectors), []string{"--output", "csv"})...)
}
