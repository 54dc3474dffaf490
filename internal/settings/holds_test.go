package settings

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
)

func TestHoldSettings(t *testing.T) {
	const day = 24 * time.Hour
	load := func(line string) (*Settings, error) {
		var environ []string
		for setting := range strings.FieldsSeq(line) {
			environ = append(environ, Prefix+setting)
		}
		return Load(environ, NeedCharging)
	}
	for line, expected := range map[string]billing.HoldSettings{
		"":                                       {MaxAdvance: 35 * day, GrowthLimit: 25},
		"IDENTITY=order":                         {MaxAdvance: 35 * day},
		"IDENTITY=order GROWTH_LIMIT=2.5":        {MaxAdvance: 35 * day, GrowthLimit: 2.5},
		"MAX_ADVANCE=off GROWTH_LIMIT=off":       {},
		"MAX_ADVANCE=0d GROWTH_LIMIT=off":        {MaxAdvance: time.Nanosecond},
		"MAX_ADVANCE=400d REQUIRE_APPROVAL=true": {MaxAdvance: 400 * day, GrowthLimit: 25, RequireApproval: true},
	} {
		s, err := load(line)
		require.NoError(t, err, line)
		require.Equal(t, expected, s.Charging.HoldSettings(), line)
	}
	for _, line := range []string{"MAX_ADVANCE=35", "MAX_ADVANCE=-1h", "GROWTH_LIMIT=0", "GROWTH_LIMIT=NaN", "GROWTH_LIMIT=1.000"} {
		name, _, _ := strings.Cut(line, "=")
		_, err := load(line)
		require.ErrorContains(t, err, Prefix+name+": expected", line)
	}
}
