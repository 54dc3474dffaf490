package netfault_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/netfault"
)

// startServer starts a server that responds with name and counts its requests.
func startServer(t *testing.T, name string) (addr string, requestCount *atomic.Int64) {
	requestCount = new(atomic.Int64)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requestCount.Add(1)
		_, _ = io.WriteString(w, name)
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String(), requestCount
}

// sendGet uses a new connection, on which net/http never retries.
func sendGet(addr, path string, timeout time.Duration) (string, error) {
	client := http.Client{Timeout: timeout, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + addr + path)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	return response.Status[:3] + string(body), err
}

func requireResponse(t *testing.T, addr, path, expected string) {
	t.Helper()
	actual, err := sendGet(addr, path, time.Minute)
	require.NoError(t, err)
	require.Equal(t, expected, actual)
}

func requireNoResponse(t *testing.T, addr, path string, timeout time.Duration) {
	t.Helper()
	_, err := sendGet(addr, path, timeout)
	require.Error(t, err)
}

func TestTCPFaultsCanBeEnabledAndDisabled(t *testing.T) {
	first, requestCount := startServer(t, "first")
	second, _ := startServer(t, "second")
	proxy := netfault.New(t, first)

	dropped := proxy.DropReply("/commit")
	requireResponse(t, proxy.Addr(), "/", "200first")
	requireNoResponse(t, proxy.Addr(), "/commit", time.Minute)
	<-dropped
	require.EqualValues(t, 2, requestCount.Load())

	proxy.SetDown(true)
	requireNoResponse(t, proxy.Addr(), "/", time.Minute)
	proxy.SetDown(false)
	proxy.SetBlackHole(true)
	requireNoResponse(t, proxy.Addr(), "/", 50*time.Millisecond)
	require.EqualValues(t, 2, requestCount.Load())
	proxy.SetBlackHole(false)

	proxy.SetTarget(second)
	proxy.SetDelay(20 * time.Millisecond)
	startTime := time.Now()
	requireResponse(t, proxy.Addr(), "/", "200second")
	require.GreaterOrEqual(t, time.Since(startTime), 40*time.Millisecond)
}

func TestHTTPFaultsApplyOnlyToMatchingRequests(t *testing.T) {
	addr, requestCount := startServer(t, "blob")
	proxy := netfault.NewHTTP(t, addr)
	proxy.FailNext(1, netfault.Match{URL: "comp=list"}, netfault.Status(http.StatusServiceUnavailable))
	proxy.Fail(netfault.Match{URL: "/lost"}, netfault.LoseReply)
	removeRule := proxy.Fail(netfault.Match{Method: http.MethodGet, URL: "/$default/"}, netfault.Hang)

	requireResponse(t, proxy.Addr(), "/?comp=list", "503")
	requireResponse(t, proxy.Addr(), "/?comp=list", "200blob")
	requireNoResponse(t, proxy.Addr(), "/lost", time.Minute)
	requireNoResponse(t, proxy.Addr(), "/%24default/0", 50*time.Millisecond)
	require.EqualValues(t, 2, requestCount.Load())
	removeRule()
	requireResponse(t, proxy.Addr(), "/%24default/0", "200blob")
	require.Equal(t, 2, proxy.Count(netfault.Match{URL: "comp=list"}))
}
