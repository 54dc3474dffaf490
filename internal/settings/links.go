package settings

import (
	"cmp"
	"net/url"
	"strings"
)

// Links configures payment links. They are off without PublicURL.
type Links struct {
	// PublicURL has no trailing slash after Load.
	PublicURL    string `env:"PUBLIC_URL"`
	MerchantName string `env:"MERCHANT_NAME"`
}

func (s *Settings) validateLinks(l *loader) {
	links := &s.Links
	l.validateName("MERCHANT_NAME", links.MerchantName)
	if links.PublicURL = strings.TrimRight(links.PublicURL, "/"); isOff(links.PublicURL) {
		links.PublicURL = ""
	}
	if links.PublicURL == "" {
		return
	}
	l.validateHTTPS("PUBLIC_URL", links.PublicURL)
	if u, err := url.Parse(links.PublicURL); err != nil || u.Path != "" || strings.ContainsAny(links.PublicURL, "?#") {
		l.addProblem("PUBLIC_URL", "expected an address with no path, such as https://pay.example.com")
	} else {
		links.MerchantName = cmp.Or(links.MerchantName, u.Hostname())
	}
}
