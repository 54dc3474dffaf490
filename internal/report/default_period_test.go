package report

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestDefaultPeriodIsTheLatestThatHasBegun(t *testing.T) {
	now := time.Date(2026, 11, 1, 0, 0, 0, 0, time.UTC)
	require.Equal(t, "2026-11", SelectDefaultPeriod([]string{"2062-10", "2026-12", "2026-11", "2026-10"}, now))
	require.Equal(t, "2026-11-01", SelectDefaultPeriod([]string{"2026-11-02", "2026-11-01", "2026-10-31"}, now))
	require.Equal(t, "2026-12", SelectDefaultPeriod([]string{"2062-10", "2026-12"}, now))
}
