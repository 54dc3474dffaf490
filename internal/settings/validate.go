package settings

import (
	"errors"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/ehbilling/ehbilling/billing/notify"

	"github.com/ehbilling/ehbilling/billing/event"
)

// Stripe allows 100 requests per second in live mode and 25 in a sandbox. The defaults leave capacity for the
// account's other clients.
const (
	defaultLiveRate = 60
	defaultTestRate = 18
)

func (s *Settings) validateEvents(l *loader) {
	e := &s.Events
	if e.FirstPeriod != "" && !l.invalid["PERIOD_KIND"] {
		period, err := e.PeriodKind.Parse(e.FirstPeriod)
		if err != nil {
			l.addProblem("FIRST_PERIOD", "expected a %s, to match %sPERIOD_KIND: 2026-10 is a month and 2026-10-31 a day", e.PeriodKind, Prefix)
		}
		e.FirstPeriod = period
	}
	l.validateName("BILLING_SCOPE", e.Scope)
	e.compileMapping(l)
}

func (s *Settings) validateDatabase(l *loader) {
	l.requireSetting("DATABASE_URL", "such as "+databaseURLExample)
	l.matchChoice("DATABASE_AUTH", &s.Database.Auth, Password, Entra)
	l.validateSecret("DATABASE_URL", s.Database.URL, validateDatabaseURL)
}

var stripeKeyPattern = regexp.MustCompile(`^([sr]k_(test|live)|rkcs_test)_[[:graph:]]+$`)

func isLiveKey(key string) bool {
	return strings.HasPrefix(key, "sk_live_") || strings.HasPrefix(key, "rk_live_")
}

func (s *Settings) validateStripe(l *loader) {
	l.requireSetting("STRIPE_API_KEY", "a secret or restricted key")
	live := s.Stripe.IsLive()
	l.validateSecret("STRIPE_API_KEY", s.Stripe.Key, func(key string) error {
		switch {
		case !stripeKeyPattern.MatchString(key):
			return errors.New("expected a secret or restricted key, starting sk_live_, rk_live_, sk_test_, rk_test_ or rkcs_test_")
		case isLiveKey(key) != live:
			return errors.New("the key changed between live and test mode")
		}
		return nil
	})
	if !l.isSet("STRIPE_RATE") {
		s.Stripe.Rate = defaultTestRate
		if live {
			s.Stripe.Rate = defaultLiveRate
		}
	}
	s.Stripe.APIBase = strings.TrimSuffix(strings.TrimRight(s.Stripe.APIBase, "/"), "/v1")
	l.validateHTTPS("STRIPE_API_BASE", s.Stripe.APIBase)
}

func (s *Settings) validateCharging(l *loader) {
	if s.Events.Identity == event.ByOrder && !l.isSet("GROWTH_LIMIT") {
		s.Charging.GrowthLimit = 0 // one customer's orders commonly differ by more than the default
	}
	currency := string(s.Events.Currency)
	for name, caps := range map[string]Caps{
		"CAP_PER_CHARGE":          s.Charging.CapPerCharge,
		"CAP_PER_CUSTOMER_PERIOD": s.Charging.CapPerCustomerPeriod,
	} {
		if _, listed := caps[currency]; caps != nil && currency != "" && !listed {
			l.addProblem(name, "does not list %s, which is %sCURRENCY, so every such charge would be held", currency, Prefix)
		}
	}
}

func (s *Settings) validateService(l *loader) {
	service := &s.Service
	if service.InstanceID == "" {
		service.InstanceID, _ = os.Hostname()
	}
	if !instanceIDPattern.MatchString(service.InstanceID) {
		l.addProblem("INSTANCE_ID", "expected up to 249 stripSeparators, digits, dots, hyphens and underscores; the default is the host name")
	}

	if s.Links.PublicURL != "" && service.WebhookAddr == "" {
		l.addProblem("WEBHOOK_ADDR", "is required: it serves the payment links of %sPUBLIC_URL", Prefix)
	}
	if service.WebhookAddr != "" && s.Links.PublicURL == "" {
		l.requireSetting("STRIPE_WEBHOOK_SECRET", Prefix+"WEBHOOK_ADDR accepts only signed requests")
	}
	l.validateSecret("STRIPE_WEBHOOK_SECRET", service.WebhookSecret, func(value string) error {
		secrets := splitList(value)
		if len(secrets) == 0 || slices.ContainsFunc(secrets, func(secret string) bool { return !strings.HasPrefix(secret, "whsec_") }) {
			return errors.New("expected one or more signing secrets, each starting whsec_")
		}
		return nil
	})

	if isOff(service.NotifyURL) {
		service.NotifyURL = ""
	}
	if service.NotifyURL != "" {
		l.requireSetting("NOTIFY_SECRET", "requests to "+Prefix+"NOTIFY_URL are signed with it")
		if err := validateURL(service.NotifyURL, "https", "http"); err != nil {
			l.addProblem("NOTIFY_URL", "%v", err)
		}
	}
	l.validateSecret("NOTIFY_SECRET", service.NotifySecret, notify.CheckSecret)
	s.validateListeners(l)
	s.validateTimeouts(l)
}

