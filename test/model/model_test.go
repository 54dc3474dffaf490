package model

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/child"
)

// verifyModel searches every state of the model with the given macros defined, and returns the verifier's report.
func verifyModel(t *testing.T, model, macros string) string {
	t.Helper()
	spin, err := child.Program{Name: "spin"}.Find(t.Context())
	require.NoError(t, err)
	source, err := filepath.Abs(model + ".pml")
	require.NoError(t, err)
	require.FileExists(t, source) // also makes the test cache depend on it
	generate := []string{spin}
	for macro := range strings.FieldsSeq(macros) {
		generate = append(generate, "-D"+macro)
	}
	directory := t.TempDir()
	var output []byte
	for _, args := range [][]string{
		append(generate, "-a", source),
		{"cc", "-w", "-DSAFETY", "-DNOFAIR", "-o", "pan", "pan.c"},
		{"./pan", "-m1000000", "-w22", "-n"},
	} {
		command := exec.CommandContext(t.Context(), args[0], args[1:]...)
		command.Dir = directory
		output, err = command.CombinedOutput()
		require.NoError(t, err, "%v: %s", args, output)
	}
	return string(output)
}

func TestModelsHoldInEveryState(t *testing.T) {
	for model, variants := range map[string][]string{
		"payment": {"LEDGERS=1", "LEDGERS=2", "LEDGERS=1 OPERATOR"},
		"refund":  {"LEDGERS=1", "LEDGERS=2"},
	} {
		for _, macros := range variants {
			t.Run(model+" "+macros, func(t *testing.T) {
				t.Parallel()
				report := verifyModel(t, model, macros)
				t.Log(report)
				require.Contains(t, report, "errors: 0")
				require.NotContains(t, report, "max search depth too small")
				require.NotContains(t, report, "Search not completed")
			})
		}
	}
}

func TestModelsFailWithoutEachSafeguardAndBeyondEachAssumption(t *testing.T) {
	for model, variants := range map[string][]string{
		"payment": {
			"LEDGERS=2 WITHOUT_DEDUPLICATION", "LEDGERS=2 WITHOUT_STALE_CHECK", "LEDGERS=1 OPERATOR WITHOUT_CANCEL_CHECK",
			"LEDGERS=1 OPERATOR WITHOUT_CONDITIONAL_WRITE", "LEDGERS=1 OPERATOR WITHOUT_CANCEL_BEFORE_CLOSE",
		},
		"refund": {
			"LEDGERS=1 WITHOUT_LIST", "LEDGERS=1 WITHOUT_PENDING_REFUND", "LEDGERS=1 WITHOUT_CONDITIONAL_WRITE",
			"LEDGERS=1 WITHOUT_STOP_AFTER_500", "LEDGERS=2 WITHOUT_SHARED_KEY",
			"LEDGERS=1 DASHBOARD_REFUND", "LEDGERS=2 DIFFERENT_TOTALS", "LEDGERS=2 EXPIRY_AT_ANY_TIME",
		},
	} {
		for _, macros := range variants {
			t.Run(model+" "+macros, func(t *testing.T) {
				t.Parallel()
				require.Contains(t, verifyModel(t, model, macros), "assertion violated")
			})
		}
	}
}
