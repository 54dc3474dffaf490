package eventhubs

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2"

	"github.com/ehbilling/ehbilling/processor"
)

// closeTimeout limits the wait for a peer that may be unreachable.
const closeTimeout = 2 * time.Second

// retryOptions return the underlying error quickly, because callers retry. With no retries at all, the SDK's token
// renewal would busy-loop while it fails.
var retryOptions = azeventhubs.RetryOptions{MaxRetries: 1, RetryDelay: 200 * time.Millisecond}

// hub is the connection to one event hub. It implements checkpoint.Log.
type hub struct {
	config          Config
	namespace, name string
	setting         string        // the setting that supplied the namespace and its credential
	propertyReads   chan struct{} // holds one element for each read in the last second
	credits         creditPool
	activeLinks     sync.Map // from a partition to its *link, once that has received an event

	mu         sync.Mutex
	client     *azeventhubs.ConsumerClient // nil until needed, and after discardClient
	secret     string                      // the connection string that client was created from
	replicated bool                        // as of the last Layout
	closed     bool
}

func newHub(config Config) (*hub, error) {
	h := &hub{config: config, name: config.Hub, propertyReads: make(chan struct{}, propertyReadsPerSecond)}
	if config.Namespace != "" {
		h.setting, h.namespace = "EVENTHUB_NAMESPACE", NamespaceHost(config.Namespace)
		if config.Credential == nil {
			return nil, processor.NewSettingError(h.setting, "needs an Entra credential")
		}
	} else {
		h.setting = "EVENTHUB_CONNECTION_STRING"
		parsed, err := azeventhubs.ParseConnectionString(readSecret(config.ConnectionString))
		if err != nil {
			return nil, h.redactSecretError(err)
		}
		h.namespace = parsed.FullyQualifiedNamespace
		if parsed.EntityPath != nil {
			h.name = *parsed.EntityPath
		}
	}
	return h, nil
}

// getHubArgument returns the hub name to pass to the SDK, which must be empty if the connection string has an
// EntityPath.
func (h *hub) getHubArgument(secret string) string {
	if parsed, err := azeventhubs.ParseConnectionString(secret); err == nil && parsed.EntityPath != nil {
		return ""
	}
	return h.name
}

// getConsumer returns the shared client. It replaces the client when the secret changes, because the SDK would
// keep signing tokens with the old key.
func (h *hub) getConsumer() (*azeventhubs.ConsumerClient, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return nil, net.ErrClosed
	}
	secret := readSecret(h.config.ConnectionString)
	if h.client != nil && secret == h.secret {
		return h.client, nil
	}
	client, err := h.newConsumer(secret)
	if err != nil {
		if h.client != nil {
			return h.client, nil // the previous secret may still work
		}
		return nil, err
	}
	h.dropClient()
	h.client, h.secret = client, secret
	return client, nil
}

func (h *hub) newConsumer(secret string) (*azeventhubs.ConsumerClient, error) {
	options := &azeventhubs.ConsumerClientOptions{
		ApplicationID: "ehbilling", InstanceID: h.config.InstanceID, RetryOptions: retryOptions,
		NewWebSocketConn: h.newDialer(secret),
	}
	if h.config.Namespace != "" {
		return azeventhubs.NewConsumerClient(h.namespace, h.name, h.config.Group, h.config.Credential, options)
	}
	client, err := azeventhubs.NewConsumerClientFromConnectionString(secret, h.getHubArgument(secret), h.config.Group, options)
	return client, h.redactSecretError(err)
}

func (h *hub) newProducer() (*azeventhubs.ProducerClient, error) {
	secret := readSecret(h.config.ConnectionString)
	options := &azeventhubs.ProducerClientOptions{
		ApplicationID: "ehbilling", NewWebSocketConn: h.newDialer(secret),
		RetryOptions: azeventhubs.RetryOptions{MaxRetries: 5, RetryDelay: 500 * time.Millisecond}, // outlasts throttling
	}
	if h.config.Namespace != "" {
		return azeventhubs.NewProducerClient(h.namespace, h.name, h.config.Credential, options)
	}
	client, err := azeventhubs.NewProducerClientFromConnectionString(secret, h.getHubArgument(secret), options)
	return client, h.redactSecretError(err)
}

func (h *hub) redactSecretError(err error) error {
	if err != nil {
		return errors.New("EHBILLING_" + h.setting + " has changed to an invalid connection string")
	}
	return nil
}

// discardClient closes an unresponsive client, which ends every call on it.
func (h *hub) discardClient(client *azeventhubs.ConsumerClient) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.client == client {
		h.dropClient()
	}
}

// dropClient closes the client in the background, because the SDK's Close waits for any dial in progress. The
// caller holds mu.
func (h *hub) dropClient() <-chan struct{} {
	client, done := h.client, make(chan struct{})
	h.client = nil
	go func() {
		defer close(done)
		if client != nil {
			_ = client.Close(context.Background()) // always nil
		}
	}()
	return done
}

func (h *hub) close(ctx context.Context) error {
	h.mu.Lock()
	h.closed = true
	done := h.dropClient()
	h.mu.Unlock()
	select {
	case <-done:
	case <-time.After(closeTimeout):
	case <-ctx.Done():
	}
	return nil
}
