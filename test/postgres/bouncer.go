package postgres

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/ehbilling/ehbilling/test/child"
)

var pgbouncer = child.Program{Name: "pgbouncer", Globs: []string{"/usr/sbin"}}

// Round robin sends consecutive transactions to different sessions, which
// exposes a client that relies on session state.
const bouncerConfig = `[databases]
* = host=%s port=%s user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = transaction
server_round_robin = 1
server_login_retry = 1
max_client_conn = 500
`

// Bouncer is PgBouncer in transaction mode.
type Bouncer struct {
	workDir
	port    string
	process *child.Process
}

// StartBouncer pools every database at addr, which is a server's or a proxy's.
func StartBouncer(ctx context.Context, addr string) (*Bouncer, error) {
	path, err := pgbouncer.Find(ctx)
	if err != nil {
		return nil, err
	}
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, err
	}
	b := &Bouncer{}
	if b.port, err = child.FindFreePort(); err != nil {
		return nil, err
	}
	if b.workDir, err = newWorkDir(); err != nil {
		return nil, err
	}
	config := filepath.Join(b.path, "pgbouncer.ini")
	err = os.WriteFile(config, fmt.Appendf(nil, bouncerConfig, host, port, b.port), 0o644) // PgBouncer may run as another user.
	if err == nil {
		b.process, err = child.Start(b.newSpec(path, config))
	}
	if err == nil {
		err = waitForConnections(ctx, b.process, b.Addr())
	}
	if err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

// Addr is the pooler's host and port.
func (b *Bouncer) Addr() string { return child.FormatLoopbackAddr(b.port) }

// URL is the connection URL of a database behind the pooler.
func (b *Bouncer) URL(database string) string { return URL(b.Addr(), database) }

// Close stops the pooler.
func (b *Bouncer) Close() {
	if b.process != nil {
		b.process.Kill()
	}
	b.remove()
}
