package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
)

const (
	// deadLetterPageSize is small because each body may be a megabyte long.
	deadLetterPageSize = 100
	maxListedObstacles = 10
)

// An ErasurePlan is what Erase removes.
type ErasurePlan struct {
	billing.Erasure

	// DeadLetters are those of DeadLetterIDs, without their bytes.
	DeadLetters []billing.DeadLetter
	// SharedIDs are the ids of the erased charges that other charges or their dead letters have too, and keep.
	SharedIDs []string
	// Selection covers the charges and the dead letters.
	Selection Selection

	// obstacles say why the erasure is not allowed.
	obstacles []string
}

// Erase removes the ids and text of a customer or an account, and deletes their dead letters. It changes nothing and returns
// a billing.ErrNotAllowed error if one of the charges is not final, or if options.Digest is set and differs.
func (o *Operator) Erase(ctx context.Context, owner billing.Owner, options BulkOptions) (plan ErasurePlan, err error) {
	err = owner.Validate()
	for erased := false; err == nil && !erased; {
		if plan, err = o.planErasure(ctx, owner); err == nil && options.Digest != "" {
			err = plan.Selection.checkDigest(options.Digest)
		}
		if err != nil || options.DryRun {
			break
		}
		plan.Actor, plan.Note = o.syncer.Actor, options.Note
		erased, err = o.syncer.Ledger.Erase(ctx, plan.Erasure)
	}
	return plan, err
}

func (o *Operator) planErasure(ctx context.Context, owner billing.Owner) (plan ErasurePlan, err error) {
	controls, err := o.syncer.Ledger.GetControls(ctx)
	if err != nil {
		return plan, err
	}
	if controls.ImportPending {
		plan.obstacles = append(plan.obstacles, "an import is unfinished; a running instance or the same `ehbilling charges import` finishes it")
	}
	if plan.Charges, err = o.listChargeGroups(ctx, owner); err != nil {
		return plan, err
	}
	for _, c := range plan.Charges {
		if plan.Selection.Add(NewSelectedCharge(c)); !c.IsFinal() {
			plan.obstacles = append(plan.obstacles, describeOpenCharge(c))
		}
	}
	if err := o.selectIDs(ctx, owner, &plan); err != nil {
		return plan, err
	}
	if err := o.selectDeadLetters(ctx, owner, &plan); err != nil || plan.obstacles == nil {
		return plan, err
	}
	if extraCount := len(plan.obstacles) - maxListedObstacles; extraCount > 0 {
		plan.obstacles = append(plan.obstacles[:maxListedObstacles], fmt.Sprintf("and %d more", extraCount))
	}
	return plan, billing.NewNotAllowedError("cannot erase %s, so nothing was changed:\n%s", owner.CustomerID+owner.AccountID, strings.Join(plan.obstacles, "\n"))
}

func describeOpenCharge(c billing.Charge) string {
	switch c.State {
	case billing.Succeeded:
		return fmt.Sprintf("charge %s is open: its adjustment is unfinished (%s); see `ehbilling explain %[1]s`", c.ChargeID, c.ReasonCode)
	case billing.Processing:
		return fmt.Sprintf("charge %s is open: state is %q; try again when the bank has answered", c.ChargeID, c.State)
	default:
		return fmt.Sprintf("charge %s is open: state is %q; collect it, or run `ehbilling charges cancel %[1]s`", c.ChargeID, c.State)
	}
}

// listChargeGroups returns the owner's rows, oldest first, with every other row of their groups, because one total covers a group.
func (o *Operator) listChargeGroups(ctx context.Context, owner billing.Owner) ([]billing.Charge, error) {
	rows, err := o.syncer.Ledger.ListChargesOfOwner(ctx, owner)
	if err != nil {
		return nil, err
	}
	byID := map[string]billing.Charge{}
	for _, c := range rows {
		if byID[c.ChargeID] = c; c.Adjustment == nil {
			continue
		}
		chargeID := billing.GetChargeID(c.ChargeRequest)
		first, firstErr := o.syncer.Ledger.GetCharge(ctx, chargeID)
		supplements, err := o.syncer.Ledger.ListSupplements(ctx, chargeID)
		if err := errors.Join(firstErr, err); err != nil {
			return nil, err
		}
		for _, row := range append(supplements, first) {
			if row.Exists() && !row.IsErased() {
				byID[row.ChargeID] = row
			}
		}
	}
	return slices.SortedFunc(maps.Values(byID), func(a, b billing.Charge) int { return cmp.Compare(a.Number, b.Number) }), nil
}

