package eventhubs

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/ehbilling/ehbilling/internal/blobmeta"
	"github.com/ehbilling/ehbilling/processor"
)

// storage provides the container's client, and recreates it when the secret changes.
type storage struct {
	setting string // the setting that supplied the account and its credential
	name    string
	secret  func() string // nil with a token credential
	options *container.ClientOptions

	mu           sync.Mutex
	clientSecret string
	client       *container.Client
}

// newStorage returns nil if there are no Blob settings.
func newStorage(config Config) (*storage, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = config.TLS.Clone()
	transport.MaxIdleConnsPerHost = 64 // concurrent claim requests reuse their connections
	s := &storage{name: config.Container, options: blobmeta.NewClientOptions()}
	s.options.Transport = &http.Client{Transport: transport}
	// Callers retry indefinitely, so the SDK retries only once.
	s.options.Retry = policy.RetryOptions{MaxRetries: 1, RetryDelay: 100 * time.Millisecond, MaxRetryDelay: time.Second}
	var err error
	switch {
	case config.BlobAccountURL != "":
		s.setting = "BLOB_ACCOUNT_URL"
		if config.Credential == nil {
			return nil, processor.NewSettingError(s.setting, "needs an Entra credential")
		}
		s.client, err = container.NewClient(strings.TrimSuffix(config.BlobAccountURL, "/")+"/"+s.name, config.Credential, s.options)
	case readSecret(config.BlobConnectionString) != "":
		s.setting, s.secret = "BLOB_CONNECTION_STRING", config.BlobConnectionString
		if s.getContainer() == nil {
			err = errors.New(blobSecretHint)
		}
	default:
		return nil, nil
	}
	if err != nil {
		return nil, processor.NewSettingError(s.setting, "%w", err)
	}
	return s, nil
}

func (s *storage) getContainer() *container.Client {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.secret == nil {
		return s.client
	}
	if secret := s.secret(); secret != s.clientSecret {
		s.clientSecret = secret
		// The Azure portal shows a signature with a leading question mark, and the SDK adds another.
		secret = strings.Replace(secret, "SharedAccessSignature=?", "SharedAccessSignature=", 1)
		// The error is discarded because it may quote the secret. After an invalid secret, the previous client
		// stays in use.
		if client, err := container.NewClientFromConnectionString(strings.TrimSpace(secret), s.name, s.options); err == nil {
			s.client = client
		}
	}
	return s.client
}

// probeStorage writes a blob and removes it, which also creates the container.
func (s *Source) probeStorage(ctx context.Context) error {
	return s.storage.wrapSettingError(s.claims.Probe(ctx))
}

// wrapSettingError adds the responsible setting to the error of a failed request.
func (s *storage) wrapSettingError(err error) error {
	if err == nil {
		return nil
	}
	if reply, ok := errors.AsType[*azcore.ResponseError](err); ok {
		switch reply.StatusCode {
		case http.StatusUnauthorized, http.StatusForbidden:
			if err := checkSASExpiry(s.setting, readSecret(s.secret)); err != nil {
				return err
			}
			return processor.NewSettingError(s.setting, "access to the container %q (EHBILLING_BLOB_CONTAINER) was refused; "+
				"check the key, or that the identity is a Storage Blob Data Contributor: %w", s.name, err)
		case http.StatusBadRequest, http.StatusNotFound:
			return processor.NewSettingError(s.setting, "the account or its container %q (EHBILLING_BLOB_CONTAINER) cannot be used: %w", s.name, err)
		}
	}
	return addSettingHint(s.setting, err)
}
