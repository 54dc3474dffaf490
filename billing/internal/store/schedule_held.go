package store

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ehbilling/ehbilling/billing"
)

// SchedulePausedCharges runs the hold rules again for every charge that a pause held, and returns their number.
// It stops early if charging is paused. onProgress is given the number so far.
func (w Writer) SchedulePausedCharges(ctx context.Context, onProgress func(count int)) (count int, err error) {
	for afterNumber := int64(0); ; {
		page, err := w.Ledger.ListPausedCharges(ctx, afterNumber, billing.BatchSize)
		if err != nil || len(page) == 0 {
			return count, err
		}
		// Controls that were cached, or read before the page, may predate the pause that holds its rows.
		controls, err := w.Ledger.GetControls(ctx)
		if err != nil || controls.Paused {
			return count, err
		}
		if err := w.scheduleHeldCharges(ctx, page, billing.ActionResumed, controls); err != nil {
			return count, err
		}
		afterNumber, count = page[len(page)-1].Number, count+len(page)
		onProgress(count)
	}
}

// ScheduleFutureCharges runs the hold rules again for every charge held as ReasonFuturePeriod whose period is now allowed.
func (w Writer) ScheduleFutureCharges(ctx context.Context, controls billing.Controls) error {
	kind, now := w.Rules.PeriodKind, time.Now()
	for afterNumber := int64(0); ; {
		page, err := w.Ledger.ListFutureCharges(ctx, w.GetLatestPeriod(kind, now), afterNumber, billing.BatchSize)
		if err != nil || len(page) == 0 {
			return err
		}
		afterNumber = page[len(page)-1].Number
		// Another source may have a shorter MaxAdvance.
		page = slices.DeleteFunc(page, func(c billing.Charge) bool {
			return c.Period > w.GetHoldSettings(controls, c.Source).GetLatestPeriod(kind, now)
		})
		if err := w.scheduleHeldCharges(ctx, page, billing.ActionBecameDue, controls); err != nil {
			return err
		}
	}
}

// scheduleHeldCharges is ScheduleCharge for a page of rows, in one write for most of them.
// The ledger checks caps in the order of the page, so a customer's cap holds their newest charges.
func (w Writer) scheduleHeldCharges(ctx context.Context, held []billing.Charge, action billing.Action, controls billing.Controls) error {
	writes := make([]billing.ChargeWrite, len(held))
	err := forEachIndex(len(held), func(i int) error {
		input, err := w.loadHoldInput(ctx, held[i], held[i], action, controls)
		if err != nil {
			return err
		}
		next, customerCap := w.applyHoldRules(input)
		writes[i], err = w.NewWrite(held[i], next, billing.HistoryEntry{Action: action})
		writes[i].CustomerCap, writes[i].MinGrowthBaseline = customerCap, input.GetMinGrowthBaseline(input.Charge)
		return err
	})
	if err != nil {
		return err
	}
	// A row that was not written has changed, or exceeds the growth limit. ScheduleCharge tells these apart.
	var unwritten []billing.Charge
	for len(writes) > 0 {
		results, err := w.Ledger.WriteCharges(ctx, writes)
		if err != nil {
			return err
		}
		var overCapWrites []billing.ChargeWrite
		var overCapRows []billing.Charge
		for i, write := range writes {
			switch {
			case results[i].Written:
				w.observeOutcome(write)
			case results[i].OverCap:
				write.Charge, write.CustomerCap = w.holdOverCap(write.Charge, write.CustomerCap), 0
				overCapWrites, overCapRows = append(overCapWrites, write), append(overCapRows, held[i])
			default:
				unwritten = append(unwritten, held[i])
			}
		}
		writes, held = overCapWrites, overCapRows
	}
	return forEachIndex(len(unwritten), func(i int) error {
		_, _, err := w.ScheduleCharge(ctx, unwritten[i], unwritten[i], action, controls)
		return err
	})
}

// forEachIndex runs the calls concurrently, so that their statements can share round trips.
func forEachIndex(count int, call func(index int) error) error {
	const maxConcurrency = 100
	var group errgroup.Group
	group.SetLimit(maxConcurrency)
	for i := range count {
		group.Go(func() error { return call(i) })
	}
	return group.Wait()
}
