package access

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
)

var securityHeaders = map[string]string{
	"Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
	"Cache-Control":                "no-store",
	"Cross-Origin-Resource-Policy": "same-origin",
	"Referrer-Policy":              "same-origin", // with no-referrer a form's Origin is null, and the cross-origin check rejects it
	"X-Content-Type-Options":       "nosniff",
}

var errUnauthenticated = errors.New("the credential is missing, wrong or expired")

// Config holds the credentials. If none is set, the listener must be on loopback.
type Config struct {
	// Tokens returns a list for ParseTokens, and ViewerToken one token. Both are called for each request, so that they can rotate.
	Tokens, ViewerToken func() string
	// OIDC is used if its Issuer is set.
	OIDC OIDCConfig
}

// A Guard is safe for concurrent use. The handlers that it wraps share its limits.
type Guard struct {
	config       Config
	parsedTokens atomic.Pointer[parsedTokens]
	provider     *provider // nil without OIDC
	crossOrigin  http.CrossOriginProtection
	rateLimiter  *KeyedLimiter
	requestCount atomic.Int64 // requests in progress
}

// NewGuard does not connect to the OpenID provider until a request needs it.
func NewGuard(config Config) *Guard {
	g := &Guard{rateLimiter: &KeyedLimiter{Rate: RequestRate, Burst: RequestBurst}, config: config}
	if config.OIDC.Issuer != "" {
		g.provider = newProvider(config.OIDC)
	}
	return g
}

// An ErrorWriter writes the response to a rejected request.
type ErrorWriter func(w http.ResponseWriter, status int, detail string)

// WrapAPI passes to next the requests of callers with a role, and answers the others with writeError.
func (g *Guard) WrapAPI(next http.Handler, writeError ErrorWriter) http.Handler {
	return g.limitRequests(g.requireCaller(next, writeError, func(w http.ResponseWriter, _ *http.Request, err error) {
		w.Header().Set("WWW-Authenticate", `Bearer realm="ehbilling"`)
		writeError(w, http.StatusUnauthorized, err.Error()+"; expected the header Authorization: Bearer TOKEN")
	}), writeError)
}

// WrapPages is WrapAPI for a browser: it asks for a token as a password, or starts a sign-in with the OpenID provider.
func (g *Guard) WrapPages(next http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", g.requireCaller(next, writeTextError, g.challengeBrowser))
	if g.provider != nil {
		mux.HandleFunc("GET "+callbackPath, g.provider.finishSignIn)
		mux.HandleFunc("POST /auth/sign-out", signOut)
	}
	return g.limitRequests(mux, writeTextError)
}

func writeTextError(w http.ResponseWriter, status int, detail string) { http.Error(w, detail, status) }

func (g *Guard) challengeBrowser(w http.ResponseWriter, r *http.Request, _ error) {
	switch {
	case g.provider == nil || r.URL.Query().Get("sign-in") == "token":
		w.Header().Set("WWW-Authenticate", `Basic realm="ehbilling console", charset="UTF-8"`)
		writeTextError(w, http.StatusUnauthorized, "Enter any user name, and your token as the password.")
	case r.Method == http.MethodGet && strings.Contains(r.Header.Get("Accept"), "text/html"):
		g.provider.startSignIn(w, r)
	default:
		w.Header().Set("WWW-Authenticate", `Bearer realm="ehbilling"`)
		writeTextError(w, http.StatusUnauthorized, "You are not signed in, and nothing was changed. Reload the previous page to sign in.")
	}
}

// limitRequests applies the checks that do not depend on the caller.
func (g *Guard) limitRequests(next http.Handler, writeError ErrorWriter) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range securityHeaders {
			w.Header().Set(name, value)
		}
		defer g.requestCount.Add(-1)
		switch {
		case g.requestCount.Add(1) > MaxConcurrentRequests:
			w.Header().Set("Retry-After", "1")
			writeError(w, http.StatusServiceUnavailable, fmt.Sprintf("more than %d requests are in progress", MaxConcurrentRequests))
		// This prevents DNS rebinding, in which a site resolves its own name to 127.0.0.1. With credentials any
		// host is accepted, because a browser sends them only to the origin for which they were given.
		case !g.hasCredentials() && !isLoopbackHost(r.Host):
			writeError(w, http.StatusForbidden, "Use localhost or 127.0.0.1. Any other host name requires EHBILLING_ACCESS_TOKENS, "+
				"EHBILLING_OIDC_ISSUER or EHBILLING_CONSOLE_TOKEN.")
		case g.crossOrigin.Check(r) != nil:
			writeError(w, http.StatusForbidden, "the request came from a page of another origin, and nothing was changed")
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func (g *Guard) requireCaller(next http.Handler, writeError ErrorWriter, challenge func(http.ResponseWriter, *http.Request, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, err := g.authenticate(r)
		switch {
		case errors.Is(err, errUnauthenticated):
			challenge(w, r, err)
		case err != nil:
			writeError(w, http.StatusServiceUnavailable, err.Error())
		case caller.Role < Viewer:
			writeError(w, http.StatusForbidden, describeMissingRole(caller))
		case !g.rateLimiter.AllowRequest(caller.Name):
			w.Header().Set("Retry-After", "1")
			writeError(w, http.StatusTooManyRequests, fmt.Sprintf("each caller may make %d requests per second, in bursts of up to %d", RequestRate, RequestBurst))
		default:
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, caller)))
		}
	})
}

func (g *Guard) hasCredentials() bool {
	return g.config.Tokens != nil || g.config.ViewerToken != nil || g.provider != nil
}

// authenticate uses the Authorization header or, if there is none, the session cookie.
func (g *Guard) authenticate(r *http.Request) (Caller, error) {
	if !g.hasCredentials() {
		return Caller{Role: Viewer}, nil
	}
	_, token, _ := r.BasicAuth()
	scheme, bearerToken, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	isBearer := strings.EqualFold(scheme, "Bearer")
	if isBearer {
		token = bearerToken
	}
	token = strings.TrimSpace(token)
	switch caller, found := g.findTokenCaller(token); {
	case found:
		return caller, nil
	case g.provider != nil && isBearer:
		caller, _, err := g.provider.verifyToken(r.Context(), token)
		return caller, err
	case g.provider != nil && scheme == "":
		caller, _, err := g.provider.verifyToken(r.Context(), readSession(r))
		caller.HasSession = true
		return caller, err
	}
	return Caller{}, errUnauthenticated
}

// isLoopbackHost ignores the port, which may differ behind a tunnel.
func isLoopbackHost(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	address, _ := netip.ParseAddr(name)
	return address.IsLoopback() || strings.EqualFold(name, "localhost")
}
