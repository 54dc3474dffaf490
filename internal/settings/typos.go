package settings

import (
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/ehbilling/ehbilling/internal/output"
)

// serviceLink matches the variables that Kubernetes sets for each Service in a namespace. Those of a Service named
// ehbilling start with Prefix.
var serviceLink = regexp.MustCompile(`(^|_)(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT|PORT_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?)$`)

// findTypos rejects an unknown name that is similar to a known one, because a misspelled cap would otherwise mean
// no cap. Other unknown names are ignored.
func (l *loader) findTypos() {
	var known []string
	for _, v := range ListVariables() {
		known = append(known, v.Name)
		if v.Secret {
			known = append(known, v.Name+fileSuffix)
		}
	}
	for variable := range l.values {
		name, hasPrefix := strings.CutPrefix(strings.ToUpper(variable), Prefix)
		if !hasPrefix || serviceLink.MatchString(name) || variable == Prefix+name && slices.Contains(known, name) {
			continue
		}
		if suggestion := findClosestName(name, known); suggestion != "" {
			l.problems = append(l.problems, output.EscapeText(variable)+": is not a setting; did you mean "+Prefix+suggestion+"?")
		}
	}
}

// findClosestName returns the known name that differs from name by a few letters or by one word, or "".
func findClosestName(name string, known []string) string {
	distance := func(k string) int {
		if strings.HasPrefix(k, name+"_") && !strings.HasSuffix(k, fileSuffix) && sharesWords(name, k) {
			return 1 // only the last word is missing
		}
		return levenshtein.ComputeDistance(name, k)
	}
	candidates := slices.DeleteFunc(slices.Clone(known), func(k string) bool {
		return distance(k) > max(2, len(k)/5) && !sharesWords(name, k)
	})
	if len(candidates) == 0 {
		return ""
	}
	return slices.MinFunc(candidates, func(a, b string) int { return distance(a) - distance(b) })
}

// sharesWords reports whether two names differ only in order and in one word:
// added, as in STRIPE_KEY and STRIPE_API_KEY, or replaced in a longer name.
func sharesWords(a, b string) bool {
	short, long := strings.Split(a, "_"), strings.Split(b, "_")
	if len(short) > len(long) {
		short, long = long, short
	}
	shared := slices.DeleteFunc(slices.Clone(short), func(word string) bool { return !slices.Contains(long, word) })
	return len(shared) >= len(long)-1 && len(shared) >= min(2, len(short))
}
