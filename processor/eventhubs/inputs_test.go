package eventhubs_test

import (
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"
	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/sourcetest"
)

func (f *fixture) setBlobSAS(prefix string, expiry time.Time) {
	signedURL := must(f.blobs.Client.GetSASURL(sas.ContainerPermissions{Read: true, Write: true, Create: true, Delete: true, List: true}, expiry, nil))
	endpoint, signature, _ := strings.Cut(signedURL, "/"+f.blobs.Name+"?")
	f.config.BlobConnectionString = sourcetest.NewSecret("BlobEndpoint=" + endpoint + ";SharedAccessSignature=" + prefix + signature)
}

func TestBlobSASMayStartWithAQuestionMark(t *testing.T) {
	f := newFixture(t, 1)
	f.setBlobSAS("?", time.Now().Add(time.Hour))
	f.publish(1, 0)
	f.startInstance("a")
	f.requireCheckpoints("0")
}

func TestExpiredSASIsNamed(t *testing.T) {
	f := newFixture(t, 1)
	f.setBlobSAS("", time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC))
	require.ErrorContains(t, f.startInstance("a").WaitForExit(t), "expired at 2020-01-02T03:04:05Z")

	f.config.ConnectionString = sourcetest.NewSecret("Endpoint=sb://" + f.hub.Addr + ";EntityPath=billing;UseDevelopmentEmulator=true;" +
		"SharedAccessSignature=SharedAccessSignature sr=billing&sig=x&se=1577934245&skn=local")
	require.ErrorContains(t, f.newSource("").Check(t.Context())[0].Err, "expired at 2020-01-02T03:04:05Z")
}

func TestLegacyCheckpointLayoutIsNamed(t *testing.T) {
	for _, hasHubPrefix := range []bool{false, true} {
		t.Run(map[bool]string{false: "EventProcessorHost", true: "Azure Functions"}[hasHubPrefix], func(t *testing.T) {
			f := newFixture(t, 1)
			publishHistory(f)
			name := "$Default/0"
			if hasHubPrefix {
				name = f.hub.Addr + "/billing/" + name
			}
			must(f.blobs.Client.NewBlockBlobClient(name).UploadBuffer(t.Context(), []byte(`{"Offset":"0","SequenceNumber":0}`), nil))
			err := f.startInstance("a").WaitForExit(t)
			require.ErrorContains(t, err, "EventProcessorHost")
			require.ErrorContains(t, err, "EHBILLING_START_POSITION to earliest")
		})
	}
}

func TestTakeoverFromTheJavaScriptStore(t *testing.T) {
	f := newFixture(t, 1)
	publishHistory(f)
	require.NoError(t, f.hub.ConsumeWithJS(t.Context(), f.blobs.Server.ConnectionString(), f.blobs.Name, 2))
	f.startInstance("a")
	f.requireCheckpoints("4")
	f.requireSeenOnce(f.sent[2:]...)
	require.Empty(t, f.ledger.Backup().Incidents)
}
