//go:build chaos

package simulation

import "testing"

func TestChaosSimulation(t *testing.T) { runSeeds(t, 100_000) }
