package access

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// MinTokenLength is the minimum length of a token in bytes.
const MinTokenLength = 16

var (
	namePattern  = regexp.MustCompile(`^[^\p{C}\x{FFFD}]{1,100}$`)
	tokenPattern = regexp.MustCompile(`^[[:graph:]]+$`)
)

// Tokens maps the SHA-256 digest of each token to its caller.
type Tokens map[[sha256.Size]byte]Caller

// ParseTokens parses name:role:token entries, separated by commas or lines. A name may have several tokens, which
// allows a rotation. An error gives an entry's position and none of its text.
func ParseTokens(list string) (Tokens, error) {
	tokens := Tokens{}
	for entry := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == '\n' || r == '\r' }) {
		if strings.TrimSpace(entry) == "" {
			continue
		}
		if err := tokens.addEntry(entry); err != nil {
			return nil, fmt.Errorf("entry %d: %w", len(tokens)+1, err)
		}
	}
	if len(tokens) == 0 {
		return nil, errors.New("expected at least one entry of the form name:role:token")
	}
	return tokens, nil
}

func (t Tokens) addEntry(entry string) error {
	fields := strings.SplitN(entry, ":", 3)
	if len(fields) < 3 {
		return errors.New("expected name:role:token")
	}
	caller, token := Caller{Name: strings.TrimSpace(fields[0]), Role: parseRole(fields[1])}, strings.TrimSpace(fields[2])
	digest := sha256.Sum256([]byte(token))
	switch {
	case !namePattern.MatchString(caller.Name):
		return errors.New("expected a name of 1 to 100 printable characters")
	case caller.Role == 0:
		return errors.New("expected the role viewer, operator or admin")
	case len(token) < MinTokenLength || !tokenPattern.MatchString(token):
		return fmt.Errorf("expected a token of at least %d ASCII characters without spaces; `openssl rand -hex 24` generates one", MinTokenLength)
	case t[digest].Role != 0:
		return errors.New("an earlier entry has the same token")
	}
	t[digest] = caller
	return nil
}

// findTokenCaller compares digests, so that timing reveals nothing about a token.
func (g *Guard) findTokenCaller(token string) (caller Caller, found bool) {
	digest := sha256.Sum256([]byte(token))
	if g.config.ViewerToken != nil && token != "" {
		// This comes first, so that the token stays a viewer's even if it is also listed with a higher role.
		if expected := sha256.Sum256([]byte(g.config.ViewerToken())); subtle.ConstantTimeCompare(digest[:], expected[:]) == 1 {
			return Caller{Name: "console", Role: Viewer}, true
		}
	}
	if g.config.Tokens == nil {
		return Caller{}, false
	}
	list, parsed := g.config.Tokens(), g.parsedTokens.Load()
	if parsed == nil || parsed.list != list {
		tokens, _ := ParseTokens(list) // an invalid list accepts no token
		parsed = &parsedTokens{list, tokens}
		g.parsedTokens.Store(parsed)
	}
	caller, found = parsed.tokens[digest]
	return caller, found
}

type parsedTokens struct {
	list   string
	tokens Tokens
}
