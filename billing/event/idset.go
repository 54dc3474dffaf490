package event

import (
	"regexp"
	"slices"
)

var wordPattern = regexp.MustCompile(`\w+`)

// NewIDSetMatcher is NewIDMatcher for any of ids. The time for one body does not grow with their number.
func NewIDSetMatcher(ids []string) func(body []byte) bool {
	// A body that contains an id as a whole word has each of its words, so the longest one serves as an index.
	idsByWord, matchers := map[string][]string{}, map[string]func([]byte) bool{}
	for _, id := range ids {
		var longest string
		for _, word := range wordPattern.FindAllString(id, -1) {
			if len(word) >= len(longest) {
				longest = word
			}
		}
		idsByWord[longest] = append(idsByWord[longest], id)
	}
	return func(body []byte) bool {
		words := map[string]bool{"": true}
		for _, word := range slices.Concat(wordPattern.FindAll(body, -1), wordPattern.FindAll(unescapeJSON(body), -1)) {
			words[string(word)] = true
		}
		for word := range words {
			for _, id := range idsByWord[word] {
				if matchers[id] == nil {
					matchers[id] = NewIDMatcher(id)
				}
				if matchers[id](body) {
					return true
				}
			}
		}
		return false
	}
}

// ListCustomerIDs returns the distinct Stripe customer ids in body, sorted.
func ListCustomerIDs(body []byte) []string {
	ids := customerIDPattern.FindAllString(string(unescapeJSON(body)), -1)
	slices.Sort(ids)
	return slices.Compact(ids)
}

// IsNumberLike reports whether id could also be an amount or a date.
func IsNumberLike(id string) bool { return numberLikePattern.MatchString(id) }
