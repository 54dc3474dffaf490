package selector

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// ParseAge parses the value of a flag such as --older-than: a number of days, or a Go duration that is not negative.
func ParseAge(flag, text string) (time.Duration, error) {
	age, err := parseDuration(text)
	if err != nil || age < 0 {
		return 0, Error{fmt.Errorf("--%s %q: expected an age such as 90d or 36h", flag, text)}
	}
	return age, nil
}

func parseDuration(text string) (time.Duration, error) {
	days, found := strings.CutSuffix(text, "d")
	if !found {
		return time.ParseDuration(text)
	}
	count, err := strconv.ParseUint(days, 10, 16)
	return time.Duration(count) * 24 * time.Hour, err
}
