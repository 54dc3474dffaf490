package runbooks

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing/money"
	"github.com/ehbilling/ehbilling/test/child"
	"github.com/ehbilling/ehbilling/test/stack"
)

func TestMain(m *testing.M) { child.Main(m) }

// operator runs ehbilling commands against a stack and checks their output.
type operator struct {
	*stack.Environment

	t *testing.T
}

func newOperator(t *testing.T, settings stack.Settings) operator {
	t.Helper()
	t.Parallel()
	return operator{stack.New(t, stack.Config{Partitions: 2, Settings: settings}), t}
}

// runCommand splits line at spaces and runs it as an ehbilling command. It requires exit code expectedCode, and each
// of expectedTexts in stdout or stderr.
func (o operator) runCommand(line string, expectedCode int, expectedTexts ...string) (stdout string) {
	o.t.Helper()
	result := o.TryCommand(stack.Command{Args: strings.Fields(line)})
	o.t.Logf("$ ehbilling %s\n%.2500s%s", line, result.Stdout, result.Stderr)
	require.Equal(o.t, expectedCode, result.Code, "the exit code of %s", line)
	for _, text := range expectedTexts {
		require.Contains(o.t, result.Stdout+result.Stderr, text, line)
	}
	return result.Stdout
}

// writeFile writes lines to a temporary file with CRLF line endings and returns its path.
func (o operator) writeFile(name string, lines []string) string {
	o.t.Helper()
	path := filepath.Join(o.t.TempDir(), name)
	o.RequireNoError(os.WriteFile(path, []byte(strings.Join(lines, "\r\n")+"\r\n"), 0o600))
	return path
}

// sendWithoutExpectingPayment publishes usages without adding them to the expected payments.
func (o operator) sendWithoutExpectingPayment(usages ...stack.Usage) {
	o.t.Helper()
	messages := make([]stack.Message, len(usages))
	for i, usage := range usages {
		messages[i] = usage.Message()
	}
	o.Send(messages...)
}

func formatTotal(usages []stack.Usage) string {
	var cents int64
	for _, usage := range usages {
		cents += usage.AmountMinor
	}
	return money.Format(cents, "usd")
}
