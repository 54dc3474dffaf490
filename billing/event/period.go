package event

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// PeriodKind says how often one account or order can be charged.
type PeriodKind string

// The values of EHBILLING_PERIOD_KIND.
const (
	Month PeriodKind = "month"
	Day   PeriodKind = "day"
)

// Years outside these bounds are typos or zero values (0001-01-01, 1970-01-01,
// 9999-12-31), and each would be charged as a separate period.
const minYear, maxYear = 2000, 2199

const maxPeriodBytes = 64

// UnmarshalText parses the setting, ignoring case.
func (k *PeriodKind) UnmarshalText(text []byte) error {
	return parseEnum(k, text, Month, Day)
}

// Layout returns the time layout of a period in canonical pattern.
func (k PeriodKind) Layout() string {
	if k == Day {
		return time.DateOnly
	}
	return "2006-01"
}

// Start is the first instant, in UTC, of a period that Parse returned.
// For any other text it is the zero time.
func (k PeriodKind) Start(period string) time.Time {
	start, _ := time.Parse(k.Layout(), period)
	return start
}

// End is the first instant, in UTC, after a period that Parse returned.
func (k PeriodKind) End(period string) time.Time {
	if k == Day {
		return k.Start(period).AddDate(0, 0, 1)
	}
	return k.Start(period).AddDate(0, 1, 0)
}

// Parse returns a period in its canonical form, 2026-10 or 2026-10-31, which sorts
// chronologically. An error starts with the quoted text, so that a caller can
// prefix it with the name of a field or flag.
func (k PeriodKind) Parse(text string) (string, error) {
	text = strings.TrimSpace(text)
	if len(text) == len(k.Layout()) {
		if year := k.Start(text).Year(); year >= minYear && year <= maxYear {
			return text, nil
		}
	}
	start, problem := k.parseDate(text)
	if problem != "" {
		return "", fmt.Errorf("%s %s: with EHBILLING_PERIOD_KIND=%s, write it like %s",
			Quote(text), problem, k, time.Date(2026, 10, 31, 0, 0, 0, 0, time.UTC).Format(k.Layout()))
	}
	return start.Format(k.Layout()), nil
}

var (
	timeOfDayPattern = regexp.MustCompile(`(?i)^(.*\d)(?:T|,? +)(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AP]M)?) ?(?:Z|UTC|GMT)?(?:[+-]\d\d(?::?\d\d)?)?(?:\[[\w/+-]+\])?$`)
	midnightPattern  = regexp.MustCompile(`(?i)^(?:[0:.,]+|12[0:.,]+ ?AM)$`)

	datePatterns = []*regexp.Regexp{
		regexp.MustCompile(`^(?<y>\d{4})[-/.](?<m>\d\d?)(?:[-/.](?<d>\d\d?))?$`),
		regexp.MustCompile(`^(?<y>\d{4})(?<m>\d\d)(?<d>\d\d)?$`),
		regexp.MustCompile(`^(?<m>\d\d?)[-/.](?<y>\d{4})$`),
		regexp.MustCompile(`^\[\s*(?<y>\d{4})\s*,\s*(?<m>\d\d?)\s*(?:,\s*(?<d>\d\d?)\s*(?:,\s*0\s*)*)?\]$`),
		regexp.MustCompile(`^(?<m>[A-Za-z]+)[-/., ]*(?:(?<d>\d\d?)(?:st|nd|rd|th)?[-/, ]+)?(?<y>\d{4})$`),
		regexp.MustCompile(`^(?<d>\d\d?)(?:st|nd|rd|th)?[-/. ]*(?<m>[A-Za-z]+)[-/., ]*(?<y>\d{4})$`),
		regexp.MustCompile(`^(?<y>\d{4})[-/. ](?<m>[A-Za-z]+)(?:[-/. ](?<d>\d\d?))?$`),
	}
	yearLastPattern  = regexp.MustCompile(`^(\d\d?)([-/.])(\d\d?)[-/.](\d{4}|\d\d)$`)
	shortYearPattern = regexp.MustCompile(`^(?:[A-Za-z]{3,9}[-/. ']+\d\d|\d\d?[-/. ][A-Za-z]{3,9}(?:[-/. ]\d\d)?|\d\d?[-/.]\d\d?)$`)
)

// TrimMidnight removes the time of day and time zone from a timestamp at midnight. Other text is returned unchanged.
func TrimMidnight(text string) string {
	if parts := timeOfDayPattern.FindStringSubmatch(text); parts != nil && midnightPattern.MatchString(parts[2]) {
		return parts[1]
	}
	return text
}

// parseDate parses a date without converting time zones: midnight in Tokyo keeps its
// date, and any other time of day is rejected. problem is "" on success.
func (k PeriodKind) parseDate(text string) (start time.Time, problem string) {
	if len(text) > maxPeriodBytes {
		return start, "is not a " + string(k)
	}
	if text = TrimMidnight(text); timeOfDayPattern.MatchString(text) {
		return start, "is not at midnight, so its " + string(k) + " depends on the time zone"
	}
	if len(text) == len("2026.1") && strings.HasSuffix(text, ".1") {
		return start, "is ambiguous: it may be January, or October without its trailing zero"
	}
	for _, pattern := range datePatterns {
		if parts := pattern.FindStringSubmatch(text); parts != nil {
			day := ""
			if index := pattern.SubexpIndex("d"); index > 0 {
				day = parts[index]
			}
			return k.buildDate(parts[pattern.SubexpIndex("y")], parts[pattern.SubexpIndex("m")], day)
		}
	}
	switch {
	case yearLastPattern.MatchString(text):
		return start, "is ambiguous: the order of day and month is unknown unless the year comes first"
	case shortYearPattern.MatchString(text):
		return start, "is ambiguous without a four-digit year"
	}
	return start, "is not a " + string(k)
}

func (k PeriodKind) buildDate(yearText, monthText, dayText string) (start time.Time, problem string) {
	year, _ := strconv.Atoi(yearText)
	month, day := parseMonth(monthText), 1
	if dayText != "" {
		day, _ = strconv.Atoi(dayText)
	}
	start = time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	switch {
	case start.Month() != month || start.Day() != day:
		problem = "is not a calendar date"
	case year < minYear || year > maxYear:
		problem = fmt.Sprintf("is not in the years %d to %d", minYear, maxYear)
	case k == Day && dayText == "":
		problem = "is a month, not a day"
	case k != Day && day != 1:
		problem = "is a day other than the 1st, not a month"
	}
	return start, problem
}

// parseMonth parses digits, or at least three letters of an English month name. It returns 0 for anything else.
func parseMonth(text string) time.Month {
	if number, err := strconv.Atoi(text); err == nil {
		return time.Month(number)
	}
	for month := time.January; month <= time.December; month++ {
		if name := month.String(); len(text) >= 3 && len(text) <= len(name) && strings.EqualFold(name[:len(text)], text) {
			return month
		}
	}
	return 0
}
