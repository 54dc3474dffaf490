package netfault

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Match selects requests. Its zero value matches every request.
type Match struct {
	Method string
	// URL is a substring of the path and query, unescaped: "/checkpoint/", "comp=list".
	URL string
}

// matches reports whether m selects request, which holds the request's method and full URL.
func (m Match) matches(request Match) bool {
	return (m.Method == "" || m.Method == request.Method) && strings.Contains(request.URL, m.URL)
}

// Fault handles a request instead of the server, and may forward it to server.
type Fault func(w http.ResponseWriter, r *http.Request, server http.Handler)

// Status responds with code and does not forward the request.
func Status(code int) Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(code) }
}

// Delay forwards a request after delay.
func Delay(delay time.Duration) Fault {
	return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		receive(r.Context(), time.After(delay))
		server.ServeHTTP(w, r)
	}
}

// Hang is a Fault that sends no response and blocks until the client disconnects.
func Hang(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
	_, _ = io.Copy(io.Discard, r.Body) // Until the body is read, net/http does not detect a disconnect.
	<-r.Context().Done()
}

// LoseReply is a Fault that forwards the request, then closes the connection without a response.
func LoseReply(_ http.ResponseWriter, r *http.Request, server http.Handler) {
	server.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

// HTTPProxy forwards and counts requests, such as those to Blob Storage, and fails chosen ones.
type HTTPProxy struct {
	server    *httptest.Server
	transport http.Transport

	mu            sync.Mutex // guards rules and requestCounts
	rules         []*rule
	requestCounts map[Match]int
}

type rule struct {
	match     Match
	fault     Fault
	remaining int // negative means unlimited
}

// StartHTTP starts a proxy to a host and port.
func StartHTTP(target string) *HTTPProxy {
	p := &HTTPProxy{requestCounts: map[Match]int{}, transport: http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Second}}
	server := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", target },
		Transport: &p.transport,
		ErrorLog:  log.New(io.Discard, "", 0), // Clients are killed mid-request on purpose.
	}
	p.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if fault := p.recordRequest(r); fault != nil {
			fault(w, r, server)
			return
		}
		server.ServeHTTP(w, r)
	}))
	return p
}

// NewHTTP starts a proxy for one test.
func NewHTTP(t testing.TB, target string) *HTTPProxy {
	p := StartHTTP(target)
	t.Cleanup(p.Close)
	return p
}

// Addr is the host and port for clients.
func (p *HTTPProxy) Addr() string { return p.server.Listener.Addr().String() }

// Close stops the proxy and its connections.
func (p *HTTPProxy) Close() {
	_ = p.server.Listener.Close() // Close the listener first, or a retried request could hang on a new connection.
	p.server.CloseClientConnections()
	p.server.Close()
	p.transport.CloseIdleConnections()
}

// Fail applies a fault to every matching request, until removeRule is called.
func (p *HTTPProxy) Fail(match Match, fault Fault) (removeRule func()) {
	return p.FailNext(-1, match, fault)
}

// FailNext applies a fault to the next count matching requests. If several rules match, the oldest applies.
func (p *HTTPProxy) FailNext(count int, match Match, fault Fault) (removeRule func()) {
	added := &rule{match, fault, count}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rules = append(p.rules, added)
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		added.remaining = 0
	}
}

// Count returns the number of matching requests received, including failed ones.
func (p *HTTPProxy) Count(match Match) (count int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for request, requestCount := range p.requestCounts {
		if match.matches(request) {
			count += requestCount
		}
	}
	return count
}

func (p *HTTPProxy) recordRequest(r *http.Request) Fault {
	query, _ := url.QueryUnescape(r.URL.RawQuery)
	request := Match{Method: r.Method, URL: r.URL.Path + "?" + query}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requestCounts[request]++
	i := slices.IndexFunc(p.rules, func(r *rule) bool { return r.remaining != 0 && r.match.matches(request) })
	if i < 0 {
		return nil
	}
	p.rules[i].remaining--
	return p.rules[i].fault
}
