package eventhubs_test

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/processor"
	"github.com/ehbilling/ehbilling/test/hub"
	"github.com/ehbilling/ehbilling/test/sourcetest"
)

func TestAMQPOverTLSVerifiesTheCertificate(t *testing.T) {
	f := newFixture(t, 1)
	certificates := httptest.NewTLSServer(nil) // its certificate is valid for loopback
	certificates.Close()
	listener := must(tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: certificates.TLS.Certificates}))
	t.Cleanup(func() { _ = listener.Close() })
	copyAndClose := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if server, err := net.Dial("tcp", f.hub.Addr); err == nil {
				go copyAndClose(client, server)
				go copyAndClose(server, client)
			}
		}
	}()
	secret := strings.TrimSuffix(hub.ConnectionString(listener.Addr().String(), f.hub.Key), ";UseDevelopmentEmulator=true")
	f.config.ConnectionString = sourcetest.NewSecret(secret)
	require.ErrorContains(t, f.newSource("").Check(t.Context())[0].Err, "certificate")

	f.config.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
	f.config.TLS.RootCAs.AddCert(certificates.Certificate())
	require.NoError(t, f.newSource("").Send(t.Context(), []processor.Message{{Body: []byte("event")}}))
	f.startInstance("a")
	f.requireSeenOnce("event")
}
