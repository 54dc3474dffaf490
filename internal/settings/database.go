package settings

import (
	"errors"
	"regexp"
	"strings"
)

const databaseURLExample = "postgres://user:password@host:5432/billing" //nolint:gosec // a placeholder

var (
	keywordFormPattern = regexp.MustCompile(`^(\s*[\w.]+\s*=\s*('(\\.|[^'\\])*'|(\\.|[^\s\\])*))+\s*$`)
	quotedValuePattern = regexp.MustCompile(`'(\\.|[^'\\])*'`)
	adoNetFormPattern  = regexp.MustCompile(`(?i)^\s*(server|data source)\s*=|;\s*(host|server|port|database|dbname|user( ?id|name)?|uid|password|pwd|ssl ?mode)\s*=`)
	// misplacedPasswordPattern matches a password that libpq's grammar makes part of another keyword's value.
	misplacedPasswordPattern = regexp.MustCompile(`(?i)(=\s*|[,&])password\s*=`)
	queryPattern             = regexp.MustCompile(`^([\w.]+=[^&]*&*)*$`)
)

// validateDatabaseURL rejects the values of which pgx would take part of the password for a host, a database or a
// parameter, because connection errors quote those. Its errors never quote the value.
func validateDatabaseURL(value string) error {
	if strings.Contains(value, "://") || !strings.Contains(value, "=") {
		if err := validateURL(value, "postgres", "postgresql"); err != nil {
			return err
		}
		if address, query, _ := strings.Cut(value, "?"); strings.Count(address, "@") > 1 || !queryPattern.MatchString(query) {
			return errors.New("is not a valid URL; percent-encode each @ (%40) and ? (%3F) in the user name and the password")
		}
		return nil
	}
	switch unquoted := quotedValuePattern.ReplaceAllString(value, "''"); {
	case adoNetFormPattern.MatchString(unquoted):
		return errors.New("has the ADO.NET form, with semicolons between its settings; expected a URL such as " + databaseURLExample)
	case !keywordFormPattern.MatchString(value), misplacedPasswordPattern.MatchString(unquoted):
		return errors.New("expected keyword=value pairs separated by spaces, with single quotes around a value that " +
			"is empty or contains a space, or a URL such as " + databaseURLExample)
	}
	return nil
}
