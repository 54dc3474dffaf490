package settings

import (
	"regexp"
	"strings"
	"sync"
)

var unprefixedNamePattern = sync.OnceValue(func() *regexp.Regexp {
	var names []string
	for _, v := range ListVariables() {
		names = append(names, v.Name)
	}
	return regexp.MustCompile(`\b(` + strings.Join(names, "|") + `): `)
})

// AddEnvPrefix adds Prefix to each setting that err's message names. Packages that other programs may import name
// settings without the prefix.
func AddEnvPrefix(err error) error {
	if err == nil {
		return nil
	}
	return prefixedError{err}
}

type prefixedError struct{ cause error }

func (e prefixedError) Error() string {
	return unprefixedNamePattern().ReplaceAllString(e.cause.Error(), Prefix+"$0")
}
func (e prefixedError) Unwrap() error { return e.cause }
