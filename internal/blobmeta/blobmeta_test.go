package blobmeta_test

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/internal/blobmeta"
	"github.com/ehbilling/ehbilling/test/azurite"
	"github.com/ehbilling/ehbilling/test/child"
	"github.com/ehbilling/ehbilling/test/netfault"
)

func TestMain(m *testing.M) { child.Main(m) }

var (
	errConflict = errors.New("conflict")
	noRetries   = &container.ClientOptions{Retry: policy.RetryOptions{MaxRetries: -1}, PerCallPolicies: blobmeta.NewClientOptions().PerCallPolicies}
)

func newDir(t *testing.T) (*blobmeta.Dir, *netfault.HTTPProxy) {
	server := azurite.Shared(t)
	proxy := netfault.NewHTTP(t, server.Addr())
	client, err := container.NewClientFromConnectionString(server.ConnectionStringVia(proxy.Addr()), azurite.New(t).Name+"-missing", noRetries)
	require.NoError(t, err)
	return blobmeta.New(func() *container.Client { return client }, "Namespace", "Hub", "$Default"), proxy
}

func TestSwapIsConditionalAndETagsAreNormalized(t *testing.T) {
	dir, _ := newDir(t)
	swap := func(etag string) (string, error) {
		return dir.Swap(t.Context(), "a/0", etag, map[string]string{"ownerid": "x"}, errConflict)
	}
	first, err := swap("")
	require.NoError(t, err)
	second, err := swap(first)
	require.NoError(t, err)
	for _, stale := range []string{"", first} {
		_, err = swap(stale)
		require.ErrorIs(t, err, errConflict)
	}
	fetched, err := dir.Get(t.Context(), "a/0")
	require.NoError(t, err)
	listed, err := dir.List(t.Context(), "a/")
	require.NoError(t, err)
	for _, blob := range []blobmeta.Blob{fetched, listed["0"]} {
		require.Equal(t, second, blob.ETag)
		require.Equal(t, map[string]string{"ownerid": "x"}, blob.Metadata)
	}
	require.NoError(t, dir.Delete(t.Context(), "a/0"))
	_, err = swap(second)
	require.ErrorIs(t, err, errConflict)
}

// Azurite has neither empty pages nor a clock of its own, so the proxy supplies these responses.
func TestListingFollowsEmptyPagesAndAgesByTheServicesClock(t *testing.T) {
	dir, proxy := newDir(t)
	proxy.Fail(netfault.Match{URL: "comp=list"}, func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		marker, blob := r.URL.Query().Get("marker")+"m", ""
		if marker == "mmm" {
			marker, blob = "", `<Blob><Name>namespace/hub/$default/a/0</Name><Properties>
				<Last-Modified>Sat, 01 Jan 2000 00:00:00 GMT</Last-Modified><Etag>0x1</Etag></Properties></Blob>`
		}
		w.Header().Set("Date", "Sat, 01 Jan 2000 00:00:30 GMT")
		_, _ = fmt.Fprintf(w, `<EnumerationResults><Blobs>%s</Blobs><NextMarker>%s</NextMarker></EnumerationResults>`, blob, marker)
	})
	listed, err := dir.List(t.Context(), "a/")
	require.NoError(t, err)
	require.Equal(t, 29*time.Second, listed["0"].Age)
}

func TestErrorsOmitTheSASSignature(t *testing.T) {
	proxy := netfault.NewHTTP(t, azurite.Shared(t).Addr())
	client, err := container.NewClientWithNoCredential("http://"+proxy.Addr()+"/account/container?sig=hunter2", noRetries)
	require.NoError(t, err)
	dir := blobmeta.New(func() *container.Client { return client }, "n", "h", "g")
	for _, fault := range []netfault.Fault{netfault.Status(503), netfault.LoseReply} {
		removeFault := proxy.Fail(netfault.Match{}, fault)
		err := dir.Put(t.Context(), "a", nil)
		require.ErrorContains(t, err, "blob storage: write a: ")
		require.NotContains(t, err.Error(), "hunter2")
		removeFault()
	}
}
