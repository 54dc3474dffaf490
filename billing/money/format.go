package money

import (
	"strconv"
	"strings"
)

// Format returns an amount for display: "99.00 USD", "9,900 JPY", "9.900 KWD".
func Format(amountMinor int64, currency string) string {
	text := Decimal(amountMinor, currency)
	whole, _, _ := strings.Cut(text, ".")
	for end := len(whole) - 3; end > 0 && text[end-1] != '-'; end -= 3 {
		text = text[:end] + "," + text[end:]
	}
	return text + " " + strings.ToUpper(currency)
}

// Decimal returns an amount in major units, without the currency: "99.00".
func Decimal(amountMinor int64, currency string) string {
	text := strconv.FormatInt(amountMinor, 10)
	decimals := Decimals(currency)
	if decimals == 0 {
		return text
	}
	digits := strings.TrimPrefix(text, "-")
	sign := text[:len(text)-len(digits)]
	digits = strings.Repeat("0", max(0, decimals+1-len(digits))) + digits
	point := len(digits) - decimals
	return sign + digits[:point] + "." + digits[point:]
}
