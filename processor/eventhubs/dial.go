package eventhubs

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2"
	"github.com/coder/websocket"

	"github.com/ehbilling/ehbilling/processor/eventhubs/amqpfilter"
)

// dialFunc is the SDK's NewWebSocketConn option. It accepts any connection, and is the only way to supply one.
type dialFunc = func(context.Context, azeventhubs.WebSocketConnParams) (net.Conn, error)

// newDialer returns a dialer of filtered connections. secret is the connection string, or empty with Entra.
func (h *hub) newDialer(secret string) dialFunc {
	host, isEmulator := h.namespace, false
	if parsed, err := azeventhubs.ParseConnectionString(secret); err == nil {
		host, isEmulator = parsed.FullyQualifiedNamespace, parsed.Emulator
	}
	return func(ctx context.Context, params azeventhubs.WebSocketConnParams) (conn net.Conn, err error) {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		switch {
		case h.config.WebSockets:
			conn, err = h.dialWebSocket(ctx, params.Host)
		case isEmulator:
			conn, err = new(net.Dialer).DialContext(ctx, "tcp", addDefaultPort(host, "5672"))
		default:
			conn, err = (&tls.Dialer{Config: h.config.TLS}).DialContext(ctx, "tcp", addDefaultPort(host, "5671"))
		}
		if err != nil {
			return nil, err
		}
		return amqpfilter.Wrap(conn, h.markReattached), nil
	}
}

func (h *hub) dialWebSocket(ctx context.Context, url string) (net.Conn, error) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: h.config.TLS.Clone()}
	defer transport.CloseIdleConnections()
	options := &websocket.DialOptions{Subprotocols: []string{"amqp"}, HTTPClient: &http.Client{Transport: transport}}
	socket, _, err := websocket.Dial(ctx, url, options) //nolint:bodyclose // Dial owns the body
	if err != nil {
		return nil, err
	}
	// The socket must outlive the call that happened to dial.
	return websocket.NetConn(context.WithoutCancel(ctx), socket, websocket.MessageBinary), nil
}

func addDefaultPort(host, port string) string {
	if _, _, err := net.SplitHostPort(host); err == nil {
		return host
	}
	return host + ":" + port
}
