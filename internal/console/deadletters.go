package console

import (
	"cmp"
	"context"
	"iter"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/selector"
	"github.com/ehbilling/ehbilling/internal/report"
)

// maxShownBytes limits the body on the page. The download is complete.
const maxShownBytes = 32 << 10

type deadLettersPage struct {
	listing[ledger.DeadLetterSummary]

	States, ReasonCodes filterMenu
	Reason              string
	// IsFiltered is false if the page lists every open dead letter.
	IsFiltered    bool
	Offers        offers
	ExportCommand report.Segment
}

func (c *console) loadDeadLetters(ctx context.Context, r *http.Request) (any, error) {
	var selectors selector.DeadLetters
	parameters := selectors.Parameters()
	selection := readSelectors(r, parameters)
	selection.Set("state", cmp.Or(selection.Get("state"), string(billing.DeadLetterOpen)))
	if err := selector.SetParameters(parameters, selection); err != nil {
		return nil, err
	}
	controls, err := c.Ledger.GetControls(ctx)
	if err != nil {
		return nil, err
	}
	filter, err := selectors.BuildFilter(controls.Settings.PeriodKind)
	if err != nil {
		return nil, err
	}
	stateIndex := slices.IndexFunc(parameters, func(p selector.Parameter) bool { return p.Name == "state" })
	page := deadLettersPage{
		States:      newFilterMenu("state", "State", selection.Get("state"), parameters[stateIndex].Choices),
		ReasonCodes: newFilterMenu("reason-code", "Reason code", selection.Get("reason-code"), billing.DeadLetterReasonCodes),
		Reason:      filter.Reason, IsFiltered: len(selection) > 1 || filter.State != billing.DeadLetterOpen,
		ExportCommand: newExportCommand("dead-letters", selection),
	}
	page.listing, err = loadListing(r, func(d ledger.DeadLetterSummary) int64 { return d.Number },
		func(rowRange ledger.Range) iter.Seq2[ledger.DeadLetterSummary, error] {
			return c.Ledger.ListDeadLetters(ctx, filter, rowRange)
		})
	page.Offers = listDeadLetterOffers(ctx, page.Rows, selection)
	return page, err
}

type deadLetterPage struct {
	report.DeadLetterDetail

	Body       string
	BytesShown int
	Owner      event.Owner
	// Charge is that of a conflict.
	Charge billing.Charge
	Offers offers
}

func (c *console) loadDeadLetter(ctx context.Context, r *http.Request) (any, error) {
	detail, err := report.LoadDeadLetter(ctx, c.Ledger, r.PathValue("id"))
	shown := detail.Raw[:min(len(detail.Raw), maxShownBytes)]
	// The body is escaped before the template runs, because html/template replaces a NUL byte.
	body := escapeControlCharacters(strings.ReplaceAll(string(shown), "\r\n", "\n"))
	page := deadLetterPage{DeadLetterDetail: detail, Body: body, BytesShown: len(shown), Owner: event.FindOwner(shown)}
	page.Offers = listDeadLetterOffers(ctx, []ledger.DeadLetterSummary{{DeadLetter: detail.DeadLetter}}, url.Values{"id": {detail.ID}})
	if err == nil && detail.ChargeID != "" {
		page.Charge, err = c.Ledger.GetCharge(ctx, detail.ChargeID)
		page.Owner = event.Owner{AccountID: page.Charge.AccountID, OrderID: page.Charge.OrderID, CustomerID: page.Charge.CustomerID}
	}
	return page, err
}

// loadDeadLetterDownload serves the event's bytes as an attachment, so that a browser never interprets them.
func (c *console) loadDeadLetterDownload(ctx context.Context, r *http.Request) (any, error) {
	detail, err := report.LoadDeadLetter(ctx, c.Ledger, r.PathValue("id"))
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": detail.ID + ".txt"}))
		_, _ = w.Write(detail.Raw) //nolint:gosec // an attachment, which is never sniffed
	}), err
}
