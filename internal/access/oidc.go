package access

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"
)

const providerTimeout = 5 * time.Second

// OIDCConfig identifies an application at an OpenID provider.
type OIDCConfig struct {
	Issuer, ClientID string
	// ClientSecret is nil for a public client.
	ClientSecret func() string
}

type provider struct {
	OIDCConfig

	transport metadataTransport
	discovery singleflight.Group
	metadata  atomic.Pointer[providerMetadata]
}

type providerMetadata struct {
	endpoint oauth2.Endpoint
	verifier *oidc.IDTokenVerifier
}

func newProvider(config OIDCConfig) *provider {
	return &provider{OIDCConfig: config, transport: metadataTransport{limiter: rate.NewLimiter(2, 10)}}
}

// metadataTransport fetches the discovery document and the keys. It is rate limited, because any token with an unknown key causes a fetch.
type metadataTransport struct {
	limiter *rate.Limiter
	// failedAt is nil unless the latest fetch failed. It distinguishes an outage from an invalid token, which go-oidc's errors do not.
	failedAt atomic.Pointer[time.Time]
}

func (t *metadataTransport) RoundTrip(r *http.Request) (response *http.Response, err error) {
	if err = t.limiter.Wait(r.Context()); err == nil {
		response, err = http.DefaultTransport.RoundTrip(r)
	}
	if err != nil || response.StatusCode >= http.StatusBadRequest {
		t.failedAt.Store(new(time.Now()))
	} else {
		t.failedAt.Store(nil)
	}
	return response, err
}

func (t *metadataTransport) hasJustFailed() bool {
	failedAt := t.failedAt.Load()
	return failedAt != nil && time.Since(*failedAt) < providerTimeout
}

// loadMetadata runs discovery until it has succeeded once, so that a provider's outage cannot stop an instance from starting.
func (p *provider) loadMetadata(ctx context.Context) (*providerMetadata, error) {
	if metadata := p.metadata.Load(); metadata != nil {
		return metadata, nil
	}
	_, err, _ := p.discovery.Do("", func() (any, error) {
		ctx := oidc.ClientContext(context.WithoutCancel(ctx), &http.Client{Timeout: providerTimeout, Transport: &p.transport})
		discovered, err := oidc.NewProvider(ctx, p.Issuer)
		if err != nil {
			return nil, fmt.Errorf("read the configuration of EHBILLING_OIDC_ISSUER: %w", err)
		}
		// verifyToken checks the audience, which has two valid forms.
		p.metadata.Store(&providerMetadata{discovered.Endpoint(), discovered.VerifierContext(ctx, &oidc.Config{SkipClientIDCheck: true})})
		return nil, nil
	})
	return p.metadata.Load(), err
}

// verifyToken checks a JWT's signature, issuer, audience and expiry. The caller's Role is zero if the token grants none.
func (p *provider) verifyToken(ctx context.Context, rawToken string) (Caller, *oidc.IDToken, error) {
	if strings.Count(rawToken, ".") != 2 {
		return Caller{}, nil, errUnauthenticated
	}
	metadata, err := p.loadMetadata(ctx)
	if err != nil {
		return Caller{}, nil, err
	}
	token, err := metadata.verifier.Verify(ctx, rawToken)
	if _, isExpired := errors.AsType[*oidc.TokenExpiredError](err); err != nil && !isExpired && p.transport.hasJustFailed() {
		return Caller{}, nil, fmt.Errorf("read the keys of EHBILLING_OIDC_ISSUER: %.200s", err.Error())
	}
	if err == nil && !slices.Contains(token.Audience, p.ClientID) && !slices.Contains(token.Audience, "api://"+p.ClientID) {
		err = errors.New("the audience is not EHBILLING_OIDC_CLIENT_ID")
	}
	var claims tokenClaims
	if err == nil {
		err = token.Claims(&claims)
	}
	caller := claims.toCaller()
	if err == nil && caller.Name == "" {
		err = errors.New("the token has no subject")
	}
	if err != nil {
		return Caller{}, nil, fmt.Errorf("%w (%.200s)", errUnauthenticated, err.Error())
	}
	return caller, token, nil
}

type tokenClaims struct {
	Subject  string `json:"sub"`
	Name     string `json:"name"`
	Username string `json:"preferred_username"`
	Email    string `json:"email"`
	// Roles is a list of names or one name.
	Roles any `json:"roles"`
}

// toCaller includes an account identifier in the name, because display names are not unique.
func (c tokenClaims) toCaller() Caller {
	caller := Caller{Name: cmp.Or(c.Username, c.Email, c.Subject)}
	if c.Name != "" && c.Name != caller.Name {
		caller.Name = c.Name + " (" + caller.Name + ")"
	}
	caller.Name = strings.ReplaceAll(caller.Name, "\x00", "") // PostgreSQL cannot store NUL
	roles, isList := c.Roles.([]any)
	if !isList {
		roles = []any{c.Roles}
	}
	for _, role := range roles {
		name, _ := role.(string)
		caller.Role = max(caller.Role, parseRole(name))
	}
	return caller
}

func describeMissingRole(caller Caller) string {
	return "the roles claim of " + caller.Name + " has none of viewer, operator and admin; assign a role at the OpenID provider"
}