// instanceIDPattern is Kafka's rule for a static member id. Such an id is also valid in a blob name.
var instanceIDPattern = regexp.MustCompile(`^[\w.-]{1,249}$`)

func (s *Settings) validateListeners(l *loader) {
	usedBy := map[Address]string{}
	for _, listener := range []struct {
		name string
		addr Address
	}{
		{"HTTP_ADDR", s.Service.HTTPAddr}, {"WEBHOOK_ADDR", s.Service.WebhookAddr},
		{"CONSOLE_ADDR", s.Console.Addr}, {"PPROF_ADDR", s.Service.PprofAddr},
	} {
		if other, ok := usedBy[listener.addr]; ok {
			l.addProblem(listener.name, "is the same as %s%s; each listener needs its own port", Prefix, other)
		} else if listener.addr != "" && !strings.HasSuffix(string(listener.addr), ":0") {
			usedBy[listener.addr] = listener.name
		}
	}
}

// validateTimeouts ensures that a confirm request ends before another instance can claim its partition.
func (s *Settings) validateTimeouts(l *loader) {
	if l.invalid["STRIPE_TIMEOUT"] || l.invalid["OWNERSHIP_INTERVAL"] {
		return
	}
	if minExpiry := s.Stripe.Timeout + 2*s.Checkpoints.OwnershipInterval; s.Checkpoints.OwnershipExpiry < minExpiry {
		l.addProblem("OWNERSHIP_EXPIRY", "must be at least %s (%sSTRIPE_TIMEOUT plus twice %[2]sOWNERSHIP_INTERVAL), "+
			"or another instance could claim a partition during a charge", minExpiry, Prefix)
	}
}

func (l *loader) requireSetting(name, hint string) {
	if !l.isSet(name) {
		l.addProblem(name, "is required: %s", hint)
	}
}

// matchChoice replaces value with the choice that it matches, ignoring case, spaces, hyphens and underscores.
func (l *loader) matchChoice(name string, value *string, choices ...string) {
	stripSeparators := strings.NewReplacer("-", "", "_", "", " ", "").Replace
	for _, choice := range choices {
		if strings.EqualFold(stripSeparators(*value), stripSeparators(choice)) {
			*value = choice
			return
		}
	}
	last := len(choices) - 1
	l.addProblem(name, "expected %s or %s", strings.Join(choices[:last], ", "), choices[last])
}

var singleLinePattern = regexp.MustCompile(`^[^\p{Cc}\x{FFFD}]{0,255}$`)

func (l *loader) validateName(name, value string) {
	if !singleLinePattern.MatchString(value) || len(value) > 255 {
		l.addProblem(name, "expected one line of text, up to 255 bytes")
	}
}

// validateHTTPS validates a URL that credentials are sent to.
func (l *loader) validateHTTPS(name, value string) {
	if value == "" {
		return
	}
	u, err := url.Parse(value)
	if err != nil || u.Host == "" || u.User != nil || u.RawQuery != "" ||
		u.Scheme != "https" && (u.Scheme != "http" || !isLoopback(u.Hostname())) {
		l.addProblem(name, "expected an https:// address with no password or query; plain http:// is allowed only to loopback")
	}
}

// validateURL does not return the errors of net/url, because they include the password.
func validateURL(value string, schemes ...string) error {
	scheme, _, _ := strings.Cut(value, "://")
	if !slices.Contains(schemes, strings.ToLower(scheme)) {
		return errors.New("expected a URL starting " + strings.Join(schemes, ":// or ") + "://")
	}
	if u, err := url.Parse(value); err != nil || u.Fragment != "" || strings.Contains(u.Path, "@") {
		return errors.New("is not a valid URL; characters such as @ / # ? % in a password must be percent-encoded")
	}
	return nil
}
