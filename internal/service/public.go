package service

import (
	"net/http"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/stripe"
	"github.com/ehbilling/ehbilling/internal/paylink"
)

// newPublicHandler serves WEBHOOK_ADDR: Stripe's webhooks and, with PUBLIC_URL, the payment links.
func (i *instance) newPublicHandler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", stripe.NewWebhookHandler(i.Settings.Service.WebhookSecrets, i.payments, i.Log))
	if links := i.Settings.Links; links.PublicURL != "" {
		mux.Handle(billing.LinkPath, paylink.New(paylink.Config{
			PublicURL: links.PublicURL, MerchantName: links.MerchantName, Payments: i.payments, GetCharge: i.ledger.GetCharge, Log: i.Log,
		}))
	}
	return mux
}
