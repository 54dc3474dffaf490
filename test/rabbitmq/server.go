// Package rabbitmq runs a real RabbitMQ broker on loopback, in a temporary directory, as the current user. It is
// independent of any system-wide broker.
package rabbitmq

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/ehbilling/ehbilling/test/child"
)

// debianBin contains the real scripts. The wrappers on PATH switch to the system's rabbitmq user and directories.
const debianBin = "/usr/lib/rabbitmq/bin"

// Options changes the broker's defaults.
type Options struct {
	// ConsumerTimeout is how long a delivery may stay unacknowledged.
	ConsumerTimeout time.Duration
}

// Server is a broker. Its ports and data are preserved across Stop and Kill.
type Server struct {
	// Addr and TLSAddr are the hosts and ports for amqp and amqps.
	Addr, TLSAddr string
	// Certificate is the self-signed certificate that TLSAddr presents.
	Certificate *x509.Certificate

	dir          string
	erlangBin    string // see findServer
	nodeAddr     string // Erlang distribution protocol
	spec         child.Spec
	epmd, broker *child.Process
}

// Start starts a broker and waits until it accepts connections.
func Start(ctx context.Context, options Options) (_ *Server, err error) {
	s := &Server{}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	if s.spec.Path, s.erlangBin, err = findServer(ctx); err != nil {
		return nil, err
	}
	if s.dir, err = os.MkdirTemp("", "ehbilling-rabbitmq-"); err != nil {
		return nil, err
	}
	var ports [4]string
	for i := range ports {
		if ports[i], err = child.FindFreePort(); err != nil {
			return nil, err
		}
	}
	s.Addr, s.TLSAddr = child.FormatLoopbackAddr(ports[0]), child.FormatLoopbackAddr(ports[1])
	epmdPort, clusterPort := ports[2], ports[3]
	s.nodeAddr = child.FormatLoopbackAddr(clusterPort)
	if err := s.writeFiles(options); err != nil {
		return nil, err
	}
	s.spec.Dir = s.dir
	s.spec.Env = []string{
		"PATH=" + strings.TrimPrefix(s.erlangBin+":"+os.Getenv("PATH"), ":"), "HOME=" + s.dir, "LANG=C.UTF-8",
		"ERL_EPMD_PORT=" + epmdPort, "RABBITMQ_DIST_PORT=" + clusterPort, "RABBITMQ_NODENAME=ehbilling@localhost",
		// Do not start epmd as a daemon, and disable scheduler busy-waiting, which takes CPU from other tests.
		"ERL_AFLAGS=-noinput -start_epmd false -kernel inet_dist_use_interface {127,0,0,1} +sbwt none +sbwtdcpu none +sbwtdio none",
		"RABBITMQ_ALLOW_INPUT=true", // Makes the script exec the broker instead of forking it.
		"RABBITMQ_LOGS=-", "RABBITMQ_LOG_BASE=" + s.dir, "RABBITMQ_MNESIA_BASE=" + s.dir,
		"RABBITMQ_CONFIG_FILE=" + s.filePath("rabbitmq.conf"), "RABBITMQ_ADVANCED_CONFIG_FILE=" + s.filePath("advanced.config"),
		"RABBITMQ_ENABLED_PLUGINS_FILE=" + s.filePath("enabled_plugins"), "RABBITMQ_CONF_ENV_FILE=" + s.filePath("absent"),
	}
	if s.epmd, err = child.Start(child.Spec{Path: filepath.Join(s.erlangBin, "epmd"), Args: []string{"-address", "127.0.0.1", "-port", epmdPort}}); err != nil {
		return nil, err
	}
	err = s.epmd.WaitUntil(ctx, func(context.Context) error {
		socket, err := net.Dial("tcp", child.FormatLoopbackAddr(epmdPort))
		if err != nil {
			return err
		}
		return socket.Close()
	})
	if err != nil {
		return nil, err
	}
	return s, s.Restart(ctx)
}

