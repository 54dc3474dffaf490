// Package entra authenticates with Microsoft Entra ID without a stored secret.
//
// Invariant: the identity is the Kubernetes workload identity if there is one, and outside Kubernetes the user of
// `az login`. There is no credential chain, so a pod never uses its node's managed identity.
package entra

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
)

const publicPostgresScope = "https://ossrdbms-aad.database.windows.net/.default"

// National clouds issue database tokens for another audience.
var postgresScopes = map[string]string{
	cloud.AzureGovernment.ActiveDirectoryAuthorityHost: "https://ossrdbms-aad.database.usgovcloudapi.net/.default",
	cloud.AzureChina.ActiveDirectoryAuthorityHost:      "https://ossrdbms-aad.database.chinacloudapi.cn/.default",
}

// Identity is a credential for Event Hubs and Blob Storage, and a source of passwords for PostgreSQL.
type Identity struct {
	azcore.TokenCredential
	postgresScope string
}

// New reads the AZURE_ variables that the workload identity webhook sets in a pod. It sends no request. A nil
// transport selects the SDK's default.
func New(environ []string, transport policy.Transporter) (*Identity, error) {
	variables := map[string]string{}
	for _, pair := range environ {
		name, value, _ := strings.Cut(pair, "=")
		variables[name] = strings.TrimSpace(value)
	}
	authority := variables["AZURE_AUTHORITY_HOST"]
	identity := &Identity{postgresScope: cmp.Or(postgresScopes[strings.TrimSuffix(authority, "/")+"/"], publicPostgresScope)}

	var err error
	switch tokenFile := variables["AZURE_FEDERATED_TOKEN_FILE"]; {
	case tokenFile != "":
		identity.TokenCredential, err = azidentity.NewWorkloadIdentityCredential(&azidentity.WorkloadIdentityCredentialOptions{
			ClientID:      variables["AZURE_CLIENT_ID"],
			TenantID:      variables["AZURE_TENANT_ID"],
			TokenFilePath: tokenFile,
			Cloud:         cloud.Configuration{ActiveDirectoryAuthorityHost: authority},
			Transport:     transport,
			// The cluster configures the authority, so instance discovery would only add a dependency on the
			// public cloud.
			DisableInstanceDiscovery: true,
		})
	case variables["KUBERNETES_SERVICE_HOST"] != "":
		err = errNoWorkloadIdentity
	default:
		var cli *azidentity.AzureCLICredential
		cli, err = azidentity.NewAzureCLICredential(nil)
		identity.TokenCredential = newTokenCache(cli)
	}
	if err != nil {
		return nil, fmt.Errorf("sign in with Entra: %w", err)
	}
	return identity, nil
}

var errNoWorkloadIdentity = errors.New("this pod has no workload identity (AZURE_FEDERATED_TOKEN_FILE is not set): " +
	"label it azure.workload.identity/use=true and give its service account a client id")

// PostgresPassword returns a token that is valid now. Call it for each new
// connection: the token is cached, and renewed in time.
func (i *Identity) PostgresPassword(ctx context.Context) (string, error) {
	token, err := i.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{i.postgresScope}})
	if err != nil {
		return "", fmt.Errorf("get an Entra token for PostgreSQL: %w", err)
	}
	return token.Token, nil
}
