// Package azurite runs Microsoft's Blob Storage emulator, in memory and with its telemetry off.
package azurite

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"os"
	"regexp"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/internal/blobmeta"
	"github.com/ehbilling/ehbilling/test/child"
)

const account = "local"

var listenAddrPattern = regexp.MustCompile(`listens on http://(\S+)\s`)

// Server is one Azurite with one storage account.
type Server struct {
	addr, key, dir string
	process        *child.Process
	containerCount atomic.Int64
}

// Start starts an empty Azurite.
func Start(ctx context.Context) (*Server, error) {
	spec, err := child.NewNodeSpec(ctx, "node_modules/azurite/dist/src/blob/main.js", "--blobHost", "127.0.0.1", "--blobPort", "0",
		"--inMemoryPersistence", "--silent", "--disableTelemetry")
	if err != nil {
		return nil, err
	}
	s := &Server{key: base64.StdEncoding.EncodeToString([]byte(rand.Text()))}
	if s.dir, err = os.MkdirTemp("", "ehbilling-azurite-"); err != nil {
		return nil, err
	}
	spec.Dir, spec.Env = s.dir, append(os.Environ(), "AZURITE_ACCOUNTS="+account+":"+s.key)
	if s.process, err = child.Start(spec); err == nil {
		// One thread serves every parallel test, so with an equal share of a busy machine its requests time out. Only root may do this.
		_ = syscall.Setpriority(syscall.PRIO_PROCESS, s.process.PID(), -10)
		s.addr, err = s.process.WaitForOutput(ctx, listenAddrPattern)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Addr is the host and port.
func (s *Server) Addr() string { return s.addr }

// ConnectionString returns a connection string that connects to Azurite directly.
func (s *Server) ConnectionString() string { return s.ConnectionStringVia(s.addr) }

// ConnectionStringVia returns a connection string that connects through the proxy at addr.
func (s *Server) ConnectionStringVia(addr string) string {
	return fmt.Sprintf("DefaultEndpointsProtocol=http;AccountName=%[1]s;AccountKey=%[2]s;BlobEndpoint=http://%[3]s/%[1]s", account, s.key, addr)
}

// Close stops Azurite and discards all blobs.
func (s *Server) Close() {
	if s.process != nil {
		s.process.Kill()
	}
	_ = os.RemoveAll(s.dir)
}

// Container is one blob container.
type Container struct {
	Server *Server
	Name   string
	Client *container.Client
}

// CreateContainer creates an empty container with a new name.
func (s *Server) CreateContainer(ctx context.Context) (*Container, error) {
	c := &Container{Server: s, Name: fmt.Sprintf("checkpoints%d", s.containerCount.Add(1))}
	var err error
	if c.Client, err = container.NewClientFromConnectionString(s.ConnectionString(), c.Name, blobmeta.NewClientOptions()); err != nil {
		return nil, err
	}
	if _, err := c.Client.Create(ctx, nil); err != nil {
		return nil, fmt.Errorf("create container %s: %w", c.Name, err)
	}
	return c, nil
}

// Metadata returns the metadata of each blob under prefix, keyed by the blob name without prefix.
func (c *Container) Metadata(ctx context.Context, prefix string) (map[string]map[string]string, error) {
	blobs := map[string]map[string]string{}
	pager := c.Client.NewListBlobsFlatPager(&container.ListBlobsFlatOptions{
		Prefix: &prefix, Include: container.ListBlobsInclude{Metadata: true},
	})
	for pager.More() {
		page, err := pager.NextPage(ctx)
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", prefix, err)
		}
		for _, blob := range page.Segment.BlobItems {
			metadata := map[string]string{}
			for key, value := range blob.Metadata {
				if value == nil { // The SDK returns nil for an empty value.
					value = new("")
				}
				metadata[key] = *value
			}
			blobs[(*blob.Name)[len(prefix):]] = metadata
		}
	}
	return blobs, nil
}

var shared = child.GetShared(Start)

// Shared returns the Azurite that the tests of this process share. See child.Main.
func Shared(t testing.TB) *Server {
	t.Helper()
	return shared(t)
}

// New creates an empty container on the shared Azurite.
func New(t testing.TB) *Container {
	t.Helper()
	c, err := Shared(t).CreateContainer(t.Context())
	require.NoError(t, err)
	return c
}
