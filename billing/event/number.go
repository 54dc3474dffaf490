package event

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
)

var (
	errNotNumber = errors.New("is not a number in plain digits")
	errFraction  = errors.New("is not a whole number")
	errNegative  = errors.New("is negative")
	errTooLarge  = errors.New("is too large")

	decimalPattern = regexp.MustCompile(`^([-+]?)(\d+)(?:\.(\d+))?(?:[eE]([-+]?\d+))?$`)
)

// parseInteger parses a decimal such as 9900, 9900.0 or 9.9E3 exactly. It shifts the
// decimal point instead of computing a power of ten, so 1e999999999 takes constant time.
func parseInteger(text string) (int64, error) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil && n >= 0 {
		return n, nil
	}
	return parseScaledInteger(text, 0)
}

// parseScaledInteger is parseInteger for text multiplied by ten to the power of decimals.
func parseScaledInteger(text string, decimals int) (int64, error) {
	parts := decimalPattern.FindStringSubmatch(text)
	if parts == nil {
		return 0, errNotNumber
	}
	sign, fraction := parts[1], parts[3]
	digits := strings.TrimLeft(parts[2]+fraction, "0")
	significant := strings.TrimRight(digits, "0")
	// An absent exponent gives 0, and one out of range gives the nearest bound.
	exponent, _ := strconv.ParseInt(parts[4], 10, 32)
	zeros := exponent + int64(decimals+len(digits)-len(significant)-len(fraction))
	switch {
	case significant == "":
		return 0, nil
	case sign == "-":
		return 0, errNegative
	case zeros < 0:
		return 0, errFraction
	case zeros > 18:
		return 0, errTooLarge
	}
	n, err := strconv.ParseInt(significant+strings.Repeat("0", int(zeros)), 10, 64)
	if err != nil {
		return 0, errTooLarge
	}
	return n, nil
}
