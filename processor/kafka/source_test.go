package kafka

import (
	"crypto/tls"
	"crypto/x509"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/processor"
	"github.com/ehbilling/ehbilling/test/child"
	"github.com/ehbilling/ehbilling/test/sourcetest"
)

// newTLSConfigs uses the standard library's test certificate.
func newTLSConfigs() (server, client *tls.Config) {
	httpServer := httptest.NewTLSServer(nil)
	defer httpServer.Close()
	client = &tls.Config{RootCAs: x509.NewCertPool()}
	client.RootCAs.AddCert(httpServer.Certificate())
	return &tls.Config{Certificates: httpServer.TLS.Certificates}, client
}

func TestSASLOverTLSWithARotatedPassword(t *testing.T) {
	for _, mechanism := range []string{"plain", "scram-sha-256", "scram-sha-512"} {
		t.Run(mechanism, func(t *testing.T) {
			server, client := newTLSConfigs()
			f := newFixture(t, 1, kfake.TLS(server), kfake.EnableSASL(), kfake.Superuser(strings.ToUpper(mechanism), "user", "right"))
			var password atomic.Value
			password.Store("hunter2")
			f.config.TLS, f.config.SASLMechanism, f.config.SASLUsername = client, mechanism, "user"
			f.config.SASLPassword = func() string { return password.Load().(string) }
			source := f.newSource()
			messages := []processor.Message{{Body: []byte("a")}}
			err := source.Send(t.Context(), messages)
			require.ErrorContains(t, err, "KAFKA_SASL")
			require.NotContains(t, err.Error(), "hunter2")

			password.Store("right")
			require.NoError(t, source.Send(t.Context(), messages))
			f.startInstance("a")
			f.waitForCommit(0, 1)
		})
	}
}

func TestWrongSettingsEndRunAndAreNamed(t *testing.T) {
	server, _ := newTLSConfigs()
	rejectRequest := func(key kmsg.Key, err *kerr.Error) func(*fixture) {
		return func(f *fixture) { f.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Err: err, Count: -1}) }
	}
	for setting, c := range map[string]struct {
		cluster      []kfake.Opt
		misconfigure func(*fixture)
	}{
		"KAFKA_TOPIC":      {misconfigure: func(f *fixture) { f.config.Topic = "other" }},
		"CONSUMER_GROUP":   {misconfigure: rejectRequest(kmsg.JoinGroup, kerr.GroupAuthorizationFailed)},
		"OWNERSHIP_EXPIRY": {misconfigure: rejectRequest(kmsg.JoinGroup, kerr.InvalidSessionTimeout)},
		"TLS_CA_FILE":      {[]kfake.Opt{kfake.TLS(server)}, func(f *fixture) { f.config.TLS = &tls.Config{} }},
	} {
		t.Run(setting, func(t *testing.T) {
			f := newFixture(t, 1, c.cluster...)
			c.misconfigure(f)
			sourcetest.RequireSettingError(t, f.startInstance("a").WaitForExit(t), setting)
		})
	}
	for setting, config := range map[string]Config{
		"KAFKA_BROKERS":        {Brokers: []string{"PLAINTEXT://kafka:9092"}},
		"KAFKA_SASL_MECHANISM": {SASLUsername: "user"},
		"KAFKA_SASL_PASSWORD":  {SASLMechanism: "plain"},
		"KAFKA_TLS":            {Brokers: []string{"kafka:9092"}, SASLMechanism: "plain"},
	} {
		require.ErrorContains(t, config.Validate(), setting)
	}
	_, err := New(Config{SASLMechanism: "gssapi"})
	for _, setting := range []string{"KAFKA_SASL_MECHANISM", "KAFKA_BROKERS", "KAFKA_TOPIC", "CONSUMER_GROUP"} {
		require.ErrorContains(t, err, setting)
	}
}

func TestBrokerRestartLosesNothing(t *testing.T) {
	port, err := child.FindFreePort()
	require.NoError(t, err)
	number, err := strconv.Atoi(port)
	require.NoError(t, err)
	options := []kfake.Opt{kfake.Ports(number), kfake.DataDir(t.TempDir())}
	f := newFixture(t, 1, options...)
	f.produce(0, "a", "slow")
	instance := f.startInstance("a")
	f.waitForCommit(0, 1)
	instance.WaitForBlocked(t, 1)
	instance.WaitUntilHealthy(t)
	f.Close()
	instance.WaitForError(t, "")
	instance.Release()

	f.Cluster, err = kfake.NewCluster(options...)
	require.NoError(t, err)
	t.Cleanup(f.Close)
	f.produce(0, "b")
	f.waitForCommit(0, 3)
	instance.WaitUntilHealthy(t)
	require.Len(t, instance.Done(), 3)
}

func TestCommands(t *testing.T) {
	f := newFixture(t, 3)
	ctx, source := t.Context(), f.newSource()
	events, err := source.Sample(ctx, 2)
	require.NoError(t, err)
	require.Empty(t, events)

	f.produce(1, "a", "stuck", "b", "c")
	events, err = source.Sample(ctx, 2)
	require.NoError(t, err)
	require.Len(t, events, 2)
	require.Equal(t, "bc", string(events[0].Body)+string(events[1].Body))
	results := source.Check(ctx)
	require.Len(t, results, 4)
	for _, result := range results {
		require.NoError(t, result.Err, result.Name)
	}
	f.config.Start = checkpoint.Start{}
	require.ErrorContains(t, f.newSource().Check(ctx)[3].Err, "START_POSITION")
	f.config.Start = checkpoint.Earliest
	require.Nil(t, f.GroupInfo(group), "read-only commands must not create the group")

	instance := f.startInstance("a")
	f.waitForCommit(1, 1)
	statuses, err := source.ListPartitions(ctx)
	require.NoError(t, err)
	require.Equal(t, []processor.PartitionStatus{
		{Partition: "0", Owner: "a", Checkpoint: -1, End: -1},
		{Partition: "1", Owner: "a", Checkpoint: 0, End: 3, Lag: 3},
		{Partition: "2", Owner: "a", Checkpoint: -1, End: -1},
	}, statuses)
	sourcetest.WaitUntil(t, "the lag is the one unfinished event", func() bool { return instance.Metric(t, "ehbilling_lag_events") == 1 })
}
