package e2e

import (
	"context"
	"io"
	"net/http"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/child"
	"github.com/ehbilling/ehbilling/test/stack"
)

func TestBlockedAPIRequestsTakeNoConnectionFromBilling(t *testing.T) {
	t.Parallel()
	const token, consoleConnections = "viewer-0123456789abcdef", 4
	env := stack.New(t, stack.Config{})
	port, err := child.FindFreePort()
	require.NoError(t, err)
	addr := child.FormatLoopbackAddr(port)
	instance := env.StartInstance("a", stack.Settings{"CONSOLE_ADDR": addr, "ACCESS_TOKENS": "app:viewer:" + token})

	// Lists of dead letters wait for this lock, which a successful charge does not need.
	conn, err := pgx.Connect(t.Context(), env.Database.URL())
	require.NoError(t, err)
	defer conn.Close(context.WithoutCancel(t.Context()))
	_, err = conn.Exec(t.Context(), "BEGIN; LOCK TABLE dead_letters")
	require.NoError(t, err)
	clientCtx, stopClients := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	for range 50 {
		clients.Go(func() {
			for clientCtx.Err() == nil {
				request, _ := http.NewRequestWithContext(clientCtx, http.MethodGet, "http://"+addr+"/api/v1/dead-letters", nil)
				request.Header.Set("Authorization", "Bearer "+token)
				if response, err := http.DefaultClient.Do(request); err == nil {
					_, _ = io.Copy(io.Discard, response.Body)
					_ = response.Body.Close()
				}
			}
		})
	}
	defer clients.Wait()
	defer stopClients()
	countBlockedStatements := func(ctx context.Context) (count int) {
		require.NoError(t, conn.QueryRow(ctx, `SELECT count(*) FROM pg_locks WHERE relation = 'dead_letters'::regclass AND NOT granted
			AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`).Scan(&count))
		return count
	}
	env.WaitFor(func(ctx context.Context) error {
		if countBlockedStatements(ctx) < consoleConnections {
			return io.EOF
		}
		return nil
	})

	env.Publish(stack.NewUsages("ok", 20)...)
	env.WaitForStates(map[string]int{"succeeded": 20})
	require.NotContains(t, instance.Output(), token)
	stopClients()
	_, err = conn.Exec(t.Context(), "ROLLBACK")
	require.NoError(t, err)
	env.RequireChargedOnce()
}
