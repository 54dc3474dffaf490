package cli

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/service"
	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/authority"
	"github.com/ehbilling/ehbilling/test/stack"
)

func TestInstanceChargesWithOnlyAWorkloadIdentity(t *testing.T) {
	t.Parallel()
	env := stack.New(t, stack.Config{Partitions: 1})
	entra := authority.New(t, time.Hour)
	sockets := env.Hub.ServeWebSockets()
	t.Cleanup(sockets.Close)
	env.RequireNoError(env.Hub.AcceptTokens(t.Context(), authority.Token("eventhubs.azure.net")))
	env.RequireNoError(env.Database.Exec(t.Context(),
		"CREATE ROLE workload SUPERUSER LOGIN PASSWORD '"+authority.Token("ossrdbms-aad.database.windows.net")+"'",
		`DO $$ BEGIN EXECUTE format($q$COPY (VALUES ('host all workload all scram-sha-256'), ('host all all all trust')) TO %L$q$,
			current_setting('hba_file')); END $$`,
		"SELECT pg_reload_conf()"))

	trusted := filepath.Join(t.TempDir(), "trusted.pem")
	require.NoError(t, os.WriteFile(trusted,
		slices.Concat(sockets.CertificatePEM, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: entra.Certificate().Raw})), 0o600))
	env.Env = append(entra.Environ(), "SSL_CERT_FILE="+trusted)
	env.StartInstance("a", stack.Settings{
		"EVENTHUB_CONNECTION_STRING": "", "EVENTHUB_NAMESPACE": sockets.Addr, "EVENTHUB_NAME": "billing", "EVENTHUB_WEBSOCKETS": "true",
		"BLOB_CONNECTION_STRING": "", "BLOB_ACCOUNT_URL": startTokenProxy(t, env),
		"DATABASE_URL": replaceRole(t, env.Database.URL(), "workload"), "DATABASE_AUTH": "entra",
	})
	env.Publish(stack.NewUsage("cus_ada", 1250))
	env.WaitForStates(map[string]int{"succeeded": 1})
	require.Equal(t, 1, env.Stripe.PaymentCount())

	wrongPassword := shell{"DATABASE_URL=" + replaceRole(t, env.Database.URL(), "workload")}.requireExit(t, exitUsage, "migrate")
	require.Regexp(t, `(?s)EHBILLING_DATABASE_URL.*password`, wrongPassword)
	require.NotContains(t, wrongPassword, "hunter2")
}

// startTokenProxy starts a proxy to Azurite that accepts only the authority's token, and returns the account's
// URL.
func startTokenProxy(t *testing.T, env *stack.Environment) string {
	t.Helper()
	account, err := service.NewClientFromConnectionString(env.Container.Server.ConnectionString(), nil)
	require.NoError(t, err)
	signed, err := account.GetSASURL(sas.AccountResourceTypes{Service: true, Container: true, Object: true},
		sas.AccountPermissions{Read: true, Write: true, Delete: true, List: true, Create: true}, time.Now().Add(time.Hour), nil)
	require.NoError(t, err)
	azurite, err := url.Parse(signed)
	require.NoError(t, err)
	accountPath := strings.TrimSuffix(azurite.Path, "/")
	azurite.Path = ""
	forward := httputil.NewSingleHostReverseProxy(azurite)
	server := httptest.NewTLSServer(http.HandlerFunc(func(response http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+authority.Token("storage.azure.com") {
			response.WriteHeader(http.StatusForbidden)
			return
		}
		r.Header.Del("Authorization")
		forward.ServeHTTP(response, r)
	}))
	t.Cleanup(server.Close)
	return server.URL + accountPath
}
