package child_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/child"
)

func TestChildExitsWhenParentIsKilled(t *testing.T) {
	const runAsParentEnv = "CHILD_TEST_RUN_AS_PARENT"
	if os.Getenv(runAsParentEnv) != "" {
		sleeper, err := child.Start(child.Spec{Path: "sleep", Args: []string{"600"}})
		require.NoError(t, err)
		fmt.Println("started", sleeper.PID())
		<-sleeper.Done()
		return
	}
	parent, err := child.Start(child.Spec{Path: os.Args[0], Args: []string{"-test.run=" + t.Name()}, Env: append(os.Environ(), runAsParentEnv+"=1")})
	require.NoError(t, err)
	t.Cleanup(parent.Kill)
	pid, err := parent.WaitForOutput(t.Context(), regexp.MustCompile(`started (\d+)\n`))
	require.NoError(t, err)
	checkExited := func(context.Context) error {
		stat, err := os.ReadFile("/proc/" + pid + "/stat")
		if err == nil && !strings.Contains(string(stat), ") Z ") { // A zombie has exited and is waiting to be reaped.
			return errors.New("the child is still running")
		}
		return nil
	}
	require.Error(t, checkExited(t.Context()))
	parent.Kill()
	require.NoError(t, child.Poll(t.Context(), checkExited))
}
