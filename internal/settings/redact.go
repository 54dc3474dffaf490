package settings

import (
	"net/url"
	"regexp"
	"strings"
)

// credentialPattern captures the password of a URL, or the key, signature or password of a connection string.
var credentialPattern = regexp.MustCompile(`://[^:/@]*:([^@]+)@|(?i:key|sig|password)=([^;&\s]+)`)

// RedactSecrets replaces each secret's current value in text, and each credential that is part of such a value.
func (s *Settings) RedactSecrets(text string) string {
	var values []string
	for _, g := range s.listGroups() {
		for v := range iterateBindings(g.fields) {
			if v.Secret && v.secret.IsSet() {
				values = append(values, v.secret.Value())
			}
		}
	}
	var credentials []string
	for _, value := range values {
		for _, match := range credentialPattern.FindAllStringSubmatch(value, -1) {
			credential := match[1] + match[2]
			if credentials = append(credentials, credential); strings.Contains(credential, "%") {
				if decoded, err := url.PathUnescape(credential); err == nil {
					credentials = append(credentials, decoded)
				}
			}
		}
	}
	var pairs []string
	for _, secret := range append(values, credentials...) {
		pairs = append(pairs, secret, Secret{}.String())
	}
	return strings.NewReplacer(pairs...).Replace(text)
}