// findServer prefers the RabbitMQ 4 that scripts/install.sh takes from conda-forge. erlangBin is the directory of its
// Erlang, or empty if that is on PATH.
func findServer(ctx context.Context) (path, erlangBin string, err error) {
	const name = "rabbitmq-server"
	path, findErr := child.Program{Name: name, Globs: []string{debianBin}}.Find(ctx)
	root, err := child.FindProjectRoot()
	if err != nil {
		return "", "", err
	}
	prefix := filepath.Join(root, ".cache", "conda")
	if conda, err := filepath.EvalSymlinks(filepath.Join(prefix, "lib", "rabbitmq", "sbin", name)); err == nil {
		return conda, filepath.Join(prefix, "lib", "erlang", "bin"), nil
	}
	if debian, err := filepath.EvalSymlinks(filepath.Join(debianBin, name)); err == nil {
		return debian, "", nil
	}
	return path, "", findErr
}

func (s *Server) filePath(name string) string { return filepath.Join(s.dir, name) }

func (s *Server) writeFiles(options Options) error {
	// The standard library's test certificate is valid for loopback.
	tlsServer := httptest.NewTLSServer(nil)
	tlsServer.Close()
	s.Certificate = tlsServer.Certificate()
	key, err := x509.MarshalPKCS8PrivateKey(tlsServer.TLS.Certificates[0].PrivateKey)
	if err != nil {
		return err
	}
	settings := []string{
		"listeners.tcp.1 = " + s.Addr, "listeners.ssl.1 = " + s.TLSAddr,
		"ssl_options.certfile = " + s.filePath("certificate.pem"), "ssl_options.keyfile = " + s.filePath("key.pem"),
	}
	advanced := "[]."
	if options.ConsumerTimeout > 0 {
		settings = append(settings, fmt.Sprint("consumer_timeout = ", options.ConsumerTimeout.Milliseconds()))
		advanced = "[{rabbit, [{channel_tick_interval, 200}]}]." // The default check interval is one minute.
	}
	for name, content := range map[string][]byte{
		"certificate.pem": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate.Raw}),
		"key.pem":         pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
		"rabbitmq.conf":   []byte(strings.Join(settings, "\n")),
		"advanced.config": []byte(advanced),
		"enabled_plugins": []byte("[]."),
	} {
		err = errors.Join(err, os.WriteFile(s.filePath(name), append(content, '\n'), 0o600))
	}
	return err
}

// URL returns the guest user's AMQP URL for addr, which is Addr or a proxy's address.
func URL(addr string) string { return "amqp://guest:guest@" + addr + "/" }

// TLSURL returns the guest user's AMQP URL for TLSAddr.
func (s *Server) TLSURL() string { return "amqps://guest:guest@" + s.TLSAddr + "/" }

// Stop shuts the broker down gracefully.
func (s *Server) Stop(ctx context.Context) error {
	s.broker.Signal(syscall.SIGTERM)
	_, err := s.broker.Wait(ctx)
	return err
}

// Kill terminates the broker immediately, like a crash.
func (s *Server) Kill() {
	if s.broker != nil {
		s.broker.Kill()
	}
}

// Restart starts the broker again, after killing it if it still runs.
func (s *Server) Restart(ctx context.Context) (err error) {
	s.Kill()
	if s.broker, err = child.Start(s.spec); err != nil {
		return err
	}
	return s.broker.WaitUntil(ctx, func(context.Context) error {
		if !strings.Contains(s.broker.Output(), "Server startup complete") {
			return errors.New("RabbitMQ is still starting")
		}
		return nil
	})
}

// Close stops the broker and removes its data.
func (s *Server) Close() {
	s.Kill()
	if s.epmd != nil {
		s.epmd.Kill()
	}
	_ = os.RemoveAll(s.dir) // A leftover temporary directory is harmless.
}
