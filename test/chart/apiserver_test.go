package chart

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/child"
)

// An apiServer is a real kube-apiserver on loopback, with no nodes or controllers.
type apiServer struct {
	url, token string
	client     *http.Client
	helmFlags  []string
}

func startAPIServer(t *testing.T) *apiServer {
	t.Helper()
	dir := t.TempDir()
	etcd, peer, port := "http://"+child.FormatLoopbackAddr(findFreePort(t)), "http://"+child.FormatLoopbackAddr(findFreePort(t)), findFreePort(t)
	startProcess(t, child.Spec{Path: findProgram(t, "etcd"), Env: []string{}, Args: []string{
		"--data-dir=" + dir + "/etcd", "--listen-client-urls=" + etcd, "--advertise-client-urls=" + etcd,
		"--listen-peer-urls=" + peer, "--initial-advertise-peer-urls=" + peer, "--initial-cluster=default=" + peer,
	}})

	certificate := newSelfSignedCertificate(t)
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	require.NoError(t, err)
	keyFile := writeFile(t, dir, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	certificateFile := writeFile(t, dir, "certificate.pem", encodeCertificatePEM(certificate))
	roots := x509.NewCertPool()
	roots.AddCert(certificate.Leaf)

	s := &apiServer{
		url: "https://" + child.FormatLoopbackAddr(port), token: rand.Text(),
		client: &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS13}}},
	}
	s.helmFlags = []string{"--kube-apiserver", s.url, "--kube-token", s.token, "--kube-ca-file", certificateFile}
	server := startProcess(t, child.Spec{Path: findProgram(t, "kube-apiserver"), Env: []string{}, Args: []string{
		"--bind-address=127.0.0.1", "--secure-port=" + port, "--etcd-servers=" + etcd,
		// The server accepts a loopback advertise address only if the endpoint reconciler is disabled.
		"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
		"--tls-cert-file=" + certificateFile, "--tls-private-key-file=" + keyFile,
		"--service-account-key-file=" + certificateFile, "--service-account-signing-key-file=" + keyFile,
		"--service-account-issuer=" + s.url, "--service-cluster-ip-range=10.0.0.0/24",
		"--token-auth-file=" + writeFile(t, dir, "tokens.csv", s.token+",test,test,system:masters\n"),
	}})
	require.NoError(t, server.WaitUntil(t.Context(), func(ctx context.Context) error {
		return s.request(ctx, http.MethodGet, "/readyz", "")
	}))
	return s
}

// create rejects unknown fields, and treats a warning as an error.
func (s *apiServer) create(ctx context.Context, collection, object string) error {
	return s.request(ctx, http.MethodPost, collection+"?fieldValidation=Strict", object)
}

func (s *apiServer) request(ctx context.Context, method, path, body string) error {
	request, err := http.NewRequestWithContext(ctx, method, s.url+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+s.token)
	request.Header.Set("Content-Type", "application/yaml")
	response, err := s.client.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	reply, err := io.ReadAll(response.Body)
	if warning := response.Header.Get("Warning"); response.StatusCode >= http.StatusMultipleChoices || warning != "" {
		return fmt.Errorf("%s %s: %s %s: %s", method, path, response.Status, warning, reply)
	}
	return err
}

func startProcess(t *testing.T, spec child.Spec) *child.Process {
	t.Helper()
	process, err := child.Start(spec)
	require.NoError(t, err)
	t.Cleanup(process.Kill)
	return process
}

func findFreePort(t *testing.T) string {
	t.Helper()
	port, err := child.FindFreePort()
	require.NoError(t, err)
	return port
}

func newSelfSignedCertificate(t *testing.T) tls.Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	fields := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der, err := x509.CreateCertificate(rand.Reader, fields, fields, key.Public(), key)
	require.NoError(t, err)
	leaf, err := x509.ParseCertificate(der)
	require.NoError(t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}

func encodeCertificatePEM(certificate tls.Certificate) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Leaf.Raw}))
}
