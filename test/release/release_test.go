// Package release_test uses ehbilling without the source checkout:
// from a release's files, through go install, and as a library.
package release_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/child"
)

// shell runs programs in one directory.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

// newTempShell returns a shell in an empty directory. Cgo is disabled, as in every build without the race detector, so
// that the build cache is reused.
func newTempShell(t *testing.T) shell {
	t.Helper()
	return shell{t, t.TempDir(), append(os.Environ(), "CGO_ENABLED=0")}
}

func newCheckoutShell(t *testing.T) shell {
	t.Helper()
	sh := newTempShell(t)
	root, err := child.FindProjectRoot()
	require.NoError(t, err)
	sh.dir = root
	return sh
}

func (sh shell) withEnv(env ...string) shell {
	sh.env = append(slices.Clip(sh.env), env...)
	return sh
}

func (sh shell) path(parts ...string) string {
	return filepath.Join(sh.dir, filepath.Join(parts...))
}

func (sh shell) run(program string, args ...string) string {
	sh.t.Helper()
	var out bytes.Buffer
	err := child.Run(sh.t.Context(), child.Spec{Path: program, Args: args, Dir: sh.dir, Env: sh.env, Stdout: &out})
	require.NoError(sh.t, err, "%s %v\n%s", program, args, &out)
	return out.String()
}

func (sh shell) read(parts ...string) []byte {
	sh.t.Helper()
	content, err := os.ReadFile(sh.path(parts...))
	require.NoError(sh.t, err)
	return content
}

// requireDemoPasses runs the demo against binary. The demo fails unless every event has its expected outcome.
func requireDemoPasses(t *testing.T, binary string) {
	t.Helper()
	require.Regexp(t, `Paid +[1-9]\d+ .*\n +Paid twice +0`, newCheckoutShell(t).run("go", "run", "./test/demo", "-binary", binary))
}
