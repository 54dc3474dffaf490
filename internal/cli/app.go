package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/selector"
	"github.com/ehbilling/ehbilling/internal/output"
	"github.com/ehbilling/ehbilling/internal/service"
	"github.com/ehbilling/ehbilling/internal/settings"
	"github.com/ehbilling/ehbilling/internal/telemetry"
)

const (
	exitOK     = 0
	exitFailed = 1 // also returned when a command finds a difference
	exitUsage  = 2 // also returned for invalid settings
)

// errReported makes a command exit 1 when it has already printed the error.
var errReported = errors.New("already reported")

// A usageError makes a command exit 2.
type usageError struct{ error }

func newUsageError(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// app is one invocation of the program.
type app struct {
	environ        []string
	stdin          io.Reader
	stdout, stderr io.Writer

	need      settings.Need      // the groups requested from loadSettings so far
	cfg       *settings.Settings // set by loadSettings
	log       *zap.Logger        // set by loadSettings
	ledger    *ledger.Ledger     // set by openLedger
	resources service.Resources  // closed when the command has returned
	interrupt context.Context    // ends at the first signal
	argsValid bool               // cobra accepted the arguments
}

// Run executes the command in args, with the settings in environ, and returns the exit code.
func Run(ctx context.Context, args, environ []string, stdin io.Reader, stdout, stderr io.Writer) int {
	return (&app{environ: environ, stdin: stdin, stdout: stdout, stderr: stderr}).run(ctx, args)
}

// run executes one command and returns the exit code.
func (a *app) run(ctx context.Context, args []string) int {
	root := a.newRootCommand()
	root.SetArgs(append([]string{}, args...)) // given nil, cobra reads os.Args
	root.SetIn(a.stdin)
	// cobra writes completions a line at a time, so a reader that exits early, such as head, would end the process with SIGPIPE.
	cobraOutput := bufio.NewWriter(a.stdout)
	defer cobraOutput.Flush()
	root.SetOut(cobraOutput)
	root.SetErr(a.stderr)
	a.wrapCommands(root)
	cmd, err := root.ExecuteContextC(ctx)
	a.resources.Close()
	if err == nil {
		return exitOK
	}

	_, isUsageError := errors.AsType[usageError](err)
	_, invalidSelection := errors.AsType[selector.Error](err)
	isUsageError = isUsageError || invalidSelection || !a.argsValid
	if !errors.Is(err, errReported) {
		for line := range strings.Lines(strings.TrimSpace(formatError(err))) {
			a.printNotef("%s", strings.TrimSpace(line))
		}
	}
	if isUsageError {
		a.printNotef("See '%s --help'.", cmd.CommandPath())
	}
	if isUsageError || service.IsSettingError(err) {
		return exitUsage
	}
	return exitFailed
}

func formatError(err error) string {
	if errors.Is(err, context.Canceled) {
		return "Interrupted."
	}
	return "ehbilling: " + settings.AddEnvPrefix(err).Error()
}

// handlesSignals annotates a command that handles SIGINT and SIGTERM itself.
const handlesSignals = "handlesSignals"

// wrapCommands makes cmd and its descendants stop on a signal, and distinguishes their errors from cobra's usage
// errors.
func (a *app) wrapCommands(cmd *cobra.Command) {
	for _, child := range cmd.Commands() {
		a.wrapCommands(child)
	}
	runCommand := cmd.RunE
	if runCommand == nil {
		if cmd.HasParent() && cmd.HasSubCommands() {
			// By default, cobra prints help and exits 0 for a mistyped subcommand.
			cmd.Args = cobra.NoArgs
			cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		}
		return
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		a.argsValid = true
		if cmd.Annotations[handlesSignals] == "" {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			context.AfterFunc(ctx, stop) // restores the default handler, so that a second signal terminates the process
			cmd.SetContext(ctx)
			a.interrupt = ctx
		}
		return runCommand(cmd, args)
	}
}

// loadSettings loads the requested groups of settings into a.cfg, and creates a.log. Each call adds to the groups
// of earlier calls.
func (a *app) loadSettings(need settings.Need) error {
	if a.cfg != nil && a.need&need == need {
		return nil
	}
	cfg, err := settings.Load(a.environ, a.need|need)
	if err != nil {
		return fmt.Errorf("fix these settings:\n%w", err)
	}
	a.need, a.cfg, a.log = a.need|need, cfg, telemetry.NewLogger(a.stderr, cfg.Log.Level)
	a.resources.Settings, a.resources.Environ, a.resources.Log = cfg, a.environ, a.log
	return nil
}

// loadSettingsWithOptionalStripe is loadSettings, but also validates the Stripe settings if a key is set.
func (a *app) loadSettingsWithOptionalStripe(need settings.Need) error {
	if err := a.loadSettings(need); err != nil || !a.cfg.IsSet("STRIPE_API_KEY") {
		return err
	}
	return a.loadSettings(settings.NeedStripe)
}

// printf prints one line of a command's result to standard output, with control characters escaped.
func (a *app) printf(format string, args ...any) { printLine(a.stdout, format, args...) }

// printNotef is printf for standard error: diagnostics that are not part of the result.
func (a *app) printNotef(format string, args ...any) { printLine(a.stderr, format, args...) }

func printLine(w io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintln(w, output.EscapeText(fmt.Sprintf(format, args...))) // a failure to print cannot be reported
}

// openInput opens a FILE argument, where "-" is standard input.
func (a *app) openInput(path string) (io.Reader, error) {
	if path == "-" {
		// A read from a terminal or an idle pipe would not notice Ctrl-C.
		reader, writer := io.Pipe()
		go func() {
			_, err := io.Copy(writer, a.stdin)
			writer.CloseWithError(err)
		}()
		context.AfterFunc(a.interrupt, func() { writer.CloseWithError(context.Canceled) })
		a.resources.OnClose(func() { _ = reader.Close() })
		return reader, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, usageError{err}
	}
	a.resources.OnClose(func() { _ = file.Close() })
	return file, nil
}

// listProgress returns a progress indicator for rows written to a file or pipe. It is silent if the rows go to a
// terminal.
func (a *app) listProgress(activity, noun string) *output.Progress {
	if output.IsTerminal(a.stdout) {
		return output.NewProgress(io.Discard, activity, noun)
	}
	return output.NewProgress(a.stderr, activity, noun)
}

// addOutputFlag gives cmd an --output flag.
func addOutputFlag(cmd *cobra.Command, format *output.Format) {
	cmd.Flags().VarP(format, "output", "o", "output format")
	addFlagCompletion(cmd, "output", string(output.Table), string(output.JSON), string(output.CSV))
}

// addFlagCompletion registers a flag's values for shell completion.
func addFlagCompletion(cmd *cobra.Command, flag string, values ...string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)))
}
