package settings

import (
	"errors"

	"github.com/ehbilling/ehbilling/internal/access"
)

// Console configures the listener of the console and the API.
type Console struct {
	Addr         Address `env:"CONSOLE_ADDR"`
	Token        Secret  `env:"CONSOLE_TOKEN"`
	AccessTokens Secret  `env:"ACCESS_TOKENS"`

	OIDCIssuer       string `env:"OIDC_ISSUER"`
	OIDCClientID     string `env:"OIDC_CLIENT_ID"`
	OIDCClientSecret Secret `env:"OIDC_CLIENT_SECRET"`
}

// AllowsActions reports whether a credential can have a role above viewer.
func (c Console) AllowsActions() bool { return c.AccessTokens.IsSet() || c.OIDCIssuer != "" }

// AccessConfig converts the credentials.
func (c Console) AccessConfig() access.Config {
	return access.Config{
		Tokens: c.AccessTokens.Getter(), ViewerToken: c.Token.Getter(),
		OIDC: access.OIDCConfig{Issuer: c.OIDCIssuer, ClientID: c.OIDCClientID, ClientSecret: c.OIDCClientSecret.Getter()},
	}
}

func (s *Settings) validateConsole(l *loader) {
	if addr := s.Console.Addr; addr != "" && !addr.IsLoopback() && !l.isSet("ACCESS_TOKENS") && !l.isSet("OIDC_ISSUER") {
		l.requireSetting("CONSOLE_TOKEN", "the console shows customers' data, and "+Prefix+"CONSOLE_ADDR is not a loopback address; "+
			"or set "+Prefix+"ACCESS_TOKENS or "+Prefix+"OIDC_ISSUER")
	}
	l.validateSecret("CONSOLE_TOKEN", s.Console.Token, func(token string) error {
		if len(token) < access.MinTokenLength {
			return errors.New("expected at least 16 characters; `openssl rand -hex 24` generates one")
		}
		return nil
	})
	l.validateSecret("ACCESS_TOKENS", s.Console.AccessTokens, func(list string) error {
		_, err := access.ParseTokens(list)
		return err
	})
	if l.isSet("OIDC_ISSUER") || l.isSet("OIDC_CLIENT_ID") || l.isSet("OIDC_CLIENT_SECRET") {
		l.requireSetting("OIDC_ISSUER", "the provider's URL, such as https://login.microsoftonline.com/TENANT_ID/v2.0")
		l.requireSetting("OIDC_CLIENT_ID", "the application's id at "+Prefix+"OIDC_ISSUER, which tokens must have as their audience")
	}
	l.validateHTTPS("OIDC_ISSUER", s.Console.OIDCIssuer)
}
