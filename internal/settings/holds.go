package settings

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/ehbilling/ehbilling/billing"
)

// HoldSettings converts the settings of the hold rules.
func (c Charging) HoldSettings() billing.HoldSettings {
	return billing.HoldSettings{
		Caps:       billing.Caps{PerCharge: c.CapPerCharge, PerCustomerPeriod: c.CapPerCustomerPeriod},
		MaxAdvance: time.Duration(c.MaxAdvance), GrowthLimit: float64(c.GrowthLimit), RequireApproval: c.RequireApproval,
	}
}

// An AdvanceLimit is how long before its period a charge is allowed. It is zero when the limit is off.
type AdvanceLimit time.Duration

// UnmarshalText reads "35d" or "off". "0" allows only periods that have begun.
func (a *AdvanceLimit) UnmarshalText(text []byte) error {
	if isOff(string(text)) {
		return nil
	}
	limit, err := parseUnboundedDuration(string(text))
	if err != nil || limit < 0 {
		return errors.New("expected a duration with its unit, such as 35d, or off")
	}
	*a = AdvanceLimit(max(limit, time.Nanosecond))
	return nil
}

// A GrowthLimit is a ratio of two amounts. It is zero when the limit is off.
type GrowthLimit float64

// UnmarshalText reads "25" or "off".
func (g *GrowthLimit) UnmarshalText(text []byte) error {
	if isOff(string(text)) {
		return nil
	}
	limit, err := strconv.ParseFloat(strings.TrimSuffix(string(text), "x"), 64)
	if err != nil || !(limit >= 1 && limit <= 1e9) || groupedByDots.Match(text) {
		return errors.New("expected a factor of 1 or more, such as 25, or off")
	}
	*g = GrowthLimit(limit)
	return nil
}
