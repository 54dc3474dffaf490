//go:build chaos

package runbooks

import "testing"

func TestChaosMonthEndAtFullSize(t *testing.T) { runMonthEnd(t, 20_000) }
