// Package paylink serves the pages of payment links, on a public listener.
//
// Invariant: a request without a valid token reaches neither the ledger nor Stripe, and always gets the same page.
// No token is logged. The pages move no money themselves: they ask package payment to start an attempt.
package paylink

import (
	"context"
	"net/http"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/internal/access"
)

const (
	// requestTimeout is below the 30 s after which many proxies end a request. An attempt continues after it.
	requestTimeout = 25 * time.Second
	maxFormBytes   = 1 << 10
)

// Payments is the part of payment.Service that links use.
type Payments interface {
	GetControls(ctx context.Context) (billing.Controls, error)
	PayWithSavedMethod(ctx context.Context, c billing.Charge, urls billing.LinkURLs) (redirectURL string, err error)
	OpenCheckout(ctx context.Context, c billing.Charge, urls billing.LinkURLs) (redirectURL string, err error)
	FinishCheckout(ctx context.Context, c billing.Charge, urls billing.LinkURLs) (redirectURL string, err error)
	FinishAuthentication(ctx context.Context, c billing.Charge, urls billing.LinkURLs) (redirectURL string, err error)
	WaitForAttempt(ctx context.Context, chargeID string) (redirectURL string, err error)
}

// Config configures the handler.
type Config struct {
	// PublicURL is the listener's origin, as customers reach it.
	PublicURL    string
	MerchantName string
	Payments     Payments
	GetCharge    func(ctx context.Context, id string) (billing.Charge, error)
	Log          *zap.Logger
}

// action is a method of Payments that may send requests to Stripe.
type action = func(context.Context, billing.Charge, billing.LinkURLs) (redirectURL string, err error)

type server struct {
	Config

	// Invalid tokens have their own limit, so that they cannot exclude customers.
	invalidTokens  *rate.Limiter
	views, actions *limit
}

// limit has a token bucket for each charge, and one for the instance.
type limit struct {
	perCharge access.KeyedLimiter
	total     *rate.Limiter
}

func (l *limit) allowRequest(chargeID string) bool {
	return l.perCharge.AllowRequest(chargeID) && l.total.Allow()
}

// New returns the handler of every path under billing.LinkPath.
func New(config Config) http.Handler {
	s := &server{
		Config: config, invalidTokens: rate.NewLimiter(50, 200),
		views:   &limit{access.KeyedLimiter{Rate: 1, Burst: 60}, rate.NewLimiter(100, 500)},
		actions: &limit{access.KeyedLimiter{Rate: rate.Every(10 * time.Second), Burst: 20}, rate.NewLimiter(2, 60)},
	}
	const link = billing.LinkPath + "{token}"
	mux := http.NewServeMux()
	mux.Handle("GET "+link, s.requireLink(s.views, s.showCharge))
	mux.Handle("POST "+link, s.requireLink(s.actions, s.submitForm))
	mux.Handle("GET "+link+afterBankPath, s.requireLink(s.actions, newActionHandler(config.Payments.FinishAuthentication)))
	mux.Handle("GET "+link+afterCheckoutPath, s.requireLink(s.actions, newActionHandler(config.Payments.FinishCheckout)))
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { s.rejectToken(w) })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		setSecurityHeaders(w.Header())
		mux.ServeHTTP(w, r)
	})
}

const afterBankPath, afterCheckoutPath = "/bank", "/card"

// linkRequest is a request with a valid token, and the charge as it was just read.
type linkRequest struct {
	*http.Request

	charge billing.Charge
	paused bool
	urls   billing.LinkURLs
}

type linkHandler func(context.Context, http.ResponseWriter, linkRequest) error

func (s *server) requireLink(requestLimit *limit, handle linkHandler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		// A second click cancels the first request, whose attempt must still be handed over.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), requestTimeout)
		defer cancel()
		controls, err := s.Payments.GetControls(ctx)
		if err != nil {
			writePage(w, http.StatusServiceUnavailable, unavailablePage)
			return
		}
		link, isValid := controls.LinkKey.ParseToken(r.PathValue("token"), time.Now())
		if !isValid {
			s.rejectToken(w)
			return
		}
		pageURL := s.PublicURL + billing.LinkPath + r.PathValue("token")
		if !requestLimit.allowRequest(link.ChargeID) {
			writePage(w, http.StatusTooManyRequests, rateLimitPage.withBackLink(pageURL))
			return
		}
		c, err := s.GetCharge(ctx, link.ChargeID)
		if err == nil && !link.IsFor(c) {
			s.rejectToken(w)
			return
		}
		if err == nil {
			err = handle(ctx, w, linkRequest{r, c, controls.Paused, billing.LinkURLs{
				Page: pageURL, AfterBank: pageURL + afterBankPath, AfterCheckout: pageURL + afterCheckoutPath,
			}})
		}
		if err != nil {
			s.Log.Warn("a request to a payment link failed", zap.String("charge", link.ChargeID), zap.Error(err))
			writePage(w, http.StatusServiceUnavailable, unavailablePage.withBackLink(pageURL))
		}
	}
}

func (s *server) rejectToken(w http.ResponseWriter) {
	if s.invalidTokens.Allow() {
		writePage(w, http.StatusNotFound, invalidLinkPage)
	} else {
		writePage(w, http.StatusTooManyRequests, rateLimitPage)
	}
}

func (s *server) showCharge(_ context.Context, w http.ResponseWriter, r linkRequest) error {
	writePage(w, http.StatusOK, newChargePage(s.MerchantName, r.charge, r.paused))
	return nil
}

func (s *server) submitForm(ctx context.Context, w http.ResponseWriter, r linkRequest) error {
	r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
	submit, isKnown := map[string]action{"pay": s.Payments.PayWithSavedMethod, "card": s.Payments.OpenCheckout}[r.PostFormValue("action")]
	if !isKnown {
		writePage(w, http.StatusBadRequest, invalidFormPage.withBackLink(r.urls.Page))
		return nil
	}
	if r.PostFormValue("version") != r.charge.ComputeFormVersion() { // a second click, whose response is the one that the browser shows
		submit = func(ctx context.Context, c billing.Charge, _ billing.LinkURLs) (string, error) {
			return s.Payments.WaitForAttempt(ctx, c.ChargeID)
		}
	}
	return newActionHandler(submit)(ctx, w, r)
}

// newActionHandler runs an action, and redirects to Stripe or to the link. It ignores the query, in which Stripe sends a client secret.
func newActionHandler(run action) linkHandler {
	return func(ctx context.Context, w http.ResponseWriter, r linkRequest) error {
		redirectURL, err := run(ctx, r.charge, r.urls)
		if err != nil && ctx.Err() == nil {
			return err
		}
		if redirectURL == "" { // also after a timeout, when the page shows that the attempt is in progress
			redirectURL = r.urls.Page
		}
		w.Header().Set("Location", redirectURL)
		w.WriteHeader(http.StatusSeeOther)
		return nil
	}
}
