package entra_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/internal/entra"
	"github.com/ehbilling/ehbilling/test/authority"
)

func newIdentity(t *testing.T, server *authority.Authority) *entra.Identity {
	t.Helper()
	identity, err := entra.New(server.Environ(), server.Client())
	require.NoError(t, err)
	return identity
}

func TestDatabaseTokenIsCachedUntilItIsAboutToExpire(t *testing.T) {
	for lifetime, issued := range map[time.Duration]int64{time.Hour: 1, time.Minute: 2} {
		server := authority.New(t, lifetime)
		identity := newIdentity(t, server)
		for range 2 {
			password, err := identity.PostgresPassword(t.Context())
			require.NoError(t, err)
			require.Equal(t, authority.Token("ossrdbms-aad.database.windows.net"), password)
		}
		require.Equal(t, issued, server.Issued.Load())
	}
}

func TestAuthenticationErrorHasEntrasReasonAndNoToken(t *testing.T) {
	server := authority.New(t, time.Hour)
	require.NoError(t, os.WriteFile(server.TokenFile, []byte("another-pods-token"), 0o600))
	_, err := newIdentity(t, server).PostgresPassword(t.Context())
	require.ErrorContains(t, err, "no matching federated identity")
	require.NotContains(t, err.Error(), "another-pods-token")
}

func TestMissingWorkloadIdentityErrorNamesTheLabel(t *testing.T) {
	_, err := entra.New([]string{"KUBERNETES_SERVICE_HOST=127.0.0.1"}, nil)
	require.ErrorContains(t, err, "azure.workload.identity/use=true")
}

func TestAzureCLIRunsOncePerScopeUntilTheTokenIsAboutToExpire(t *testing.T) {
	for lifetime, runCount := range map[time.Duration]int{time.Hour: 2, time.Minute: 6} {
		directory := t.TempDir()
		script := fmt.Sprintf("#!/bin/sh\necho >>%s/runs\necho '{\"accessToken\":\"token\",\"expires_on\":%d}'\n", directory, time.Now().Add(lifetime).Unix())
		require.NoError(t, os.WriteFile(directory+"/az", []byte(script), 0o700))
		t.Setenv("PATH", directory+":"+os.Getenv("PATH"))
		identity, err := entra.New(nil, nil)
		require.NoError(t, err)
		for range 3 {
			_, err = identity.PostgresPassword(t.Context())
			require.NoError(t, err)
			_, err = identity.GetToken(t.Context(), policy.TokenRequestOptions{Scopes: []string{"https://eventhubs.azure.net/.default"}})
			require.NoError(t, err)
		}
		runs, err := os.ReadFile(directory + "/runs")
		require.NoError(t, err)
		require.Len(t, runs, runCount)
	}
}
