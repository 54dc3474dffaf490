package billing

import (
	"fmt"
	"math"
	"time"

	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/money"
)

// HoldSettings configure the hold rules. The zero value disables every rule that has a setting.
type HoldSettings struct {
	Caps Caps
	// MaxAdvance is how long before the start of its period a charge may proceed.
	MaxAdvance time.Duration
	// GrowthLimit is the highest allowed ratio of a charge to HoldInput.GrowthBaselineMinor.
	GrowthLimit float64
	// RequireApproval gives ReviewRequired to each charge that is new or has new terms.
	RequireApproval bool
}

// Review is the status of an operator's review of a charge. It is reset when the charge's Terms change.
type Review string

// The values of Charge.Review. They are stored in the ledger.
const (
	ReviewNone     Review = ""
	ReviewRequired Review = "required"
	ReviewApproved Review = "approved"
	// ReviewReleased exempts the charge from every hold but a pause.
	ReviewReleased Review = "released"
)

// Terms say who pays how much.
type Terms struct {
	CustomerID  string `json:"customerId"`
	AmountMinor int64  `json:"amountMinor"`
	Currency    string `json:"currency"`
}

// GetTerms returns the terms of a request.
func GetTerms(request event.ChargeRequest) Terms {
	return Terms{request.CustomerID, request.AmountMinor, request.Currency}
}

// Caps are limits in minor units, by currency. An empty map is no limit; otherwise a charge in an unlisted currency is held.
type Caps struct {
	PerCharge         map[string]int64 `json:"perCharge,omitempty"`
	PerCustomerPeriod map[string]int64 `json:"perCustomerPeriod,omitempty"`
}

// Override returns c with each map replaced by that of overrides, unless that one is empty.
func (c Caps) Override(overrides Caps) Caps {
	if len(overrides.PerCharge) > 0 {
		c.PerCharge = overrides.PerCharge
	}
	if len(overrides.PerCustomerPeriod) > 0 {
		c.PerCustomerPeriod = overrides.PerCustomerPeriod
	}
	return c
}

// HoldInput is everything that the hold rules read.
type HoldInput struct {
	HoldSettings

	Charge     Charge
	PeriodKind event.PeriodKind
	Now        time.Time
	Paused     bool
	// ExternalPayment is another system's payment that matches the charge, or the zero value.
	ExternalPayment Payment
	// EquivalentChargeID is a charge that may have billed the same id in another Unicode normalization form, or "".
	EquivalentChargeID string
	// GrowthBaselineMinor is the result of ChargeStore.GetGrowthBaseline.
	GrowthBaselineMinor int64
}

// holdRules are evaluated in order, before the pause. Each returns the reason for a hold, or the zero Reason.
var holdRules = []func(HoldInput) Reason{
	checkExternalPayment,
	checkEquivalentCharge,
	checkFuturePeriod,
	checkGrowthLimit,
	checkChargeCap,
	checkCustomerCap,
	checkApproval,
}

// FindHoldReason returns the reason of the first rule that holds the charge.
func FindHoldReason(input HoldInput) (reason Reason, held bool) {
	if input.Charge.Review != ReviewReleased {
		for _, rule := range holdRules {
			if reason := rule(input); reason.Code != "" {
				return reason, true
			}
		}
	}
	if input.Paused {
		return PausedReason, true
	}
	return Reason{}, false
}

func checkEquivalentCharge(input HoldInput) Reason {
	if input.EquivalentChargeID == "" {
		return Reason{}
	}
	return Reason{ReasonPossibleDuplicate, fmt.Sprintf(
		"charge %s has the same period, and the same id in another Unicode normalization form", input.EquivalentChargeID)}
}

// GetLatestPeriod returns the latest period that MaxAdvance allows at now. Periods sort chronologically as text.
func (s HoldSettings) GetLatestPeriod(kind event.PeriodKind, now time.Time) string {
	if s.MaxAdvance == 0 {
		return "9999"
	}
	return now.Add(s.MaxAdvance).UTC().Format(kind.Layout())
}

func checkFuturePeriod(input HoldInput) Reason {
	period := input.Charge.Period
	if period <= input.GetLatestPeriod(input.PeriodKind, input.Now) {
		return Reason{}
	}
	allowedFrom := input.PeriodKind.Start(period).Add(-input.MaxAdvance).Format(time.DateOnly)
	return Reason{ReasonFuturePeriod, fmt.Sprintf("period %s cannot be charged before %s (EHBILLING_MAX_ADVANCE)", period, allowedFrom)}
}

// minGrowthAmountMinor exempts small charges from GrowthLimit, because large ratios between them are common.
const minGrowthAmountMinor = 10_000

// GetMinGrowthBaseline returns the lowest GrowthBaselineMinor with which GrowthLimit allows the charge, or zero if the limit does not apply.
func (s HoldSettings) GetMinGrowthBaseline(c Charge) int64 {
	if s.GrowthLimit == 0 || c.GetTotal().AmountMinor < minGrowthAmountMinor || c.Review == ReviewReleased {
		return 0
	}
	return int64(math.Ceil(float64(c.GetTotal().AmountMinor) / s.GrowthLimit))
}

func checkGrowthLimit(input HoldInput) Reason {
	if input.GrowthBaselineMinor == 0 || input.GrowthBaselineMinor >= input.GetMinGrowthBaseline(input.Charge) {
		return Reason{}
	}
	return Reason{ReasonOverGrowthLimit, fmt.Sprintf("more than %g times the customer's largest charge so far, %s (EHBILLING_GROWTH_LIMIT)",
		input.GrowthLimit, money.Format(input.GrowthBaselineMinor, input.Charge.Currency))}
}

func checkChargeCap(input HoldInput) Reason {
	return checkCap(input.Charge, input.Caps.PerCharge, ReasonOverChargeCap)
}

// checkCustomerCap compares only this charge with the cap. The ledger adds the customer's other charges, under a lock.
func checkCustomerCap(input HoldInput) Reason {
	return checkCap(input.Charge, input.Caps.PerCustomerPeriod, ReasonOverCustomerCap)
}

func checkApproval(input HoldInput) Reason {
	if input.Charge.Review == ReviewRequired {
		return Reason{ReasonAwaitingApproval, "awaiting approval (EHBILLING_REQUIRE_APPROVAL)"}
	}
	return Reason{}
}

var capSettings = map[ReasonCode]string{
	ReasonOverChargeCap:   "EHBILLING_CAP_PER_CHARGE",
	ReasonOverCustomerCap: "EHBILLING_CAP_PER_CUSTOMER_PERIOD",
}

func checkCap(charge Charge, limits map[string]int64, code ReasonCode) Reason {
	switch limit, listed := limits[charge.Currency]; {
	case len(limits) == 0:
	case !listed:
		return Reason{code, fmt.Sprintf("%s lists no cap for %s", capSettings[code], charge.Currency)}
	case charge.GetTotal().AmountMinor > limit:
		return NewOverCapReason(code, limit, charge.Currency)
	}
	return Reason{}
}

// NewOverCapReason describes the cap that code names.
func NewOverCapReason(code ReasonCode, limitMinor int64, currency string) Reason {
	return Reason{code, fmt.Sprintf("over the cap of %s (%s)", money.Format(limitMinor, currency), capSettings[code])}
}
