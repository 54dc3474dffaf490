package console

import (
	"cmp"
	"context"
	"iter"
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

type chargesPage struct {
	listing[billing.Charge]

	Search  search
	Filters []filterMenu
	Reason  string
	// HasCharges is false for an empty ledger.
	HasCharges bool
	// MatchCount is zero if counting would require a scan of the charges.
	MatchCount int64
	// HiddenCount is the number of the searched ID's charges that the filters exclude, and UnfilteredURL lists them too.
	HiddenCount   int64
	UnfilteredURL string
	Offers        offers
	ExportCommand report.Segment
}

// A filterMenu is a select element for one selector.
type filterMenu struct {
	Name, Label, Value string
	Choices            []string
}

// newFilterMenu includes the current value among the choices, because a link may give a list or another spelling.
func newFilterMenu[T ~string](name, label, value string, choices []T) filterMenu {
	menu := filterMenu{Name: name, Label: label, Value: value}
	for _, choice := range choices {
		menu.Choices = append(menu.Choices, string(choice))
	}
	if value != "" && !slices.Contains(menu.Choices, value) {
		menu.Choices = append(menu.Choices, value)
	}
	return menu
}

// readSelectors returns the request's parameters that are selectors. A form sends those that are not set as empty values.
func readSelectors(r *http.Request, parameters []selector.Parameter) url.Values {
	selectors := url.Values{}
	for _, parameter := range parameters {
		if value := getParameter(r, parameter.Name); value != "" {
			selectors.Set(parameter.Name, value)
		}
	}
	return selectors
}

func buildChargeFilter(selection url.Values, kind event.PeriodKind) (ledger.ChargeFilter, error) {
	var selectors selector.Charges
	if err := selector.SetParameters(selectors.Parameters(), selection); err != nil {
		return ledger.ChargeFilter{}, err
	}
	return selectors.BuildFilter(kind)
}

func (c *console) loadCharges(ctx context.Context, r *http.Request) (any, error) {
	controls, err := c.Ledger.GetControls(ctx)
	if err != nil {
		return nil, err
	}
	page, selection := chargesPage{HasCharges: controls.HasCharges}, readSelectors(r, new(selector.Charges).Parameters())
	if err := c.loadChargeFilters(ctx, &page, selection); err != nil {
		return nil, err
	}
	text := getParameter(r, "q")
	for _, kind := range idKinds { // the link back from an action has the ID as a selector
		if text == "" && selection.Has(kind.name) {
			page.Search = search{ID: selection.Get(kind.name), Kind: kind.name}
		}
	}
	if text != "" {
		if page.Search, err = c.searchID(ctx, r, text); page.Search.redirectPath != "" {
			return http.RedirectHandler(page.Search.redirectPath, http.StatusSeeOther), err
		} else if err != nil || page.Search.Kind == "" {
			return page, err
		}
		selection.Set(page.Search.Kind, page.Search.ID)
	}
	filter, err := buildChargeFilter(selection, controls.Settings.PeriodKind)
	if err != nil {
		return nil, err
	}
	page.listing, err = loadListing(r, func(c billing.Charge) int64 { return c.Number },
		func(rowRange ledger.Range) iter.Seq2[billing.Charge, error] {
			return c.Ledger.ListCharges(ctx, filter, rowRange)
		})
	if err == nil {
		err = c.countMatches(ctx, &page, filter)
	}
	if err == nil && page.Search.isPrintable() {
		page.ExportCommand = newExportCommand("charges", selection)
		page.Offers, err = c.listChargeOffers(ctx, page.Rows, selection)
	}
	return page, err
}

// loadChargeFilters also normalizes the period in selection.
func (c *console) loadChargeFilters(ctx context.Context, page *chargesPage, selection url.Values) error {
	period, periods, err := c.choosePeriod(ctx, selection.Get("period"))
	if err != nil {
		return err
	} else if period != "" {
		selection.Set("period", period)
	}
	totals, err := c.Ledger.GetTotals(ctx, "")
	var currencies []string
	for _, total := range totals {
		currencies = append(currencies, total.Currency)
	}
	slices.Sort(currencies)
	page.Reason, page.Filters = selection.Get("reason"), []filterMenu{
		newFilterMenu("state", "State", selection.Get("state"), billing.States),
		newFilterMenu("period", "Period", period, periods),
		newFilterMenu("currency", "Currency", strings.ToLower(selection.Get("currency")), slices.Compact(currencies)),
		newFilterMenu("reason-code", "Reason code", selection.Get("reason-code"), slices.Sorted(slices.Values(billing.ChargeReasonCodes))),
	}
	return err
}

func (c *console) countMatches(ctx context.Context, page *chargesPage, filter ledger.ChargeFilter) error {
	hasID := cmp.Or(filter.AccountID, filter.OrderID, filter.CustomerID) != ""
	if !hasID && (filter.Reason != "" || len(filter.ReasonCodes) > 0) {
		return nil
	}
	totals, err := c.Ledger.SumCharges(ctx, filter)
	if page.MatchCount = report.SumTotals(totals).Count; err != nil || !hasID {
		return err
	}
	totals, err = c.Ledger.SumCharges(ctx, ledger.ChargeFilter{AccountID: filter.AccountID, OrderID: filter.OrderID, CustomerID: filter.CustomerID})
	page.HiddenCount = max(report.SumTotals(totals).Count-page.MatchCount, 0)
	page.UnfilteredURL = "/charges?" + url.Values{"q": {page.Search.ID}, "as": {page.Search.Kind}}.Encode()
	return err
}
