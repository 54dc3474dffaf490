// Package oidcsim is an OpenID provider on loopback. It supports discovery, RS256 keys and the authorization code
// flow, for which it requires PKCE. It signs in whoever SetUser names, without a form.
package oidcsim

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json/v2"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/stretchr/testify/require"
	"golang.org/x/oauth2"
)

// ClientID is the only registered application.
const ClientID = "11111111-2222-3333-4444-555555555555"

// Claims are added to a token's defaults, and replace those of the same name.
type Claims map[string]any

// A Provider is safe for concurrent use.
type Provider struct {
	URL string

	t              testing.TB
	mu             sync.Mutex
	key            jose.JSONWebKey
	user           Claims
	isUnavailable  bool
	requestsByCode map[string]url.Values
}

// New starts a provider that stops when the test ends.
func New(t testing.TB) *Provider {
	t.Helper()
	p := &Provider{t: t, requestsByCode: map[string]url.Values{}}
	p.RotateKey()
	server := httptest.NewServer(http.HandlerFunc(p.serveRequest))
	t.Cleanup(server.Close)
	p.URL = server.URL
	return p
}

// RotateKey replaces the signing key.
func (p *Provider) RotateKey() {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(p.t, err)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.key = jose.JSONWebKey{Key: key, KeyID: rand.Text(), Algorithm: string(jose.RS256), Use: "sig"}
}

// SetUser sets the claims of later sign-ins.
func (p *Provider) SetUser(claims Claims) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.user = claims
}

// SetUnavailable makes every request fail with status 503.
func (p *Provider) SetUnavailable(isUnavailable bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.isUnavailable = isUnavailable
}

// IssueToken returns a JWT for ClientID that expires in an hour.
func (p *Provider) IssueToken(claims Claims) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.signToken(claims)
}

func (p *Provider) signToken(overrides ...Claims) string {
	claims := Claims{"iss": p.URL, "aud": ClientID, "sub": "subject-1", "exp": time.Now().Add(time.Hour).Unix()}
	for _, override := range overrides {
		maps.Copy(claims, override)
	}
	payload, err := json.Marshal(claims)
	require.NoError(p.t, err)
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: p.key}, nil)
	require.NoError(p.t, err)
	signature, err := signer.Sign(payload)
	require.NoError(p.t, err)
	token, err := signature.CompactSerialize()
	require.NoError(p.t, err)
	return token
}

func (p *Provider) serveRequest(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	writeJSON := func(status int, value any) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.MarshalWrite(w, value) // fails only if the client has disconnected
	}
	r.Body = http.MaxBytesReader(w, r.Body, 1<<16)
	switch query := r.URL.Query(); {
	case p.isUnavailable:
		w.WriteHeader(http.StatusServiceUnavailable)
	case r.URL.Path == "/.well-known/openid-configuration":
		writeJSON(http.StatusOK, Claims{"issuer": p.URL, "authorization_endpoint": p.URL + "/authorize", "token_endpoint": p.URL + "/token", "jwks_uri": p.URL + "/keys"})
	case r.URL.Path == "/keys":
		writeJSON(http.StatusOK, jose.JSONWebKeySet{Keys: []jose.JSONWebKey{p.key.Public()}})
	case r.URL.Path == "/authorize" && query.Get("client_id") == ClientID && query.Get("code_challenge_method") == "S256":
		code := rand.Text()
		p.requestsByCode[code] = query
		w.Header().Set("Location", query.Get("redirect_uri")+"?"+url.Values{"code": {code}, "state": {query.Get("state")}}.Encode())
		w.WriteHeader(http.StatusFound)
	case r.URL.Path == "/token":
		request := p.requestsByCode[r.PostFormValue("code")]
		delete(p.requestsByCode, r.PostFormValue("code"))
		if request.Get("code_challenge") != oauth2.S256ChallengeFromVerifier(r.PostFormValue("code_verifier")) || request.Get("redirect_uri") != r.PostFormValue("redirect_uri") {
			writeJSON(http.StatusBadRequest, Claims{"error": "invalid_grant"})
			return
		}
		writeJSON(http.StatusOK, Claims{"token_type": "Bearer", "access_token": rand.Text(), "id_token": p.signToken(Claims{"nonce": request.Get("nonce")}, p.user)})
	default:
		w.WriteHeader(http.StatusBadRequest)
	}
}
