package main

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/child"
)

const runMainEnv = "DEMO_TEST_RUN_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(runMainEnv) != "" {
		main()
		return
	}
	m.Run()
}

func TestDemoChargesEachEventOnceDespiteCrash(t *testing.T) {
	t.Parallel()
	var out bytes.Buffer
	require.NoError(t, run(t.Context(), &out, "", false))
	require.Contains(t, out.String(), "Killed the instance")
	require.Contains(t, out.String(), "Stripe refunded 5.00 USD to cus_ada.")
	require.Regexp(t, `Paid +931 .*\n +Paid twice +0\n`, out.String())
}

func TestDevModePrintsUsableSettingsAndCleansUpOnInterrupt(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 5*child.Timeout) // Includes the time to build ehbilling.
	defer cancel()
	// t.TempDir is not accessible to the unprivileged user that PostgreSQL runs as when the test runs as root.
	tempDir, err := os.MkdirTemp("", "ehbilling-demo-") //nolint:usetesting // See above.
	require.NoError(t, err)
	defer func() { _ = os.RemoveAll(tempDir) }()
	require.NoError(t, os.Chmod(tempDir, 0o755))
	dev, err := child.Start(child.Spec{Path: os.Args[0], Args: []string{"-dev"}, Env: append(os.Environ(), runMainEnv+"=1", "TMPDIR="+tempDir)})
	require.NoError(t, err)
	defer dev.Kill()

	exports, err := dev.WaitForOutput(ctx, regexp.MustCompile(`(?s)paste:\n(.*)\nConsole +http://127\.0\.0\.1:.*viewer +\w{26}.*operator +\w{26}.*admin +\w{26}.*Ctrl-C`))
	require.NoError(t, err)
	require.Len(t, regexp.MustCompile(`http://127\S+/pay/chg_`).FindAllString(dev.Output(), -1), 2)
	var declined bytes.Buffer
	script := exports + "ehbilling charges list --state declined --output csv"
	require.NoError(t, child.Run(ctx, child.Spec{Path: "sh", Args: []string{"-c", script}, Stdout: &declined}))
	require.Equal(t, 1+declineCount, strings.Count(declined.String(), "\n"))

	dev.Signal(syscall.SIGINT)
	code, err := dev.Wait(ctx)
	require.NoError(t, err)
	require.Zero(t, code)
	// A server's directory is deleted only after the server has exited, so no directory means no process.
	remaining, err := filepath.Glob(filepath.Join(tempDir, "ehbilling-*"))
	require.NoError(t, err)
	require.Empty(t, remaining)
}
