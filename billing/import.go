package billing

import (
	"context"
	"time"

	"github.com/ehbilling/ehbilling/billing/event"
)

// Import says who imported which file.
type Import struct{ FileName, Actor, Note string }

// ImportRow is a charge that another system billed, from a validated file. It is staged until the charge is marked as paid elsewhere.
type ImportRow struct {
	Import

	Request event.ChargeRequest
	Line    int
	// Number is assigned by the ledger, in the order of staging.
	Number int64
}

// AddImportRows stages rows that have distinct charge ids. It omits those whose charge this import has
// already staged, and returns the earlier requests by charge id.
type AddImportRows func(ctx context.Context, rows []ImportRow) (earlier map[string]event.ChargeRequest, err error)

// ImportStore stages imports. A staged row locks no charge, so a file of any size can be committed at once without delaying an instance.
type ImportStore interface {
	// StageImport commits all rows that stage adds, or none if stage fails.
	StageImport(ctx context.Context, source Import, stage func(AddImportRows) error) error
	// ListImportRows returns the staged rows whose Number is above after, in that order.
	// If several imports have staged a charge, it and FindImportRow return only the oldest import's row.
	ListImportRows(ctx context.Context, after int64, limit int) ([]ImportRow, error)
	// FindImportRow returns the charge's staged row, or the zero ImportRow.
	FindImportRow(ctx context.Context, chargeID string) (ImportRow, error)
	// DeleteImportRows removes the charges' staged rows.
	DeleteImportRows(ctx context.Context, chargeIDs []string) error
	// DeleteFinishedImports removes the imports that have no staged row. Controls.ImportPending is set while any import remains.
	DeleteFinishedImports(ctx context.Context) error
}

// MarkPaidElsewhere returns the charge in state PaidElsewhere. Stripe must have reported its PaymentIntent as canceled.
func (c Charge) MarkPaidElsewhere(reason Reason) Charge {
	c = c.WithoutIntent().WithState(PaidElsewhere, reason)
	c.PaidAt = time.Now()
	return c
}
