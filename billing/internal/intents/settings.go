package intents

import (
	"fmt"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
)

// belongsToLedger reports whether this ledger's settings give the PaymentIntent's charge id.
func (s Syncer) belongsToLedger(intent billing.Intent) bool {
	return intent.CustomerID == billing.ErasedID || hasChargeIDUnder(s.Rules, intent) // only LoadCharges erases one, after this check
}

func hasChargeIDUnder(rules event.Rules, intent billing.Intent) bool {
	return intent.Scope == rules.Scope && intent.CustomerID != "" && len(intent.Period) == len(rules.PeriodKind.Layout()) &&
		billing.GetChargeID(intent.ChargeRequest) == rules.ChargeID(rules.GetID(intent.ChargeRequest), intent.Period)
}

// CheckIntentSettings returns an ErrSettingsChanged error if a PaymentIntent of this scope was created under another identity or
// period kind, for a period that this ledger may bill. Its event would get another charge id, and be paid again.
func (s Syncer) CheckIntentSettings(intents []billing.Intent) error {
	for _, intent := range intents {
		if intent.Scope != s.Rules.Scope || intent.Status == billing.IntentCanceled || s.belongsToLedger(intent) {
			continue
		}
		used, found := findIntentRules(intent)
		if !found || !used.PeriodKind.End(intent.Period).After(s.Rules.PeriodKind.Start(s.Rules.FirstPeriod)) {
			continue
		}
		setting, configured, previous := "IDENTITY", string(s.Rules.Identity), string(used.Identity)
		if used.PeriodKind != s.Rules.PeriodKind {
			setting, configured, previous = "PERIOD_KIND", string(s.Rules.PeriodKind), string(used.PeriodKind)
		}
		return fmt.Errorf("%w: EHBILLING_%s is %q, but PaymentIntent %s for %s in scope %q was created with %q, so its event would be charged again; "+
			"use EHBILLING_IDENTITY=%s and EHBILLING_PERIOD_KIND=%s, or set EHBILLING_FIRST_PERIOD to a later period than the last one billed that way",
			billing.ErrSettingsChanged, setting, configured, intent.ID, intent.Period, intent.Scope, previous, used.Identity, used.PeriodKind)
	}
	return nil
}

// findIntentRules returns the settings that give the PaymentIntent's charge id.
func findIntentRules(intent billing.Intent) (event.Rules, bool) {
	for _, identity := range []event.Identity{event.ByAccount, event.ByOrder} {
		for _, kind := range []event.PeriodKind{event.Month, event.Day} {
			if rules := (event.Rules{Scope: intent.Scope, Identity: identity, PeriodKind: kind}); hasChargeIDUnder(rules, intent) {
				return rules, true
			}
		}
	}
	return event.Rules{}, false
}
