package operator

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestPreviousMonthStartFromDayThatItLacks(t *testing.T) {
	require.Equal(t, time.Date(2027, time.February, 1, 0, 0, 0, 0, time.UTC), getPreviousMonthStart(time.Date(2027, time.March, 31, 12, 0, 0, 0, time.UTC)))
}
