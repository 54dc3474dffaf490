// Package hub is a local Event Hubs that speaks AMQP to the unmodified Azure
// SDKs and supports fault injection. The server, in server/, uses the rhea library.
//
// It follows what the SDKs' sources and Microsoft's documentation say of the
// service. It has not been compared with Azure itself.
package hub

import (
	"bytes"
	"context"
	"encoding/json/v2"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"testing"

	"github.com/ehbilling/ehbilling/test/child"
)

var listenAddrPattern = regexp.MustCompile(`control on (\S+)\s`)

// Server is one process that serves any number of hubs.
type Server struct {
	process *child.Process
	control string
	client  http.Client
}

// Start starts a server with no hubs.
func Start(ctx context.Context) (*Server, error) {
	spec, err := child.NewNodeSpec(ctx, "hub/server/main.js")
	if err != nil {
		return nil, err
	}
	s := &Server{client: http.Client{Transport: &http.Transport{}, Timeout: child.Timeout}}
	if s.process, err = child.Start(spec); err != nil {
		return nil, err
	}
	if s.control, err = s.process.WaitForOutput(ctx, listenAddrPattern); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close stops the serverand discards all hubs.
func (s *Server) Close() {
	s.client.CloseIdleConnections()
	s.process.Kill()
}

// callMethod calls a method of server/namespace.js on the hub at addr.
func callMethod[Result any](ctx context.Context, s *Server, addr, method string, args ...any) (result Result, err error) {
	body, err := json.Marshal(map[string]any{"hub": addr, "method": method, "args": args})
	if err != nil {
		return result, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+s.control, bytes.NewReader(body))
	if err != nil {
		return result, err
	}
	response, err := s.client.Do(request)
	if err != nil {
		return result, fmt.Errorf("local hub: %s: %w\n%s", method, err, s.process.Output())
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(response.Body)
		return result, fmt.Errorf("local hub: %s: %s", method, reason)
	}
	err = json.UnmarshalRead(response.Body, &result, json.MatchCaseInsensitiveNames(true))
	return result, err
}

var shared = child.GetShared(Start)

// Shared returns the server that the tests of this process share. See child.Main.
func Shared(t testing.TB) *Server {
	t.Helper()
	return shared(t)
}

// New creates an empty hub for this test on the shared server.
func New(t testing.TB, partitions int) *Hub {
	t.Helper()
	return child.StartForTest(t, func(ctx context.Context) (*Hub, error) { return Shared(t).CreateHub(ctx, partitions) })
}
