// Package eventhubs is the processor.Source for Azure Event Hubs, with claims and checkpoints in Blob Storage.
//
// All AMQP goes through the SDK's ConsumerClient. The SDK's Processor is not used: it takes partitions from live
// owners, stops at the first Blob error and misses added partitions. Links have no epoch, so the ownership blob
// alone decides who may read.
package eventhubs

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/ehbilling/ehbilling/checkpoint"
	checkpointblobs "github.com/ehbilling/ehbilling/checkpoint/blobstore"
	"github.com/ehbilling/ehbilling/internal/health"
	"github.com/ehbilling/ehbilling/internal/retry"
	"github.com/ehbilling/ehbilling/ownership"
	ownershipblobs "github.com/ehbilling/ehbilling/ownership/blobstore"
	"github.com/ehbilling/ehbilling/processor"
	"github.com/ehbilling/ehbilling/processor/eventhubs/feed"
)

// Config configures a Source. The hub and Blob Storage each take a connection string, or an address and
// Credential. Send and Sample need no Blob Storage.
type Config struct {
	ConnectionString func() string // called for each connection
	Namespace        string        // such as example.servicebus.windows.net
	Hub              string        // default: the connection string's EntityPath
	Group            string        // default: $Default
	WebSockets       bool          // AMQP over port 443

	BlobConnectionString func() string // called for each request
	BlobAccountURL       string
	Container            string // default: checkpoints; created if missing

	Credential azcore.TokenCredential
	TLS        *tls.Config // nil trusts the system's roots

	// As in ownership.Config. Only Run needs InstanceID.
	InstanceID               string
	Expiry, Interval, Margin time.Duration
	Ready                    func() bool

	Start  checkpoint.Start
	Mirror checkpoint.Mirror // optional

	Report     func(dependency, task string, err error) // receives each task's latest result; nil is a success
	Logger     *zap.Logger
	Registerer prometheus.Registerer
}

// Source reads one hub as one consumer group.
type Source struct {
	config  Config
	hub     *hub
	storage *storage // nil without Blob settings, like the next two
	claims  *ownershipblobs.Store
	tracker *checkpoint.Tracker
}

var _ processor.CheckpointedSource = (*Source)(nil)

// New validates config and returns a Source. It does no I/O.
func New(config Config) (*Source, error) {
	config.Group = cmp.Or(config.Group, azeventhubs.DefaultConsumerGroup)
	config.Container = cmp.Or(config.Container, "checkpoints")
	config.Expiry = cmp.Or(config.Expiry, ownership.DefaultExpiry)
	if config.Report == nil {
		config.Report = func(string, string, error) {}
	}
	if err := config.Validate(); err != nil {
		return nil, err
	}
	hub, hubErr := newHub(config)
	storage, storageErr := newStorage(config)
	if err := errors.Join(hubErr, storageErr); err != nil {
		return nil, err
	}
	s := &Source{config: config, hub: hub, storage: storage}
	if storage != nil {
		s.claims = ownershipblobs.New(storage.getContainer, hub.namespace, hub.name, config.Group)
		sourcePrefix := strings.ToLower(hub.namespace + "/" + hub.name + "/")
		s.tracker = checkpoint.New(checkpoint.Config{
			Source: sourcePrefix + strings.ToLower(config.Group), SourcePrefix: sourcePrefix,
			Log: hub, Store: checkpointblobs.New(storage.getContainer, hub.namespace, hub.name, config.Group),
			Mirror: config.Mirror, Start: config.Start, FindOtherConsumer: s.findOtherConsumer, Logger: config.Logger,
		})
	}
	return s, nil
}

var errNoStorage = processor.NewSettingError("BLOB_CONNECTION_STRING", "set it or EHBILLING_BLOB_ACCOUNT_URL: checkpoints are kept in Blob Storage")

// Run implements processor.Source. Call it once.
func (s *Source) Run(ctx context.Context, p *processor.Processor) error {
	if s.storage == nil {
		return errNoStorage
	}
	if id := s.config.InstanceID; id == "" || strings.ContainsFunc(id, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return processor.NewSettingError("INSTANCE_ID", "%q must be ASCII without spaces, to be stored in a blob's metadata", id)
	}
	f, err := feed.New(feed.Config{
		Attach: s.hub.attach, Tracker: s.tracker, Report: s.config.Report,
		Ownership: ownership.Config{
			ID: s.config.InstanceID, Store: s.claims, Ready: s.config.Ready, Logger: s.config.Logger, Registerer: s.config.Registerer,
			Expiry: s.config.Expiry, Interval: s.config.Interval, Margin: s.config.Margin,
		},
	})
	if err != nil {
		return processor.NewSettingError("OWNERSHIP_EXPIRY", "%w", err)
	}

	// Denied access means a wrong setting only at startup. Later it is treated as an outage.
	s.config.Report("hub", "probe group", health.ErrStarting)
	s.config.Report("blob", feed.OwnershipTask, health.ErrStarting)
	starting, startCtx := errgroup.WithContext(ctx)
	starting.Go(func() error { return s.retryProbe(startCtx, "hub", "probe", s.hub.probe) })
	starting.Go(func() error { return s.retryProbe(startCtx, "blob", "probe", s.probeStorage) })
	if err := starting.Wait(); err != nil || ctx.Err() != nil {
		return err
	}
	running, runCtx := errgroup.WithContext(ctx)
	running.Go(func() error { return f.Run(runCtx, p) })
	running.Go(func() error {
		// On an empty hub this takes a second, so it runs concurrently with reading.
		return s.retryProbe(runCtx, "hub", "probe group", s.hub.probeGroup)
	})
	return running.Wait()
}

// retryProbe retries probe until it succeeds or ctx ends. It returns an error only for a wrong setting.
func (s *Source) retryProbe(ctx context.Context, dependency, task string, probe func(context.Context) error) error {
	err := retry.Policy{IsPermanent: processor.IsFatal}.Do(ctx, func() error {
		err := probe(ctx)
		if ctx.Err() == nil {
			s.config.Report(dependency, task, err)
		}
		return err
	})
	if _, isSettingError := errors.AsType[*processor.SettingError](err); !isSettingError {
		return nil
	}
	return err
}

// Verify implements processor.CheckpointedSource.
func (s *Source) Verify(ctx context.Context) error {
	if s.storage == nil {
		return errNoStorage
	}
	return s.tracker.Verify(ctx)
}

// Close implements processor.Closer.
func (s *Source) Close(ctx context.Context) error { return s.hub.close(ctx) }

// findOtherConsumer returns the owner of a live claim that an SDK processor wrote, or "".
func (s *Source) findOtherConsumer(ctx context.Context) (string, error) {
	return s.findLiveOwner(ctx, func(c ownership.Claim) bool { return c.Process == "" })
}

func (s *Source) findLiveOwner(ctx context.Context, matches func(ownership.Claim) bool) (string, error) {
	claims, err := s.claims.AllClaims(ctx)
	for _, claim := range claims {
		if claim.IsLive(s.config.Expiry) && matches(claim) {
			return claim.Owner, nil
		}
	}
	return "", err
}
