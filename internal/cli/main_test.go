package cli

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/internal/settings"
	"github.com/ehbilling/ehbilling/test/child"
	"github.com/ehbilling/ehbilling/test/stack"
)

func TestMain(m *testing.M) { child.Main(m) }

// A shell runs commands in this process. Its elements are settings, written NAME=value; a later one overrides an
// earlier one.
type shell []string

func (s shell) with(changes ...string) shell { return slices.Concat(s, changes) }

// newShell returns a shell with the settings of env.
func newShell(env *stack.Environment) (s shell) {
	for name, value := range env.Settings {
		s = append(s, name+"="+value)
	}
	return s
}

// requireExitWithInput runs a command on some input, requires an exit code, and returns standard output and standard error.
func (s shell) requireExitWithInput(t *testing.T, code int, stdin string, args ...string) (stdout, stderr string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), child.Timeout)
	defer cancel()
	var out, errOut syncBuffer
	a := &app{stdin: strings.NewReader(stdin), stdout: &out, stderr: &errOut}
	for _, setting := range s {
		a.environ = append(a.environ, settings.Prefix+setting)
	}
	require.Equal(t, code, a.run(ctx, args), "%v printed:\n%s%s", args, &out, &errOut)
	return out.String(), errOut.String()
}

// requireExit runs a command, requires an exit code, and returns all that it printed.
func (s shell) requireExit(t *testing.T, code int, args ...string) string {
	t.Helper()
	stdout, stderr := s.requireExitWithInput(t, code, "", args...)
	return stdout + stderr
}

type syncBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func decoded[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}

func eventLine(account, customer string, amount int) string {
	return fmt.Sprintf(`{"accountId":%q,"billingPeriod":"2026-10","amountCents":%d,"stripeCustomerId":%q}`+"\n", account, amount, customer)
}

func TestInvalidUsageExitsTwoWithAMessage(t *testing.T) {
	for args, expected := range map[string]string{
		"chek":                      "Did you mean",
		"check":                     "either a FILE or --source",
		"check - --source":          "either a FILE or --source",
		"check - --output xml":      "table, json or csv",
		"check no-such-file":        "no-such-file",
		"send":                      "ehbilling send --help",
		"checkpoints lsit":          "lsit",
		"checkpoints reset --to=":   "--to must be",
		"checkpoints reset --to 10": "--to must be",
		"migrate":                   "EHBILLING_DATABASE_URL: is required",
		"run":                       "EHBILLING_STRIPE_API_KEY: is required",
	} {
		stdout, stderr := shell{"CURRENCY=usd"}.requireExitWithInput(t, exitUsage, "", strings.Fields(args)...)
		require.Empty(t, stdout)
		require.Contains(t, stderr, expected)
	}
}

func TestHelpShowsBooleanFlagsWithoutAValue(t *testing.T) {
	stdout, _ := shell{}.requireExitWithInput(t, exitOK, "", "charges", "retry", "--help")
	require.Regexp(t, `-y, --yes +apply`, stdout)
	require.NotContains(t, stdout, "false")
}

func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		require.True(t, cmd.Example != "" || cmd.HasSubCommands(), "%s has no example", cmd.CommandPath())
		for line := range strings.Lines(cmd.Example) {
			_, example, found := strings.Cut(line, "ehbilling ")
			if !found {
				continue
			}
			if end := strings.IndexAny(example, "#|>"); end >= 0 {
				example = example[:end]
			}
			target, args, err := new(app).newRootCommand().Find(strings.Fields(example))
			require.NoError(t, err, line)
			require.NoError(t, target.ParseFlags(args), line)
		}
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	visit(new(app).newRootCommand())
}

func TestVersionAndCompletionsNeedNoSettings(t *testing.T) {
	require.Regexp(t, `^ehbilling \S+\n$`, shell{}.requireExit(t, exitOK, "version"))
	require.Equal(t, shell{}.requireExit(t, exitOK, "version"), shell{}.requireExit(t, exitOK, "--version"))
	require.Contains(t, shell{}.requireExit(t, exitOK, "completion", "bash"), "__start_ehbilling")
	require.Contains(t, shell{}.requireExit(t, exitOK, "__complete", "check", "--output", ""), "json\ncsv\n")
}
