package billing

import (
	"sync/atomic"
	"time"

	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/event/jq"
)

// SourceSettings are the settings that the instances of one source publish to the ledger. Commands, and the
// instances of other sources, apply them to that source's dead letters and charges. They are stored as JSON.
type SourceSettings struct {
	Currency    string `json:"currency"`
	FirstPeriod string `json:"firstPeriod"`
	Mapping     string `json:"mapping,omitzero"`

	Caps            Caps    `json:"caps"`
	MaxAdvanceNanos int64   `json:"maxAdvanceNanos"`
	GrowthLimit     float64 `json:"growthLimit"`
	RequireApproval bool    `json:"requireApproval"`

	PublicURL string `json:"publicUrl,omitzero"`

	// Kinds has the Options.SourceKind of every instance that has published under this name.
	Kinds       []string  `json:"kinds,omitzero"`
	PublishedAt time.Time `json:"publishedAt"`
}

// NewSourceSettings returns what an instance with these options publishes.
func NewSourceSettings(o Options) SourceSettings {
	return SourceSettings{
		Currency: o.Rules.Currency, FirstPeriod: o.Rules.FirstPeriod, Mapping: o.Rules.Mapping.Source(),
		Caps: o.Caps, MaxAdvanceNanos: int64(o.MaxAdvance), GrowthLimit: o.GrowthLimit, RequireApproval: o.RequireApproval,
		PublicURL: o.PublicURL, PublishedAt: time.Now().UTC(),
	}
}

// OverrideRules returns rules with the published decoding settings.
func (s SourceSettings) OverrideRules(rules event.Rules) (event.Rules, error) {
	rules.Currency, rules.FirstPeriod = s.Currency, s.FirstPeriod
	if rules.Mapping = nil; s.Mapping == "" {
		return rules, nil
	}
	if rules.Mapping = lastCompiledMapping.Load(); rules.Mapping.Source() == s.Mapping {
		return rules, nil
	}
	var err error
	if rules.Mapping, err = jq.Compile(s.Mapping); err == nil {
		lastCompiledMapping.Store(rules.Mapping)
	}
	return rules, err
}

// lastCompiledMapping saves a bulk command from compiling the mapping for each dead letter.
var lastCompiledMapping atomic.Pointer[jq.Program]

// FindSourceSettings returns the settings that a source published. For the source "", it returns the latest of any source.
func (c Controls) FindSourceSettings(source string) (settings SourceSettings, found bool) {
	if source != "" {
		settings, found = c.Sources[source]
		return settings, found
	}
	for _, candidate := range c.Sources {
		if !found || candidate.PublishedAt.After(settings.PublishedAt) {
			settings, found = candidate, true
		}
	}
	return settings, found
}

// GetHoldSettings returns the hold settings for a charge from source. If that source has published none,
// an instance uses its own, and a command uses the latest that any source published, or else its own.
func (o Options) GetHoldSettings(controls Controls, source string) HoldSettings {
	published, found := controls.Sources[source]
	if o.Source != "" && (source == o.Source || !found) {
		return o.HoldSettings
	}
	if !found {
		if published, found = controls.FindSourceSettings(""); !found {
			return o.HoldSettings
		}
	}
	return HoldSettings{
		Caps: published.Caps, MaxAdvance: time.Duration(published.MaxAdvanceNanos),
		GrowthLimit: published.GrowthLimit, RequireApproval: published.RequireApproval,
	}
}
