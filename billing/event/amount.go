package event

import (
	"errors"
	"fmt"
	"strings"

	"github.com/ehbilling/ehbilling/billing/money"
)

// resolveAmount returns the amount in minor units, from amountCents or amountMajor.
func (d *Fields) resolveAmount(currency string) int64 {
	minorText, majorText := d.Text[FieldAmount], d.Text[FieldAmountMajor]
	if minorText == "" && majorText == "" {
		if d.Errors[FieldAmountMajor] == nil {
			d.SetError(FieldAmount, ValidatePresent(""))
		}
		return 0
	}
	var amountMinor int64
	setAmount := func(f Field, amount int64, err error) {
		if amountMinor = amount; err != nil {
			d.SetError(f, fmt.Errorf("%s %w", Quote(d.Text[f]), err))
		} else if amount > money.MaxMinor {
			d.SetError(f, fmt.Errorf("%s is above Stripe's maximum of %d minor units", d.Text[f][:min(len(d.Text[f]), 64)], int64(money.MaxMinor)))
		}
	}
	if minorText != "" {
		amount, err := parseInteger(minorText)
		if errors.Is(err, errFraction) {
			err = fmt.Errorf("%w: for an amount in major units, use the field %s", err, FieldAmountMajor)
		} else if err == nil && amount != 0 && majorText == "" {
			err = ValidateMinorUnits(minorText, currency)
		}
		setAmount(FieldAmount, amount, err)
	}
	if majorText != "" && d.Errors[FieldCurrency] == nil {
		amount, err := parseScaledInteger(majorText, money.Decimals(currency))
		if errors.Is(err, errFraction) {
			err = fmt.Errorf("has a fraction of a minor unit: %s has %d decimals", strings.ToUpper(currency), money.Decimals(currency))
		} else if err == nil && minorText != "" && d.Errors[FieldAmount] == nil && amount != amountMinor {
			err = fmt.Errorf("differs from %s %d", FieldAmount, amountMinor)
		}
		setAmount(FieldAmountMajor, amount, err)
	}
	return amountMinor
}

// ValidateMinorUnits rejects a whole number of minor units that is written with the currency's own number of
// decimals, such as 99.00 for USD, because it is probably in major units.
func ValidateMinorUnits(text, currency string) error {
	index := strings.LastIndexAny(text, ".,")
	if index < 0 || text[index+1:] != strings.Repeat("0", money.Decimals(currency)) {
		return nil
	}
	return fmt.Errorf("is ambiguous, because it has the decimals of an amount in %s: write minor units without decimals, or use the field %s",
		strings.ToUpper(currency), FieldAmountMajor)
}
