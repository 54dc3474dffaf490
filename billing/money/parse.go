package money

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// These messages are written to follow the quoted amount: `"1,234" is ambiguous`.
var (
	errNotAmount = errors.New("is not an amount")
	errNegative  = errors.New("is negative")
	errTooLarge  = errors.New("is too large")
	errRounded   = errors.New("may have been rounded: write it without an exponent")
	errAmbiguous = errors.New("is ambiguous: write it without a thousands separator, and with no more decimals than it needs")
)

// codesBySymbol lists the currencies that a symbol may stand for.
var codesBySymbol = map[string]string{
	"$": "usd cad aud nzd sgd hkd mxn ars clp cop twd uyu dop bsd bbd bmd bzd fjd gyd jmd kyd lrd nad sbd srd ttd xcd bnd",
	"€": "eur", "£": "gbp gip fkp shp egp", "¥": "jpy cny", "￥": "jpy cny", "円": "jpy", "₹": "inr", "₩": "krw",
	"₪": "ils", "₫": "vnd", "₺": "try", "₴": "uah", "₦": "ngn", "₱": "php", "฿": "thb", "₽": "rub",
	"us$": "usd", "ca$": "cad", "c$": "cad nio", "a$": "aud", "au$": "aud", "nz$": "nzd", "s$": "sgd", "hk$": "hkd",
	"mx$": "mxn", "nt$": "twd", "r$": "brl", "r": "zar", "rm": "myr", "rp": "idr",
	"kr": "sek nok dkk isk", "fr": "chf", "zł": "pln", "kč": "czk", "ft": "huf", "lei": "ron",
}

var (
	// Captures the prefix, the number and the suffix: "US$", "1,234.50", "".
	amountPattern = regexp.MustCompile(`^(\D*?)([.,]?\d(?:.*\d)?)(\D*)$`)
	// A spreadsheet's 1.23E+05, which is exact only if it shows every digit.
	scientificPattern = regexp.MustCompile(`^(\d)(?:[.,](\d+))?[Ee]\+?(\d\d?)$`)
	// Groups of three digits, or the Indian grouping 1,23,456.
	groupedPattern = regexp.MustCompile(`^[1-9]\d{0,2}(?:(?:,\d{2,3})*,\d{3}|(?:\.\d{3})+|(?:[ '’\x{a0}\x{202f}\x{2009}]\d{3})+)$`)
)

// Parse converts an amount in major units, as people and spreadsheets write it
// ("99", "$1,234.50", "1.234,50 €"), to minor units. It never rounds, and rejects
// ambiguous text and the symbol of another currency.
func Parse(text, currency string) (int64, error) {
	parts := amountPattern.FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil {
		return 0, errNotAmount
	}
	before, number, after := parts[1], parts[2], parts[3]
	if strings.HasPrefix(number, ".") && strings.TrimRightFunc(before, unicode.IsLetter) != before {
		return 0, errNotAmount // in "kr.50" the point may belong to either side
	}
	if strings.ContainsAny(before+after, "-−(") {
		return 0, errNegative
	}
	for _, symbol := range [...]string{strings.TrimPrefix(before, "+"), after} {
		symbol = strings.ToLower(strings.TrimSuffix(strings.TrimSpace(symbol), "."))
		code := strings.ToLower(currency)
		if symbol != "" && symbol != code && !slices.Contains(strings.Fields(codesBySymbol[symbol]), code) {
			return 0, fmt.Errorf("is not an amount in %s", strings.ToUpper(currency))
		}
	}
	return scaleToInteger(number, Decimals(currency))
}

// ParseInteger parses a non-negative integer, such as an amount in minor units,
// that a spreadsheet may have written as "9,900" or "9900,00".
func ParseInteger(text string) (int64, error) {
	text = strings.TrimPrefix(strings.TrimSpace(text), "+")
	if len(text) > 1 && text[0] == '-' {
		return 0, errNegative
	}
	return scaleToInteger(text, 0)
}

// scaleToInteger returns number times 10^decimals.
func scaleToInteger(number string, decimals int) (int64, error) {
	integer, fraction, err := splitAtPoint(number, decimals)
	if err != nil {
		return 0, err
	}
	if groupedPattern.MatchString(integer) {
		integer = strings.Join(strings.FieldsFunc(integer, isNotDigit), "")
	}
	if digits := integer + fraction; digits == "" || strings.ContainsFunc(digits, isNotDigit) {
		return 0, errNotAmount
	}
	fraction = strings.TrimRight(fraction, "0")
	if len(fraction) > decimals {
		return 0, fmt.Errorf("has more than %d decimals", decimals)
	}
	n, err := strconv.ParseInt("0"+integer+fraction+strings.Repeat("0", decimals-len(fraction)), 10, 64)
	if err != nil {
		return 0, errTooLarge
	}
	return n, nil
}

// splitAtPoint splits number at its last point or comma, unless that is a thousands separator.
func splitAtPoint(number string, decimals int) (integer, fraction string, err error) {
	if parts := scientificPattern.FindStringSubmatch(number); parts != nil {
		shift, _ := strconv.Atoi(parts[3])
		if len(parts[2]) < shift+decimals {
			return "", "", errRounded
		}
		return parts[1] + parts[2][:shift], parts[2][shift:], nil
	}
	index := strings.LastIndexAny(number, ".,")
	if index < 0 {
		return number, "", nil
	}
	integer, separator, fraction := number[:index], number[index:index+1], number[index+1:]
	switch {
	case strings.Contains(integer, separator): // 1,234,567
		return number, "", nil
	case !groupedPattern.MatchString(number): // 12,50 and 1,234.567
		return integer, fraction, nil
	case decimals == 3 && separator == ".": // as Decimal and Stripe write dinars
		return integer, fraction, nil
	case decimals == 0 && separator+fraction != ".000": // 9,900 yen
		return number, "", nil
	}
	return "", "", errAmbiguous
}

func isNotDigit(c rune) bool { return c < '0' || c > '9' }
