package access

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
)

// A session is the provider's ID token, stored in cookies and verified on each request. Instances therefore share no
// secret and no state, and a session ends when its token expires.
const (
	callbackPath = "/auth/callback"

	signInCookiePrefix = "ehbilling_sign_in_" // followed by the state, so that several tabs can sign in at once
	signInTTL          = 10 * time.Minute

	sessionCookiePrefix = "ehbilling_session_" // followed by the index of the part
	// A browser drops a cookie of more than 4 KiB, and a token that lists groups can be longer.
	maxCookieBytes, maxSessionCookies = 3800, 4
)

// isHTTPS assumes TLS at a proxy for any host but loopback, as providers do for a redirect URI.
func isHTTPS(r *http.Request) bool {
	return !isLoopbackHost(r.Host) || r.Header.Get("X-Forwarded-Proto") == "https"
}

// setCookie deletes the cookie if ttl is negative.
func setCookie(w http.ResponseWriter, r *http.Request, name, value, path string, ttl time.Duration) {
	http.SetCookie(w, &http.Cookie{ //nolint:gosec // Secure is false only on loopback
		Name: name, Value: value, Path: path, MaxAge: int(ttl.Seconds()), HttpOnly: true, Secure: isHTTPS(r), SameSite: http.SameSiteLaxMode,
	})
}

// newOAuthConfig takes the redirect URI from the request. The provider accepts only one that is registered.
func (p *provider) newOAuthConfig(r *http.Request) (*oauth2.Config, error) {
	metadata, err := p.loadMetadata(r.Context())
	if err != nil {
		return nil, err
	}
	redirect := url.URL{Scheme: "http", Host: r.Host, Path: callbackPath}
	if isHTTPS(r) {
		redirect.Scheme = "https"
	}
	config := &oauth2.Config{ClientID: p.ClientID, Endpoint: metadata.endpoint, RedirectURL: redirect.String(), Scopes: []string{oidc.ScopeOpenID, "profile", "email"}}
	if p.ClientSecret == nil {
		config.Endpoint.AuthStyle = oauth2.AuthStyleInParams
	} else {
		config.ClientSecret = p.ClientSecret()
	}
	return config, nil
}

// startSignIn begins the authorization code flow with PKCE.
func (p *provider) startSignIn(w http.ResponseWriter, r *http.Request) {
	config, err := p.newOAuthConfig(r)
	if err != nil {
		writeTextError(w, http.StatusServiceUnavailable, "Cannot sign in: "+err.Error())
		return
	}
	state, nonce, verifier := rand.Text(), rand.Text(), oauth2.GenerateVerifier()
	pending := url.Values{"nonce": {nonce}, "verifier": {verifier}, "path": {r.URL.RequestURI()}}
	if len(pending.Encode()) > maxCookieBytes {
		pending.Del("path")
	}
	setCookie(w, r, signInCookiePrefix+state, pending.Encode(), callbackPath, signInTTL)
	http.Redirect(w, r, config.AuthCodeURL(state, oidc.Nonce(nonce), oauth2.S256ChallengeOption(verifier)), http.StatusFound) //nolint:gosec // the target is the configured provider
}

func (p *provider) finishSignIn(w http.ResponseWriter, r *http.Request) {
	cookie, err := r.Cookie(signInCookiePrefix + r.URL.Query().Get("state"))
	if err != nil {
		writeTextError(w, http.StatusUnauthorized, "This sign-in has expired, or began in another browser. Open the console again.")
		return
	}
	setCookie(w, r, cookie.Name, "", callbackPath, -time.Second)
	pending, _ := url.ParseQuery(cookie.Value) // a damaged cookie fails the exchange
	rawToken, err := p.exchangeCode(r, pending.Get("verifier"))
	if err != nil {
		writeTextError(w, http.StatusUnauthorized, "Cannot sign in: "+err.Error())
		return
	}
	switch caller, token, err := p.verifyToken(r.Context(), rawToken); {
	case err != nil:
		writeTextError(w, http.StatusUnauthorized, "Cannot sign in: "+err.Error())
	case token.Nonce != pending.Get("nonce"):
		writeTextError(w, http.StatusUnauthorized, "Cannot sign in: the ID token is for another sign-in.")
	case caller.Role < Viewer:
		writeTextError(w, http.StatusForbidden, "Cannot sign in: "+describeMissingRole(caller))
	default:
		writeSession(w, r, rawToken, time.Until(token.Expiry))
		http.Redirect(w, r, "/"+strings.TrimLeft(pending.Get("path"), `/\`), http.StatusSeeOther) //nolint:gosec // one leading slash keeps it on this origin
	}
}

func (p *provider) exchangeCode(r *http.Request, verifier string) (rawToken string, err error) {
	query := r.URL.Query()
	if query.Has("error") {
		return "", fmt.Errorf("the provider returned %.100q: %.500q", query.Get("error"), query.Get("error_description"))
	}
	config, err := p.newOAuthConfig(r)
	if err != nil {
		return "", err
	}
	ctx := oidc.ClientContext(r.Context(), &http.Client{Timeout: providerTimeout})
	token, err := config.Exchange(ctx, query.Get("code"), oauth2.VerifierOption(verifier))
	if err != nil {
		return "", err
	}
	rawToken, _ = token.Extra("id_token").(string)
	if maxBytes := maxSessionCookies * maxCookieBytes; len(rawToken) > maxBytes {
		return "", fmt.Errorf("the ID token has %d bytes, expected at most %d; remove its groups claim", len(rawToken), maxBytes)
	}
	return rawToken, nil
}

// writeSession also deletes the parts that rawToken does not need.
func writeSession(w http.ResponseWriter, r *http.Request, rawToken string, ttl time.Duration) {
	parts := slices.Collect(slices.Chunk([]byte(rawToken), maxCookieBytes))
	for i := range maxSessionCookies {
		if name := sessionCookiePrefix + strconv.Itoa(i); i < len(parts) {
			setCookie(w, r, name, string(parts[i]), "/", ttl)
		} else {
			setCookie(w, r, name, "", "/", -time.Second)
		}
	}
}

func readSession(r *http.Request) string {
	var rawToken strings.Builder
	for i := range maxSessionCookies {
		if cookie, err := r.Cookie(sessionCookiePrefix + strconv.Itoa(i)); err == nil {
			rawToken.WriteString(cookie.Value)
		}
	}
	return rawToken.String()
}

// signOut does not redirect, because the provider's own session would sign the browser in again.
func signOut(w http.ResponseWriter, r *http.Request) {
	writeSession(w, r, "", 0)
	writeTextError(w, http.StatusOK, "You are signed out of the console. Your session at the identity provider is unchanged.")
}
