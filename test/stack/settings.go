package stack

import (
	"maps"
	"slices"
)

// Settings are ehbilling's settings, by name without the prefix. An empty value is unset.
type Settings map[string]string

// defaultSettings shorten the intervals and timeouts that tests wait for, and disable the rate limit.
var defaultSettings = Settings{
	"CURRENCY":            "usd",
	"START_POSITION":      "earliest", // Events may be published before the first instance starts.
	"STRIPE_RATE":         "0",
	"STRIPE_TIMEOUT":      "4s",
	"OWNERSHIP_INTERVAL":  "500ms",
	"OWNERSHIP_EXPIRY":    "7s",
	"CHECKPOINT_INTERVAL": "200ms",
	"SWEEP_INTERVAL":      "500ms",
	"DRAIN_TIMEOUT":       "30s",
}

// With returns a copy with the changes applied, in order.
func (s Settings) With(changes ...Settings) Settings {
	merged := Settings{}
	maps.Copy(merged, s)
	for _, change := range changes {
		maps.Copy(merged, change)
	}
	return merged
}

// Environ returns the settings as sorted environment variables.
func (s Settings) Environ() (environ []string) {
	for _, name := range slices.Sorted(maps.Keys(s)) {
		if s[name] != "" {
			environ = append(environ, "EHBILLING_"+name+"="+s[name])
		}
	}
	return environ
}
