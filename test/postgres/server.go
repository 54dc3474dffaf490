// Package postgres runs a real PostgreSQL in a temporary directory, for root or
// an ordinary user. Commits are durable unless the caller turns that off.
package postgres

import (
	"context"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/jackc/pgx/v5"

	"github.com/ehbilling/ehbilling/test/child"
)

var initdb = child.Program{Name: "initdb", Globs: []string{"/usr/lib/postgresql/*/bin"}}

// Server is one PostgreSQL server, whose user "postgres" needs no password.
// Crash, Restart and Close must not overlap each other.
type Server struct {
	workDir
	bin      string
	port     string
	settings []string
	process  *child.Process
}

// Start starts an empty server. Each setting is like "fsync=off".
func Start(ctx context.Context, settings ...string) (*Server, error) {
	return initAndStart(ctx, settings, "initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C")
}

// StartStandby starts a streaming, asynchronous replica of s.
func (s *Server) StartStandby(ctx context.Context) (*Server, error) {
	return initAndStart(ctx, s.settings, "pg_basebackup", "--dbname="+s.URL("postgres"), "--write-recovery-conf", "--checkpoint=fast")
}

// initAndStart creates the data directory by running program, and starts the server on it.
func initAndStart(ctx context.Context, settings []string, program string, args ...string) (*Server, error) {
	path, err := initdb.Find(ctx)
	if err != nil {
		return nil, err
	}
	s := &Server{bin: filepath.Dir(path), settings: settings}
	if s.port, err = child.FindFreePort(); err != nil {
		return nil, err
	}
	if s.workDir, err = newWorkDir(); err != nil {
		return nil, err
	}
	err = child.Run(ctx, s.newSpec(filepath.Join(s.bin, program), append(args, "--pgdata=data", "--no-sync")...))
	if err == nil {
		err = s.Restart(ctx)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Addr is the host and port, which stay the same through a restart.
func (s *Server) Addr() string { return child.FormatLoopbackAddr(s.port) }

// URL is the connection URL of a database on this server.
func (s *Server) URL(database string) string { return URL(s.Addr(), database) }

// URL is the connection URL of a database at any address, such as a proxy's.
func URL(addr, database string) string {
	return "postgres://postgres@" + addr + "/" + database + "?sslmode=disable"
}

// Crash stops the server without a checkpoint, so that it must recover from its write-ahead log.
func (s *Server) Crash() {
	if s.process != nil {
		s.process.Kill()
	}
}

// Restart crashes the server if it runs, starts it, and waits until it accepts connections.
func (s *Server) Restart(ctx context.Context) error {
	s.Crash()
	spec := s.newSpec(filepath.Join(s.bin, "postgres"), "-D", "data", "-h", "127.0.0.1", "-p", s.port,
		"--unix_socket_directories=", "--max_connections=500")
	for _, setting := range s.settings {
		spec.Args = append(spec.Args, "--"+setting)
	}
	spec.KillSignal = syscall.SIGQUIT // Unlike SIGKILL, it frees shared memory.
	process, err := child.Start(spec)
	if err != nil {
		return err
	}
	s.process = process
	return waitForConnections(ctx, process, s.Addr())
}

// Close stops the server and deletes its data.
func (s *Server) Close() {
	s.Crash()
	s.remove()
}

// CatchUp waits until this standby has replayed all that the primary has committed.
func (s *Server) CatchUp(ctx context.Context, primary *Server) error {
	var position string
	if err := queryRow(ctx, primary.URL("postgres"), &position, "SELECT pg_current_wal_flush_lsn()::text"); err != nil {
		return err
	}
	return s.waitUntilTrue(ctx, "SELECT pg_last_wal_replay_lsn() >= $1::pg_lsn", position)
}

// StopReplicating disconnects this standby from its primary, so that a later
// Promote loses whatever the primary commits from now on.
func (s *Server) StopReplicating(ctx context.Context) error {
	if err := s.Exec(ctx, "postgres", "ALTER SYSTEM SET primary_conninfo = ''", "SELECT pg_reload_conf()"); err != nil {
		return err
	}
	return s.waitUntilTrue(ctx, "SELECT current_setting('primary_conninfo') = '' AND NOT EXISTS (SELECT FROM pg_stat_wal_receiver)")
}

// Promote makes this standby a primary.
func (s *Server) Promote(ctx context.Context) error {
	if err := s.Exec(ctx, "postgres", "SELECT pg_promote(wait => false)"); err != nil {
		return err
	}
	return s.waitUntilTrue(ctx, "SELECT NOT pg_is_in_recovery()")
}

// Exec runs statements in a database, each in its own transaction.
func (s *Server) Exec(ctx context.Context, database string, statements ...string) error {
	return withConnection(ctx, s.URL(database), func(conn *pgx.Conn) error {
		for _, statement := range statements {
			if _, err := conn.Exec(ctx, statement); err != nil {
				return fmt.Errorf("%s: %w", statement, err)
			}
		}
		return nil
	})
}

func (s *Server) waitUntilTrue(ctx context.Context, query string, args ...any) error {
	return s.process.WaitUntil(ctx, func(ctx context.Context) error {
		var result bool
		if err := queryRow(ctx, s.URL("postgres"), &result, query, args...); err != nil || result {
			return err
		}
		return fmt.Errorf("query returned false: %s", query)
	})
}

func waitForConnections(ctx context.Context, process *child.Process, addr string) error {
	return process.WaitUntil(ctx, func(ctx context.Context) error {
		return withConnection(ctx, URL(addr, "postgres"), func(conn *pgx.Conn) error { return conn.Ping(ctx) })
	})
}

func queryRow(ctx context.Context, url string, result any, query string, args ...any) error {
	return withConnection(ctx, url, func(conn *pgx.Conn) error { return conn.QueryRow(ctx, query, args...).Scan(result) })
}

func withConnection(ctx context.Context, url string, operation func(*pgx.Conn) error) error {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	return operation(conn)
}

// workDir is a temporary directory and the user that owns it. PostgreSQL and PgBouncer cannot run as root, so under
// root they run as "nobody".
type workDir struct {
	path  string
	owner *syscall.Credential
}

func newWorkDir() (workDir, error) {
	var dir workDir
	if os.Geteuid() == 0 {
		nobody, err := user.Lookup("nobody")
		if err != nil {
			return dir, err
		}
		// macOS gives nobody the id -2, which the conversion wraps as its kernel does.
		uid, _ := strconv.Atoi(nobody.Uid)
		gid, _ := strconv.Atoi(nobody.Gid)
		dir.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	var err error
	if dir.path, err = os.MkdirTemp("", "ehbilling-postgres-"); err != nil || dir.owner == nil {
		return dir, err
	}
	return dir, os.Chown(dir.path, int(dir.owner.Uid), int(dir.owner.Gid))
}

// newSpec omits the caller's environment, because its PG* variables would override the program's configuration.
func (dir workDir) newSpec(path string, args ...string) child.Spec {
	return child.Spec{Path: path, Args: args, Dir: dir.path, User: dir.owner, Env: []string{"LC_ALL=C", "HOME=" + dir.path, "PATH=" + os.Getenv("PATH")}}
}

func (dir workDir) remove() { _ = os.RemoveAll(dir.path) }
