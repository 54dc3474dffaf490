package azurite_test

import (
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/azurite"
	"github.com/ehbilling/ehbilling/test/child"
)

func TestMain(m *testing.M) { child.Main(m) }

func TestContainersAreIsolated(t *testing.T) {
	first, second := azurite.New(t), azurite.New(t)
	_, err := first.Client.NewBlockBlobClient("ownership/0").UploadBuffer(t.Context(), nil,
		&blockblob.UploadBufferOptions{Metadata: map[string]*string{"ownerid": new("pod-a")}})
	require.NoError(t, err)

	blobs, err := first.Metadata(t.Context(), "ownership/")
	require.NoError(t, err)
	require.Equal(t, map[string]map[string]string{"0": {"ownerid": "pod-a"}}, blobs)
	blobs, err = second.Metadata(t.Context(), "")
	require.NoError(t, err)
	require.Empty(t, blobs)
}
