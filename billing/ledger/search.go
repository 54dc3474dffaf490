package ledger

import (
	"context"
	"slices"
	"strings"
	"time"
	"unicode"
)

const (
	maxSimilarIDs = 10
	// maxSpellings limits the spellings of a prefix, differing in case, that a search follows.
	maxSpellings = 32
	// A similar id shares at least minSharedRunes leading characters with the text, and all but its last maxUnsharedRunes.
	minSharedRunes, maxUnsharedRunes = 3, 2
	maxSearchTextBytes               = 255
)

// FindSimilarIDs returns a few account, order, customer and charge ids that start with text, ignoring case, or else with
// most of it. It extends the prefix by one character for each probe of the case-sensitive indexes, so it needs no index
// of its own and its cost does not depend on the number of charges.
func (l *Ledger) FindSimilarIDs(ctx context.Context, text string) ([]string, error) {
	if text == "" || len(text) > maxSearchTextBytes || !IsText(text) {
		return nil, nil
	}
	runes, prefixes := []rune(text), []string{""}
	for sharedCount, r := range runes {
		var candidates []string
		for _, prefix := range prefixes {
			candidates = append(candidates, prefix+string(r))
			for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
				candidates = append(candidates, prefix+string(other))
			}
		}
		found, _, err := l.probePrefixes(ctx, candidates, candidates)
		if err != nil || len(found) == 0 && sharedCount < max(minSharedRunes, len(runes)-maxUnsharedRunes) {
			return nil, err
		} else if len(found) == 0 {
			break
		}
		prefixes = found[:min(len(found), maxSpellings)]
	}
	return l.listIDsWithPrefixes(ctx, prefixes)
}

// listIDsWithPrefixes takes one id from each prefix in turn, so an id that equals a prefix precedes the longer ones.
func (l *Ledger) listIDsWithPrefixes(ctx context.Context, prefixes []string) (ids []string, err error) {
	for bounds := slices.Clone(prefixes); len(prefixes) > 0 && len(ids) < maxSimilarIDs; {
		if prefixes, bounds, err = l.probePrefixes(ctx, prefixes, bounds); err != nil {
			return nil, err
		}
		ids = append(ids, bounds...)
		for i := range bounds {
			bounds[i] += "\x01" // the lowest text above it
		}
	}
	return ids[:min(len(ids), maxSimilarIDs)], nil
}

// probePrefixes returns each prefixes[i] that starts an id which is not below bounds[i], and the lowest such id.
func (l *Ledger) probePrefixes(ctx context.Context, prefixes, bounds []string) (found, ids []string, err error) {
	nextIDs, err := l.queries.FindNextIDs(ctx, bounds)
	for i, id := range nextIDs {
		if strings.HasPrefix(id, prefixes[i]) {
			found, ids = append(found, prefixes[i]), append(ids, id)
		}
	}
	return found, ids, err
}

// GetPauseStart returns when the current pause began. It is zero without a pause, and for one that began before the time was stored.
func (l *Ledger) GetPauseStart(ctx context.Context) (time.Time, error) {
	pausedAt, err := l.queries.GetPauseStart(ctx)
	return derefTime(pausedAt), err
}
