package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/stripe"
	"github.com/ehbilling/ehbilling/internal/settings"
	"github.com/ehbilling/ehbilling/processor"
)

// CheckDependencies tests each connection and permission that Run needs. It needs all settings. It moves no
// money and no checkpoint.
func CheckDependencies(ctx context.Context, r *Resources) ([]processor.CheckResult, error) {
	store, err := r.GetLedger()
	if err != nil {
		return nil, err
	}
	client := r.NewStripeClient()
	checkCtx, cancel := context.WithTimeout(ctx, 2*RequestTimeout)
	defer cancel()

	var stripeResults []processor.CheckResult
	var stripeChecks sync.WaitGroup
	stripeChecks.Go(func() { stripeResults = r.checkStripe(checkCtx, client) })
	ledgerResults, usable := r.checkLedger(checkCtx, store)
	options := SourceOptions{WithStorage: true}
	if usable {
		options.Mirror = store
	}
	source, err := r.NewSource(ctx, options)
	sourceResults := []processor.CheckResult{{Name: "set up the source", Err: err}}
	if err == nil {
		sourceResults = source.Check(checkCtx)
	}
	stripeChecks.Wait()
	if usable && !slices.ContainsFunc(stripeResults, IsFailed) {
		stripeResults = append(stripeResults, r.checkImmutableSettings(checkCtx))
	}
	return slices.Concat(ledgerResults, stripeResults, sourceResults), ctx.Err()
}

// IsFailed reports whether a check failed.
func IsFailed(result processor.CheckResult) bool { return result.Err != nil }

// checkLedger also reports whether later checks can read the ledger's tables.
func (r *Resources) checkLedger(ctx context.Context, store *ledger.Ledger) (results []processor.CheckResult, usable bool) {
	err := store.CheckSchema(ctx)
	isCurrent := err == nil
	if !isCurrent && !errors.Is(err, ledger.ErrOutdated) {
		return []processor.CheckResult{{Name: "connect to the ledger", Err: WrapDatabaseError(err)}}, false
	}
	results = []processor.CheckResult{{Name: "connect to the ledger"}}
	if !isCurrent && !r.Settings.Service.Migrate {
		return append(results, processor.CheckResult{Name: "find the ledger's tables", Err: err}), false
	}
	name := "read and write the ledger's tables"
	if !isCurrent {
		name = "create the ledger's tables at start"
	}
	err = store.CheckPrivileges(ctx, !isCurrent)
	return append(results, processor.CheckResult{Name: name, Err: err}), isCurrent && err == nil
}

func (r *Resources) checkStripe(ctx context.Context, client *stripe.Client) []processor.CheckResult {
	permissions := client.CheckPermissions(ctx)
	if !slices.ContainsFunc(permissions, func(p stripe.Permission) bool { return p.Err == nil }) {
		return []processor.CheckResult{{Name: "reach Stripe", Err: fmt.Errorf("%w (check %sSTRIPE_API_KEY, and that this host can reach Stripe)",
			permissions[0].Err, settings.Prefix)}}
	}
	if r.Settings.Links.PublicURL != "" {
		permissions = append(permissions, client.CheckLinkPermissions(ctx)...)
	}
	var results []processor.CheckResult
	for _, permission := range permissions {
		name, err := permission.Name, permission.Err
		switch stripeErr, ok := errors.AsType[*billing.StripeError](err); {
		case !ok || stripeErr.Kind != billing.KindUnauthorized:
		case permission.EffectIfMissing != "":
			name, err = fmt.Sprintf("optional permission %q is missing; %s", name, permission.EffectIfMissing), nil
		default:
			err = fmt.Errorf("%w (grant it to the restricted key in Stripe's Dashboard)", stripeErr)
		}
		results = append(results, processor.CheckResult{Name: "Stripe " + client.Mode() + " key: " + name, Err: err})
	}
	return results
}

// checkImmutableSettings checks that the ledger's charges were made with these settings and this Stripe account.
func (r *Resources) checkImmutableSettings(ctx context.Context) processor.CheckResult {
	op, err := r.NewOperator(ctx, r.ledger, r.Settings.Service.InstanceID)
	if err == nil {
		// An operator adopts the ledger's rules, whereas an instance rejects rules that differ from its own once there is a charge.
		var controls billing.Controls
		if controls, err = r.ledger.GetControls(ctx); controls.HasCharges {
			err = errors.Join(err, billing.NewImmutableSettings(r.Settings.Events.Rules(), nil).Check(controls.Settings))
		}
		err = errors.Join(err, op.CheckStripe(ctx))
	}
	return processor.CheckResult{Name: "match the ledger to the settings and the key", Err: err}
}
