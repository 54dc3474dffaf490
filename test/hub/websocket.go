package hub

import (
	"context"
	"encoding/pem"
	"net"
	"net/http"
	"net/http/httptest"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2"
	"github.com/coder/websocket"

	"github.com/ehbilling/ehbilling/test/netfault"
)

// WebSockets serves a hub as Azure does on port 443: AMQP in WebSockets over TLS.
type WebSockets struct {
	// Addr is the namespace to give a client.
	Addr string
	// CertificatePEM is what the client must trust; a process reads it from SSL_CERT_FILE.
	CertificatePEM []byte
	key            string
	server         *httptest.Server
	cancel         context.CancelFunc
}

// ServeWebSockets opens a second port for the hub, on which plain AMQP does not work.
func (h *Hub) ServeWebSockets() *WebSockets {
	ctx, cancel := context.WithCancel(context.Background())
	mux := http.NewServeMux()
	mux.HandleFunc("GET /$servicebus/websocket", func(w http.ResponseWriter, r *http.Request) {
		socket, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"amqp"}})
		if err != nil {
			return // Accept has already written the error response.
		}
		if socket.Subprotocol() == "" {
			_ = socket.Close(websocket.StatusProtocolError, "the subprotocol must be amqp")
			return
		}
		netfault.Relay(ctx, websocket.NetConn(ctx, socket, websocket.MessageBinary), h.Addr)
	})
	server := httptest.NewTLSServer(mux)
	return &WebSockets{
		Addr:           server.Listener.Addr().String(),
		CertificatePEM: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
		key:            h.Key, server: server, cancel: cancel,
	}
}

// ConnectionString returns a connection string for this WebSocket port.
func (w *WebSockets) ConnectionString() string { return secureConnectionString(w.Addr, w.key) }

// Client is an HTTP client that trusts the certificate.
func (w *WebSockets) Client() *http.Client { return w.server.Client() }

// Dial serves as the SDK's NewWebSocketConn option.
func (w *WebSockets) Dial(ctx context.Context, params azeventhubs.WebSocketConnParams) (net.Conn, error) {
	//nolint:bodyclose // The library closes it.
	socket, _, err := websocket.Dial(ctx, params.Host, &websocket.DialOptions{HTTPClient: w.Client(), Subprotocols: []string{"amqp"}})
	if err != nil {
		return nil, err
	}
	return websocket.NetConn(context.WithoutCancel(ctx), socket, websocket.MessageBinary), nil
}

// Close closes the port and its connections.
func (w *WebSockets) Close() {
	w.cancel()
	w.server.Close()
}
