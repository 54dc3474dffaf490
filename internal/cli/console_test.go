package cli

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/internal/settings"
	"github.com/ehbilling/ehbilling/test/child"
	"github.com/ehbilling/ehbilling/test/postgres"
	"github.com/ehbilling/ehbilling/test/stack"
)

func findFreeAddr(t *testing.T) string {
	t.Helper()
	port, err := child.FindFreePort()
	require.NoError(t, err)
	return child.FormatLoopbackAddr(port)
}

// startConsole runs `ehbilling console` until the test ends, and returns its address.
func (s shell) startConsole(t *testing.T) string {
	t.Helper()
	addr := findFreeAddr(t)
	var printed syncBuffer
	a := &app{stdout: &printed, stderr: &printed}
	for _, setting := range s.with("CONSOLE_ADDR=" + addr) {
		a.environ = append(a.environ, settings.Prefix+setting)
	}
	code := make(chan int)
	go func() { code <- a.run(t.Context(), []string{"console"}) }()
	t.Cleanup(func() {
		require.Equal(t, exitOK, <-code, printed.String())
		require.Contains(t, printed.String(), "The console is at http://"+addr+"/")
	})
	return addr
}

func waitForPageText(t *testing.T, url, expectedText string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), child.Timeout)
	defer cancel()
	var page []byte
	err := child.Poll(ctx, func(context.Context) error {
		response, err := http.Get(url)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if page, err = io.ReadAll(response.Body); err == nil && !strings.Contains(string(page), expectedText) {
			return io.EOF
		}
		return err
	})
	require.NoError(t, err, "expected %q in:\n%s", expectedText, page)
}

func TestConsoleNeedsOnlyLedgerAndRecoversFromOutage(t *testing.T) {
	t.Parallel()
	database := postgres.New(t)
	cli := shell{"DATABASE_URL=" + database.URL()}
	require.Contains(t, cli.requireExit(t, exitUsage, "console"), "migrate")
	cli.requireExit(t, exitOK, "migrate")
	require.Contains(t, cli.with("CONSOLE_ADDR=:8082").requireExit(t, exitUsage, "console"), "EHBILLING_CONSOLE_TOKEN")

	require.NoError(t, database.SetReachable(t.Context(), false))
	url := "http://" + cli.startConsole(t)
	waitForPageText(t, url, "The ledger cannot be read")
	require.NoError(t, database.SetReachable(t.Context(), true))
	waitForPageText(t, url, "no instance is running")
}

func TestServiceAndStandaloneConsolesShowPartitionOwner(t *testing.T) {
	t.Parallel()
	const token = "open-sesame-open-sesame"
	env := stack.New(t, stack.Config{})
	addr := findFreeAddr(t)
	instance := env.StartInstance("reader", stack.Settings{"CONSOLE_ADDR": addr, "CONSOLE_TOKEN": token})
	waitForPageText(t, "http://"+addr, "token as the password")
	waitForPageText(t, "http://me:"+token+"@"+addr, "no instance reports an error")
	waitForPageText(t, "http://"+newShell(env).startConsole(t), "<td>reader</td>")
	require.NotContains(t, instance.Output(), token)
}
