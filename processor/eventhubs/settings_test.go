package eventhubs_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2"
	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/processor"
	"github.com/ehbilling/ehbilling/processor/eventhubs"
	"github.com/ehbilling/ehbilling/test/hub"
	"github.com/ehbilling/ehbilling/test/sourcetest"
)

func TestWrongSettingEndsRunAndIsNamed(t *testing.T) {
	for setting, misconfigure := range map[string]func(f *fixture){
		"EVENTHUB_NAME": func(f *fixture) {
			f.config.ConnectionString = sourcetest.NewSecret(strings.Replace(f.hub.ConnectionString(), "EntityPath="+hub.Name, "EntityPath=typo", 1))
		},
		"CONSUMER_GROUP": func(f *fixture) { f.config.Group = "typo" },
		"EVENTHUB_CONNECTION_STRING": func(f *fixture) {
			f.config.ConnectionString = sourcetest.NewSecret(hub.ConnectionString(f.hub.Addr, "c2VjcmV0"))
		},
		"BLOB_CONNECTION_STRING": func(f *fixture) {
			f.config.BlobConnectionString = sourcetest.NewSecret(f.blobs.Server.ConnectionString() + ";AccountKey=c2VjcmV0")
		},
	} {
		t.Run(setting, func(t *testing.T) {
			f := newFixture(t, 1)
			misconfigure(f)
			err := f.startInstance("a").WaitForExit(t)
			sourcetest.RequireSettingError(t, err, setting)
			require.NotContains(t, err.Error(), "c2VjcmV0")
			f.requireHealth(map[bool]string{true: "blob", false: "hub"}[strings.HasPrefix(setting, "BLOB")], false)

			var failed []error
			for _, result := range f.newSource("").Check(t.Context()) {
				if result.Err != nil {
					failed = append(failed, result.Err)
				}
			}
			require.Len(t, failed, 1)
			require.ErrorContains(t, failed[0], setting)
		})
	}
}

func TestAnotherProgramsEpochIsReportedAndRetried(t *testing.T) {
	f := newFixture(t, 1)
	f.publish(1, 0)
	client := must(azeventhubs.NewConsumerClientFromConnectionString(f.hub.ConnectionString(), "", "$Default", nil))
	reader := must(client.NewPartitionClient("0", &azeventhubs.PartitionClientOptions{
		OwnerLevel: new(int64(0)), StartPosition: azeventhubs.StartPosition{Earliest: new(true)},
	}))
	must(reader.ReceiveEvents(t.Context(), 1, nil))
	_, err := f.newSource("").Sample(t.Context(), 1)
	require.ErrorContains(t, err, "EHBILLING_CONSUMER_GROUP")
	f.startInstance("a")
	f.requireHealth("hub", false)
	require.NoError(t, reader.Close(t.Context()))
	require.NoError(t, client.Close(t.Context()))
	f.requireSeenOnce(f.sent...)
	f.requireHealth("hub", true)
}

func TestNewNamesTheInvalidSetting(t *testing.T) {
	good := "Endpoint=sb://127.0.0.1:1;SharedAccessKeyName=n;SharedAccessKey=hunter2"
	for setting, config := range map[string]eventhubs.Config{
		"EVENTHUB_CONNECTION_STRING": {ConnectionString: sourcetest.NewSecret(good + ";UseDevelopmentEmulator=hunter2")},
		"EVENTHUB_NAME":              {ConnectionString: sourcetest.NewSecret(good + ";EntityPath=one"), Hub: "other"},
		"BLOB_CONTAINER":             {ConnectionString: sourcetest.NewSecret(good), Hub: "h", Container: "Check_Points"},
		"BLOB_CONNECTION_STRING":     {ConnectionString: sourcetest.NewSecret(good), Hub: "h", BlobConnectionString: sourcetest.NewSecret("hunter2")},
		"BLOB_ACCOUNT_URL":           {ConnectionString: sourcetest.NewSecret(good), Hub: "h", BlobAccountURL: "example"},
	} {
		_, err := eventhubs.New(config)
		require.ErrorContains(t, err, setting)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestRotatedKeyIsPickedUp(t *testing.T) {
	f := newFixture(t, 1)
	var key atomic.Value
	key.Store(f.hub.Key)
	f.config.ConnectionString = func() string { return hub.ConnectionString(f.hub.Addr, key.Load().(string)) + "\n" }
	f.publish(2, 0)
	f.startInstance("a")
	f.requireHealth("hub", true)
	require.NoError(t, f.hub.SetKey(t.Context(), "bmV3"))
	require.NoError(t, f.hub.CutConnections(t.Context()))
	f.requireHealth("hub", false)
	key.Store("bmV3")
	f.publish(2, 0)
	f.requireSeenOnce(f.sent...)
	f.requireHealth("hub", true)
}

type localCredential string

func (c localCredential) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	return azcore.AccessToken{Token: string(c), ExpiresOn: time.Now().Add(time.Hour)}, nil
}

func TestEntraTokenOverWebSockets(t *testing.T) {
	f := newFixture(t, 1)
	sockets := f.hub.ServeWebSockets()
	t.Cleanup(sockets.Close)
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM(sockets.CertificatePEM))
	require.NoError(t, f.hub.AcceptTokens(t.Context(), "token"))
	f.config.ConnectionString, f.config.Namespace, f.config.Hub = nil, "sb://"+sockets.Addr+"/", hub.Name
	f.config.Credential, f.config.WebSockets, f.config.TLS = localCredential("token"), true, &tls.Config{RootCAs: roots}

	large := strings.Repeat("x", 200_000) // more than a WebSocket message may be by default
	require.NoError(t, f.newSource("").Send(t.Context(), []processor.Message{{Body: []byte("small")}, {Body: []byte(large)}}))
	f.startInstance("a")
	f.requireSeenOnce("small", large)
}

func TestMissingContainerIsCreatedOnlyByAWrite(t *testing.T) {
	f := newFixture(t, 1)
	_, err := f.blobs.Client.Delete(t.Context(), nil)
	require.NoError(t, err)
	f.publish(2, 0)
	statuses, err := f.newSource("").ListPartitions(t.Context())
	require.NoError(t, err)
	require.Equal(t, []processor.PartitionStatus{{Partition: "0", Checkpoint: -1, End: 1, Lag: 2}}, statuses)
	_, err = f.blobs.Client.GetProperties(t.Context(), nil)
	require.ErrorContains(t, err, "ContainerNotFound")

	f.config.Start = checkpoint.Start{}
	require.ErrorContains(t, f.startInstance("a").WaitForExit(t), "EHBILLING_START_POSITION")
	f.config.Start = checkpoint.Earliest
	f.startInstance("a")
	f.requireCheckpoints("1")
}
