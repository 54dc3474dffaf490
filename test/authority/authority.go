// Package authority is a loopback fake of Entra's token endpoint, as a
// pod's workload identity uses it. It has not been compared with Entra itself.
package authority

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const assertion = "the-pods-service-account-token"

// Authority exchanges one pod's service account token for access tokens.
type Authority struct {
	*httptest.Server
	// TokenFile holds the service account token.
	TokenFile string
	Issued    atomic.Int64
}

// Token returns the access token that the authority issues for resource, such as storage.azure.com.
func Token(resource string) string { return "token-for-" + resource }

// New starts an authority whose tokens expire after lifetime.
func New(t testing.TB, lifetime time.Duration) *Authority {
	t.Helper()
	mux := http.NewServeMux()
	a := &Authority{Server: httptest.NewTLSServer(mux), TokenFile: filepath.Join(t.TempDir(), "token")}
	t.Cleanup(a.Close)
	require.NoError(t, os.WriteFile(a.TokenFile, []byte(assertion), 0o600))

	mux.HandleFunc("GET /tenant/v2.0/.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `{"token_endpoint":"%[1]s/token","authorization_endpoint":"%[1]s/authorize","issuer":"%[1]s/v2.0"}`, a.URL+"/tenant")
	})
	mux.HandleFunc("POST /tenant/token", func(w http.ResponseWriter, r *http.Request) {
		firstScope, _, _ := strings.Cut(r.FormValue("scope"), " ")
		scope, err := url.Parse(firstScope)
		if err != nil || r.FormValue("client_assertion") != assertion || r.FormValue("client_id") != "client" {
			http.Error(w, `{"error":"invalid_client","error_description":"no matching federated identity"}`, http.StatusUnauthorized)
			return
		}
		a.Issued.Add(1)
		_, _ = fmt.Fprintf(w, `{"access_token":%q,"expires_in":%.0f}`, Token(scope.Host), lifetime.Seconds())
	})
	return a
}

// Environ returns the environment variables that the workload identity webhook injects into a pod.
func (a *Authority) Environ() []string {
	return []string{"AZURE_AUTHORITY_HOST=" + a.URL, "AZURE_TENANT_ID=tenant", "AZURE_CLIENT_ID=client", "AZURE_FEDERATED_TOKEN_FILE=" + a.TokenFile}
}
