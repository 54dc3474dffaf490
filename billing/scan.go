package billing

import (
	"fmt"
	"time"

	"github.com/ehbilling/ehbilling/billing/event"
)

// Scan is the stored progress of the latest repair, which lists the Stripe account newest first.
type Scan struct {
	// StartedAt identifies the scan.
	StartedAt time.Time `json:"startedAt"`
	// Repair, KeyID and Settings are those of the instance that started it. With other values, it must start again.
	Repair   int    `json:"repair"`
	KeyID    string `json:"keyId"`
	Settings string `json:"settings"`

	// Intents is the list that rebuilds rows, and Payments the list that loads external payments.
	Intents  ListProgress `json:"intents"`
	Payments ListProgress `json:"payments"`
	// Refunds is the list that restores adjustments.
	Refunds ListProgress `json:"refunds"`
	// Watermark is the scan watermark for all customers that the PaymentIntents so far allow.
	Watermark time.Time `json:"watermark"`
}

// ListProgress is the progress of one list of a Scan.
type ListProgress struct {
	// From is the time since which every object is stored. It is zero before the first page, and after a scan of all history.
	From time.Time `json:"from"`
	// Count is the number of objects read so far.
	Count int  `json:"count"`
	Done  bool `json:"done"`
}

// HasPassed reports whether every object that was created at t or later is stored.
func (p ListProgress) HasPassed(t time.Time) bool {
	return p.Done || !p.From.IsZero() && !p.From.After(t)
}

// NewScan returns a scan for the pending repair.
func (c Controls) NewScan(keyID string) Scan {
	return Scan{StartedAt: time.Now().UTC(), Repair: c.RepairsRequested, KeyID: keyID, Settings: c.formatSettings()}
}

func (c Controls) formatSettings() string {
	return fmt.Sprintf("%q %s %s", c.Settings.Scope, c.Settings.Identity, c.Settings.PeriodKind)
}

// HasCurrentScan reports whether Scan belongs to the pending repair, and was started with the given Stripe API key.
func (c Controls) HasCurrentScan(keyID string) bool {
	return c.Scan.Repair == c.RepairsRequested && c.Scan.KeyID == keyID && c.Scan.Settings == c.formatSettings()
}

// HasScanPassed reports whether the ledger has every PaymentIntent, adjustment and external payment that was created at t or later.
func (c Controls) HasScanPassed(t time.Time) bool {
	return !c.NeedsRepair() || c.HasCurrentScan(c.Scan.KeyID) && c.Scan.Intents.HasPassed(t) && c.Scan.Payments.HasPassed(t) && c.Scan.Refunds.HasPassed(t)
}

// GetEarliestPaymentTime returns the time before which a period cannot have been billed: its start, less maxAdvance, and
// one day for a period that began east of UTC.
func GetEarliestPaymentTime(kind event.PeriodKind, period string, maxAdvance time.Duration) time.Time {
	return kind.Start(period).Add(-maxAdvance).AddDate(0, 0, -1)
}

// GetScanTarget returns the time that a repair must have passed before the charge proceeds.
// Without a maxAdvance it is the zero time, which only a finished scan has passed.
func (c Charge) GetScanTarget(kind event.PeriodKind, maxAdvance time.Duration) time.Time {
	if maxAdvance == 0 {
		return time.Time{}
	}
	return MinTime(GetEarliestPaymentTime(kind, c.Period, maxAdvance), c.GetMatchStart(kind))
}
