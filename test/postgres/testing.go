package postgres

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/child"
)

var shared = child.GetShared(func(ctx context.Context) (*Server, error) { return Start(ctx) })

// Shared returns the server that the tests of this process share. See child.Main.
func Shared(t testing.TB) *Server {
	t.Helper()
	return shared(t)
}

// NewServer starts a server that this test alone uses, and so may crash.
func NewServer(t testing.TB, settings ...string) *Server {
	t.Helper()
	return child.StartForTest(t, func(ctx context.Context) (*Server, error) { return Start(ctx, settings...) })
}

// New creates an empty database on the shared server.
func New(t testing.TB) *Database {
	t.Helper()
	return Shared(t).New(t)
}

// New creates an empty database, which is deleted with the server: DROP DATABASE would force a checkpoint and slow
// other tests.
func (s *Server) New(t testing.TB) *Database {
	t.Helper()
	d, err := s.CreateDatabase(t.Context())
	require.NoError(t, err)
	return d
}

// NewStandby starts a replica of s for this test.
func (s *Server) NewStandby(t testing.TB) *Server {
	t.Helper()
	return child.StartForTest(t, s.StartStandby)
}

// NewBouncer starts PgBouncer in front of addr for this test.
func NewBouncer(t testing.TB, addr string) *Bouncer {
	t.Helper()
	return child.StartForTest(t, func(ctx context.Context) (*Bouncer, error) { return StartBouncer(ctx, addr) })
}
