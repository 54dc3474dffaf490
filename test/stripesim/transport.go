package stripesim

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"syscall"
)

// MemoryURL is a base URL for use with [Sim.Client]. Port 0 cannot be connected to, so a client that lacks the
// in-memory transport fails instead of reaching a server.
const MemoryURL = "http://127.0.0.1:0"

// As returns a base URL whose requests are recorded with caller, such as an instance's name.
func As(baseURL, caller string) string {
	return baseURL + callerPrefix + url.PathEscape(caller)
}

const callerPrefix = "/as/"

// Serve listens on a free loopback port until Close, and returns the base URL.
func (s *Sim) Serve() string {
	server := httptest.NewServer(s)
	s.withLock(func() {
		s.baseURL = server.URL
		s.startWorker(func() {
			<-s.ctx.Done()
			server.Close()
		})
	})
	return server.URL
}

// ServeHTTP handles one request to the API, or to the bank's or Checkout's page. Processing continues if the client disconnects.
func (s *Sim) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if strings.HasPrefix(request.URL.Path, pagesPrefix) {
		s.servePage(w, request)
		return
	}
	c, err := parseCall(request)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	r := s.handleCall(c)
	if r == connectionReset {
		panic(http.ErrAbortHandler)
	}
	r.setHeaders(w.Header(), c)
	w.WriteHeader(r.status)
	_, _ = w.Write(r.body)
}

// Client returns an HTTP client that calls the simulator in memory, regardless of the URL's host.
func (s *Sim) Client() *http.Client {
	return &http.Client{Transport: s}
}

// RoundTrip handles one API request without a socket. Processing continues if the request's context is canceled.
func (s *Sim) RoundTrip(request *http.Request) (*http.Response, error) {
	c, err := parseCall(request)
	if err != nil {
		return nil, err
	}
	ctx := request.Context()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	replies := make(chan *reply, 1)
	s.withLock(func() {
		if !s.startWorker(func() { replies <- s.handleCall(c) }) {
			replies <- connectionReset
		}
	})
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case r := <-replies:
		if r == connectionReset {
			return nil, fmt.Errorf("read from Stripe: %w", syscall.ECONNRESET)
		}
		response := &http.Response{
			Status:        fmt.Sprintf("%d %s", r.status, http.StatusText(r.status)),
			StatusCode:    r.status,
			Header:        http.Header{},
			Body:          io.NopCloser(bytes.NewReader(r.body)),
			ContentLength: int64(len(r.body)),
			Request:       request,
		}
		r.setHeaders(response.Header, c)
		return response, nil
	}
}
