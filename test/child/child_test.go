package child_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/child"
)

func TestWaitUntilReturnsOutputOfProcessThatExits(t *testing.T) {
	process, err := child.Start(child.Spec{Path: "sh", Args: []string{"-c", "echo port in use >&2; exit 3"}})
	require.NoError(t, err)
	err = process.WaitUntil(t.Context(), func(context.Context) error { return errors.New("not listening") })
	require.ErrorContains(t, err, "sh exited (exit status 3):\nport in use")
}

func TestFindReturnsInstallerOutputOnFailure(t *testing.T) {
	_, err := child.Program{Name: "absent-server"}.Find(t.Context())
	require.ErrorContains(t, err, "no package is known for absent-server")
}