// selectIDs divides the owner's ids into plan.IDs and plan.SharedIDs. Erasing one customer never erases another's id.
func (o *Operator) selectIDs(ctx context.Context, owner billing.Owner, plan *ErasurePlan) (err error) {
	// Order ids are not replaced in other text, because there can be very many.
	isTextID := map[string]bool{}
	chargeIDs := make([]string, len(plan.Charges))
	for i, c := range plan.Charges {
		if _, found := isTextID[c.OrderID]; !found {
			isTextID[c.OrderID] = false
		}
		chargeIDs[i], isTextID[c.AccountID] = c.ChargeID, true
		if owner.AccountID != "" {
			isTextID[c.CustomerID], isTextID[c.GetTotal().CustomerID] = true, true
		}
	}
	ownerID := owner.CustomerID + owner.AccountID
	delete(isTextID, "")
	delete(isTextID, ownerID)
	candidates := slices.Sorted(maps.Keys(isTextID))
	if plan.IDs, err = o.syncer.Ledger.FindUnusedIDs(ctx, candidates, chargeIDs); err != nil {
		return err
	}
	plan.SharedIDs = slices.DeleteFunc(candidates, func(id string) bool { _, found := slices.BinarySearch(plan.IDs, id); return found })
	plan.IDs, isTextID[ownerID] = slices.Insert(plan.IDs, 0, ownerID), true
	plan.TextIDs = slices.DeleteFunc(slices.Clone(plan.IDs), func(id string) bool { return !isTextID[id] || event.IsNumberLike(id) })
	return nil
}

// selectDeadLetters adds the owner's dead letters to the plan. An id that is also in someone else's dead letter becomes a shared one.
func (o *Operator) selectDeadLetters(ctx context.Context, owner billing.Owner, plan *ErasurePlan) error {
	isErasedCharge, isOwnCustomer := map[string]bool{}, map[string]bool{}
	for _, c := range plan.Charges {
		isErasedCharge[c.ChargeID], isOwnCustomer[c.CustomerID] = true, true
	}
	containsOwner := event.NewIDSetMatcher([]string{owner.CustomerID + owner.AccountID})
	isOwn := func(d billing.DeadLetter) bool {
		return isErasedCharge[d.ChargeID] || containsOwner(joinBodyAndProperties(d))
	}
	isForeign := func(d billing.DeadLetter) bool {
		customerIDs := event.ListCustomerIDs(d.Raw)
		return d.ChargeID != "" || owner.AccountID != "" && event.FindOwner(d.Raw).AccountID != "" ||
			len(customerIDs) > 0 && !slices.ContainsFunc(customerIDs, func(id string) bool { return isOwnCustomer[id] })
	}

	containsID := event.NewIDSetMatcher(plan.IDs)
	err := o.forEachDeadLetter(ctx, func(d billing.DeadLetter) {
		if text := joinBodyAndProperties(d); containsID(text) && !isOwn(d) && isForeign(d) {
			plan.shareIDs(func(id string) bool { return event.NewIDMatcher(id)(text) })
			containsID = event.NewIDSetMatcher(plan.IDs)
		}
	})
	if err != nil {
		return err
	}
	return o.forEachDeadLetter(ctx, func(d billing.DeadLetter) {
		if !isOwn(d) && (!containsID(joinBodyAndProperties(d)) || isForeign(d)) {
			return
		}
		if count := len(event.ListCustomerIDs(d.Raw)); d.State == billing.DeadLetterOpen && count > 1 && !isErasedCharge[d.ChargeID] {
			plan.obstacles = append(plan.obstacles, fmt.Sprintf(
				"dead letter %s is open and names %d customers, whose events would be lost; send those again, then run `ehbilling dead-letters discard %[1]s`",
				d.ID, count))
		}
		plan.Selection.Add(SelectedRow{ID: d.ID, ReasonCode: d.ReasonCode})
		plan.DeadLetterIDs = append(plan.DeadLetterIDs, d.ID)
		plan.DeadLetters = append(plan.DeadLetters, billing.DeadLetter{ID: d.ID, State: d.State, ReasonCode: d.ReasonCode})
	})
}

// shareIDs moves the ids for which isShared is true from IDs and TextIDs to SharedIDs.
func (p *ErasurePlan) shareIDs(isShared func(id string) bool) {
	p.IDs = slices.DeleteFunc(p.IDs, func(id string) bool {
		if !isShared(id) {
			return false
		}
		p.SharedIDs = append(p.SharedIDs, id)
		return true
	})
	p.TextIDs = slices.DeleteFunc(p.TextIDs, isShared)
}

// forEachDeadLetter reads every dead letter, because their bytes have no index.
func (o *Operator) forEachDeadLetter(ctx context.Context, visit func(billing.DeadLetter)) error {
	for afterNumber := int64(0); ; {
		page, err := o.syncer.Ledger.ScanDeadLetters(ctx, afterNumber, deadLetterPageSize)
		if err != nil || len(page) == 0 {
			return err
		}
		for _, d := range page {
			afterNumber = d.Number
			visit(d)
		}
	}
}

func joinBodyAndProperties(d billing.DeadLetter) []byte {
	return slices.Concat(d.Raw, []byte("\n"+d.Decoding.Properties))
}
