package intents

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/internal/retry"
)

const (
	// ImportJob is leased by whoever applies the staged rows, so that instances take over only an abandoned import.
	ImportJob = "import"
	// ImportLease is the duration of that lease.
	ImportLease = 15 * time.Second

	importPageConcurrency   = 3
	importCancelConcurrency = 8
)

// ApplyImports marks the charges of all staged import rows as paid elsewhere, one page a statement. Running it twice at
// once is safe. onPage, which is not called concurrently, is given each page's size and the rows that Stripe had already collected.
func (s Syncer) ApplyImports(ctx context.Context, policy retry.Policy, onPage func(rowCount int, collected []billing.ImportRow)) error {
	var onPageMu sync.Mutex
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(importPageConcurrency)
	for after := int64(0); ; {
		var page []billing.ImportRow
		err := policy.Do(groupCtx, func() (err error) {
			if _, err = s.Ledger.ClaimJob(groupCtx, ImportJob, s.Actor, ImportLease); err == nil {
				page, err = s.Ledger.ListImportRows(groupCtx, after, billing.BatchSize)
			}
			return err
		})
		if err != nil || len(page) == 0 {
			if err := cmp.Or(group.Wait(), err); err != nil {
				return err
			}
			return s.Ledger.DeleteFinishedImports(ctx)
		}
		after = page[len(page)-1].Number
		group.Go(func() error {
			return policy.Do(groupCtx, func() error {
				collected, err := s.applyImportRows(groupCtx, page)
				if err == nil {
					err = s.Ledger.DeleteImportRows(groupCtx, getChargeIDs(page))
				}
				if err == nil {
					onPageMu.Lock()
					defer onPageMu.Unlock()
					onPage(len(page), collected)
				}
				return err
			})
		})
	}
}

// ApplyImportRow applies the charge's staged import row, if it has one, and returns the current row.
func (s Syncer) ApplyImportRow(ctx context.Context, c billing.Charge) (billing.Charge, error) {
	row, err := s.Ledger.FindImportRow(ctx, c.ChargeID)
	if err == nil && row.Number != 0 {
		_, err = s.applyImportRows(ctx, []billing.ImportRow{row})
	}
	if err != nil {
		return c, err
	}
	// The row is read even if nothing is staged: the import may have been applied since c was read.
	return s.Ledger.GetCharge(ctx, c.ChargeID)
}

// applyImportRows takes rows that have distinct charge ids. It leaves them staged.
func (s Syncer) applyImportRows(ctx context.Context, rows []billing.ImportRow) (collected []billing.ImportRow, err error) {
	for len(rows) > 0 {
		charges, err := s.Ledger.GetCharges(ctx, getChargeIDs(rows))
		if err != nil {
			return nil, err
		}
		var unpaid []billing.ImportRow
		for _, row := range rows {
			switch state := charges[row.Request.ChargeID].State; {
			case state.IsPaidOrProcessing():
				collected = append(collected, row)
			case billing.ActionImported.AppliesTo(state):
				unpaid = append(unpaid, row)
			}
		}
		if rows, err = s.markImported(ctx, unpaid, charges); err != nil {
			return nil, err
		}
	}
	return collected, nil
}

// markImported cancels the charges' PaymentIntents and writes them as paid elsewhere. It returns the rows whose charge changed meanwhile.
func (s Syncer) markImported(ctx context.Context, rows []billing.ImportRow, charges map[string]billing.Charge) (changed []billing.ImportRow, err error) {
	var cancels errgroup.Group
	cancels.SetLimit(importCancelConcurrency)
	writes := make([]billing.ChargeWrite, len(rows))
	for i, row := range rows {
		current := charges[row.Request.ChargeID]
		next := current.MarkPaidElsewhere(billing.Reason{Code: billing.ReasonImported, Text: "imported"})
		next.ChargeRequest = row.Request
		entry := billing.HistoryEntry{Action: billing.ActionImported, Origin: fmt.Sprintf("%s line %d", row.FileName, row.Line)}
		if writes[i], err = s.NewWrite(current, next, entry); err != nil {
			return nil, errors.Join(err, cancels.Wait())
		}
		writes[i].Entry.Actor, writes[i].Entry.Note = row.Actor, row.Note
		if current.IntentID != "" {
			cancels.Go(func() error {
				// If Stripe has collected it, the payment is now recorded, so the write below finds another Version.
				if err := s.CancelChargeIntents(ctx, current); !errors.Is(err, billing.ErrNotAllowed) {
					return err
				}
				return nil
			})
		}
	}
	if err := cancels.Wait(); err != nil {
		return nil, err
	}
	results, err := s.Ledger.WriteCharges(ctx, writes)
	for i, result := range results {
		if !result.Written {
			changed = append(changed, rows[i])
		}
	}
	return changed, err
}

func getChargeIDs(rows []billing.ImportRow) []string {
	chargeIDs := make([]string, len(rows))
	for i, row := range rows {
		chargeIDs[i] = row.Request.ChargeID
	}
	return chargeIDs
}
