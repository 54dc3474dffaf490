package console

import (
	"context"
	"net/http"
	"net/url"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/internal/access"
	"github.com/ehbilling/ehbilling/internal/report"
)

type chargePage struct {
	ledger.ChargeHistory

	Timeline []report.TimelineEntry
	Warnings []report.Advice
	Offers   offers
	Health   report.Health
	// DashboardURL is the base URL of the Stripe dashboard for this ledger's mode, test or live.
	DashboardURL string
}

func (c *console) loadCharge(ctx context.Context, r *http.Request) (any, error) {
	history, err := report.LoadChargeHistory(ctx, c.Ledger, r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	controls, err := c.Ledger.GetControls(ctx)
	if err != nil {
		return nil, err
	}
	page := chargePage{
		ChargeHistory: history, Timeline: report.BuildTimeline(history), Warnings: report.ListChargeWarnings(history),
		DashboardURL: "https://dashboard.stripe.com",
	}
	if page.Health, err = report.LoadHealth(ctx, c.Ledger); err != nil {
		return nil, err
	}
	if controls.Settings.Mode == "test" {
		page.DashboardURL += "/test"
	}
	selection := url.Values{"id": {history.Charge.ChargeID}}
	page.Offers, err = c.listChargeOffers(ctx, []billing.Charge{history.Charge}, selection)
	if len(page.Warnings) > 0 && access.RequireRole(ctx, access.Operator) == nil {
		page.Offers.Links = append(page.Offers.Links, link{"Acknowledge the differences", "/actions/acknowledge?" + selection.Encode()})
	}
	return page, err
}
