package console_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/internal/access"
)

// getStatusForHost opens no connection: host is only the Host header.
func (f *fixture) getStatusForHost(host, password string) int {
	f.t.Helper()
	r := httptest.NewRequest(http.MethodGet, "/charges", nil)
	r.Host = host
	r.SetBasicAuth("anyone", password)
	w := f.serveRequest(r)
	require.Contains(f.t, w.Header().Get("Content-Security-Policy"), "default-src 'none'")
	require.Equal(f.t, "no-store", w.Header().Get("Cache-Control"))
	require.Equal(f.t, w.Code == http.StatusUnauthorized, w.Header().Get("WWW-Authenticate") != "")
	return w.Code
}

func TestOnlyLoopbackHostsAreServedWithoutToken(t *testing.T) {
	t.Parallel()
	f := newEmptyFixture(t)
	for _, host := range []string{"localhost:8082", "LOCALHOST", "127.0.0.1:9000", "[::1]:8082"} {
		require.Equal(t, ok, f.getStatusForHost(host, ""), host)
	}
	for _, host := range []string{"other.example:8082", "localhost.other.example", "127.0.0.1.other.example", "0.0.0.0:8082", ""} {
		require.Equal(t, http.StatusForbidden, f.getStatusForHost(host, ""), host)
	}
	require.Equal(t, http.StatusMethodNotAllowed, f.serveRequest(httptest.NewRequest(http.MethodPost, "http://localhost/charges", nil)).Code)
}

func TestTokenIsRequiredForEveryHostAndCanBeRotated(t *testing.T) {
	t.Parallel()
	f := newEmptyFixture(t)
	token := "first-first-first"
	f.Guard = access.NewGuard(access.Config{ViewerToken: func() string { return token }})
	for _, host := range []string{"localhost:8082", "billing.example"} {
		require.Equal(t, ok, f.getStatusForHost(host, token))
		require.Equal(t, ok, f.getStatusForHost(host, token+"\n"), "as pasted")
		for _, wrong := range []string{"", token[1:], token + "x"} {
			require.Equal(t, http.StatusUnauthorized, f.getStatusForHost(host, wrong))
		}
	}
	f.requireStatus(http.StatusUnauthorized, "/?token="+token)
	token = "second-second-second"
	require.Equal(t, http.StatusUnauthorized, f.getStatusForHost("localhost", "first-first-first"))
	require.Equal(t, ok, f.getStatusForHost("localhost", token))
	token = ""
	require.Equal(t, http.StatusUnauthorized, f.getStatusForHost("localhost", ""))
}
