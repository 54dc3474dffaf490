package eventhubs_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2/checkpoints"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/test/hub"
)

// publishHistory publishes five events, of which another system has handled three.
func publishHistory(f *fixture) (offset string) {
	f.publish(2, 0)
	positions, err := f.hub.Publish(f.t.Context(), hub.Event{Body: []byte("handled last")})
	require.NoError(f.t, err)
	f.publish(2, 0)
	f.config.Start = checkpoint.Stored
	return positions[0].Offset
}

func TestTakeoverFromTheGoSDKAndBack(t *testing.T) {
	f := newFixture(t, 1)
	sdk, err := checkpoints.NewBlobStore(f.blobs.Client, nil)
	require.NoError(t, err)
	require.NoError(t, sdk.SetCheckpoint(t.Context(), azeventhubs.Checkpoint{
		FullyQualifiedNamespace: f.hub.Addr, EventHubName: hub.Name, ConsumerGroup: "$Default", PartitionID: "0",
		Offset: new(publishHistory(f)), SequenceNumber: new(int64(2)),
	}, nil))
	claims, err := sdk.ClaimOwnership(t.Context(), []azeventhubs.Ownership{{
		FullyQualifiedNamespace: f.hub.Addr, EventHubName: hub.Name, ConsumerGroup: "$Default", PartitionID: "0", OwnerID: "old-consumer",
	}}, nil)
	require.NoError(t, err)
	f.config.Group = "$DEFAULT"
	require.ErrorContains(t, f.startInstance("a").WaitForExit(t), `"old-consumer" is still reading`)

	claims[0].OwnerID = ""
	_, err = sdk.ClaimOwnership(t.Context(), claims, nil)
	require.NoError(t, err)
	p := f.startInstance("a")
	f.requireCheckpoints("4")
	f.requireSeenOnce(f.sent[2:]...)

	stored, err := sdk.ListCheckpoints(t.Context(), f.hub.Addr, hub.Name, "$default", nil)
	require.NoError(t, err)
	require.EqualValues(t, 4, *stored[0].SequenceNumber)
	require.Equal(t, f.ledger.Backup().Entries["0"].Offset, *stored[0].Offset)
	for _, owner := range []string{"a", ""} {
		claims, err = sdk.ListOwnership(t.Context(), f.hub.Addr, hub.Name, "$default", nil)
		require.NoError(t, err)
		require.Len(t, claims, 1)
		require.Equal(t, owner, claims[0].OwnerID)
		p.Stop(t)
	}
}

// These blobs are written by hand, in the forms that each SDK's source gives.
func TestTakeoverFromOtherSDKs(t *testing.T) {
	for name, c := range map[string]struct{ group, offset, sequence string }{
		"Java keeps the case":           {"$Default", "%s", "2"},
		"JS drops the port":             {"$default", "%s", "2"},
		".NET with no offset":           {"$default", "no offset%.0s", "2"},
		".NET with no sequence number":  {"$default", "%s", ""},
		".NET with the least int64 one": {"$default", "%s", "-9223372036854775808"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 1)
			namespace := f.hub.Addr
			if strings.HasPrefix(name, "JS") {
				namespace, _, _ = strings.Cut(namespace, ":")
			}
			metadata := map[string]*string{"offset": new(fmt.Sprintf(c.offset, publishHistory(f))), "sequencenumber": &c.sequence, "clientidentifier": new("x")}
			_, err := f.blobs.Client.NewBlockBlobClient(namespace+"/billing/"+c.group+"/checkpoint/0").
				Upload(t.Context(), streaming.NopCloser(strings.NewReader("")), &blockblob.UploadOptions{Metadata: metadata})
			require.NoError(t, err)
			f.startInstance("a")
			f.requireCheckpoints("4")
			f.requireSeenOnce(f.sent[2:]...)
			require.Empty(t, f.ledger.Backup().Incidents)
		})
	}
}
