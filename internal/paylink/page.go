package paylink

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"net/http"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/money"
)

var (
	//go:embed page.html
	pageHTML string
	//go:embed page.css
	pageCSS string

	pageTemplate = template.Must(template.New("").Parse(pageHTML + `{{define "style"}}<style>` + pageCSS + `</style>{{end}}`))
	styleDigest  = sha256.Sum256([]byte(pageCSS))
	// The policy has no form-action, because browsers apply that to the redirect, and Stripe chooses its target.
	contentSecurityPolicy = "default-src 'none'; base-uri 'none'; frame-ancestors 'none'; style-src 'sha256-" +
		base64.StdEncoding.EncodeToString(styleDigest[:]) + "'"
)

func setSecurityHeaders(header http.Header) {
	header.Set("Content-Security-Policy", contentSecurityPolicy)
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("X-Robots-Tag", "noindex")
}

// page is the data of page.html. Empty fields are not shown.
type page struct {
	Merchant, Title, Text              string
	Amount, Description, Period, Order string
	// PayLabel and CardLabel are those of the two buttons.
	PayLabel, CardLabel, FormVersion string
	BackURL                          string
	IsPaid, Reloads                  bool
}

var (
	invalidLinkPage = page{Title: "This link is invalid or has expired", Text: "Ask the sender for a new link."}
	rateLimitPage   = page{Title: "Too many requests", Text: "Wait a minute, then try again."}
	invalidFormPage = page{Title: "The request was not understood", Text: "It changed nothing."}
	unavailablePage = page{Title: "Something went wrong", Text: "Try again in a few minutes. You cannot be charged twice."}
)

func (p page) withBackLink(url string) page {
	p.BackURL = url
	return p
}

// newChargePage never shows the charge's reason, because a decline code helps to test stolen cards.
func newChargePage(merchant string, c billing.Charge, paused bool) page {
	p := page{Merchant: merchant, Amount: money.Format(c.AmountMinor, c.Currency), Description: c.Description, Period: c.Period, Order: c.OrderID}
	if c.IsSupplement() {
		p.Period += " (additional amount after a correction)"
	}
	switch {
	case c.State == billing.Succeeded, c.State == billing.PaidElsewhere:
		p.Title, p.Text, p.IsPaid = "Paid", "Thank you. There is nothing more to do.", true
		if c.RefundedMinor > 0 {
			p.Text = money.Format(c.RefundedMinor, c.Currency) + " of it was refunded. There is nothing more to do."
		}
	case c.State == billing.Canceled, c.State == billing.Skipped:
		p.Title, p.Text = "Canceled", "This payment is no longer due."
	case c.State == billing.Processing:
		p.Title, p.Text = "Your bank is processing the payment", "That can take a few days. There is nothing more to do."
	case c.State == billing.Held, paused:
		// The amount of a held charge may be wrong.
		return page{Merchant: merchant, Title: "This payment is on hold", Text: "It cannot be paid at the moment. Try again later, or contact " + merchant + "."}
	case c.State.InProgress() && !c.DueAt.IsZero():
		p.Title, p.Text, p.Reloads = "The payment is in progress", "This page updates automatically.", true
	case !c.AwaitsCustomer():
		p.Title, p.Text = "This payment has expired", "It can no longer be made here. Contact "+merchant+"."
	case !c.HasLinkUsesLeft():
		p.Title, p.Text = "Too many attempts", "Contact "+merchant+" to complete this payment."
	default:
		p.offerPayment(c)
	}
	return p
}

func (p *page) offerPayment(c billing.Charge) {
	p.FormVersion, p.CardLabel = c.ComputeFormVersion(), "Pay with another card"
	switch c.State {
	case billing.RequiresAction:
		p.Title, p.Text, p.PayLabel = "Approve your payment", "Your bank needs you to approve this payment.", "Approve with your bank"
	case billing.Declined:
		p.Title, p.Text, p.PayLabel = "Your payment was declined", "Try your saved payment method again, or use another card.", "Try again"
	default:
		p.Title, p.Text, p.CardLabel = "Add a card to pay", "You have no saved payment method that can be used for this payment.", "Pay with a card"
	}
}

func writePage(w http.ResponseWriter, status int, p page) {
	if status == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "60")
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_ = pageTemplate.Execute(w, p) // fails only if the client has disconnected
}
