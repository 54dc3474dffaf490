package entra

import (
	"context"
	"fmt"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
)

// minTokenLifetime is the remaining lifetime below which a cached token is replaced.
const minTokenLifetime = 5 * time.Minute

// tokenCache wraps a credential that has no cache. The Azure CLI's credential starts a process for each token, and
// the Event Hubs SDK requests a token for each management call.
type tokenCache struct {
	credential azcore.TokenCredential
	lock       chan struct{} // a mutex whose acquisition a context can cancel
	tokens     map[string]azcore.AccessToken
}

func newTokenCache(credential azcore.TokenCredential) *tokenCache {
	return &tokenCache{credential, make(chan struct{}, 1), map[string]azcore.AccessToken{}}
}

func (c *tokenCache) GetToken(ctx context.Context, options policy.TokenRequestOptions) (azcore.AccessToken, error) {
	select {
	case c.lock <- struct{}{}:
		defer func() { <-c.lock }()
	case <-ctx.Done():
		return azcore.AccessToken{}, ctx.Err()
	}
	key := fmt.Sprint(options)
	if token := c.tokens[key]; time.Until(token.ExpiresOn) > minTokenLifetime {
		return token, nil
	}
	token, err := c.credential.GetToken(ctx, options)
	if err == nil {
		c.tokens[key] = token
	}
	return token, err
}
