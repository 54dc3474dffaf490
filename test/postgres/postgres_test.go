package postgres

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/child"
)

func TestMain(m *testing.M) { child.Main(m) }

const createTable, insertRow = "CREATE TABLE t ()", "INSERT INTO t DEFAULT VALUES"

func countRows(t *testing.T, url string) (count int) {
	t.Helper()
	require.NoError(t, queryRow(t.Context(), url, &count, "SELECT count(*) FROM t"))
	return count
}

func TestRestoreRevertsToBackup(t *testing.T) {
	t.Parallel()
	ctx, d := t.Context(), New(t)
	require.NoError(t, d.Exec(ctx, createTable, insertRow))
	backup, err := d.Backup(ctx)
	require.NoError(t, err)
	require.NoError(t, d.Exec(ctx, insertRow))
	require.NoError(t, d.Restore(ctx, backup))
	require.Equal(t, 1, countRows(t, d.URL()))
	require.NoError(t, d.Wipe(ctx))
	require.ErrorContains(t, d.Exec(ctx, insertRow), "does not exist")
}

func TestCommitsSurviveCrashButNotFailoverToLaggingStandby(t *testing.T) {
	t.Parallel()
	ctx, primary := t.Context(), NewServer(t)
	d := primary.New(t)
	require.NoError(t, d.Exec(ctx, createTable, insertRow))
	primary.Crash()
	require.Error(t, d.Exec(ctx, insertRow))
	require.NoError(t, primary.Restart(ctx))
	require.Equal(t, 1, countRows(t, d.URL()))

	standby := primary.NewStandby(t)
	require.NoError(t, d.Exec(ctx, insertRow))
	require.NoError(t, standby.CatchUp(ctx, primary))
	require.ErrorContains(t, standby.Exec(ctx, d.Name, insertRow), "read-only")
	require.NoError(t, standby.StopReplicating(ctx))
	require.NoError(t, d.Exec(ctx, insertRow))
	require.NoError(t, standby.Promote(ctx))
	require.Equal(t, 2, countRows(t, standby.URL(d.Name)))
	require.NoError(t, standby.Exec(ctx, d.Name, insertRow))
}

func TestBouncerForwardsToDatabase(t *testing.T) {
	t.Parallel()
	d := New(t)
	require.NoError(t, d.Exec(t.Context(), createTable, insertRow))
	require.Equal(t, 1, countRows(t, NewBouncer(t, d.Server.Addr()).URL(d.Name)))
}
