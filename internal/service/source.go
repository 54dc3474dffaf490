package service

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/internal/settings"
	"github.com/ehbilling/ehbilling/processor"
	"github.com/ehbilling/ehbilling/processor/eventhubs"
	"github.com/ehbilling/ehbilling/processor/kafka"
	"github.com/ehbilling/ehbilling/processor/rabbitmq"
)

// sourceKinds has, for each value of SOURCE, its constructor and the dependencies whose health it reports.
var sourceKinds = map[string]struct {
	newSource    func(*Resources, SourceOptions) (processor.Source, error)
	dependencies []string
}{
	settings.EventHubs: {(*Resources).newEventHubs, []string{"hub", "blob"}},
	settings.Kafka:     {(*Resources).newKafka, []string{"kafka"}},
	settings.RabbitMQ:  {(*Resources).newRabbitMQ, []string{"rabbitmq"}},
}

// SourceOptions connect a source to the rest of the process. The zero value is enough for Send and Sample.
type SourceOptions struct {
	WithStorage bool // use the Blob settings, which requires settings.NeedCheckpoints
	Mirror      checkpoint.Mirror

	// Only a running instance sets these.
	ready   func() bool
	report  func(dependency, task string, err error)
	metrics prometheus.Registerer
}

// NewSource returns the configured source without connecting to it.
func (r *Resources) NewSource(ctx context.Context, options SourceOptions) (processor.Source, error) {
	source, err := sourceKinds[r.Settings.Source.Kind].newSource(r, options)
	if err != nil {
		return nil, err
	}
	if closer, ok := source.(processor.Closer); ok {
		r.OnClose(func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
			defer cancel()
			_ = closer.Close(ctx) // checkpoints are already stored
		})
	}
	return source, nil
}

func (r *Resources) newEventHubs(options SourceOptions) (_ processor.Source, err error) {
	config := r.Settings.NewEventHubsConfig(options.WithStorage)
	config.Mirror, config.Ready = options.Mirror, options.ready
	config.Report, config.Logger, config.Registerer = options.report, r.Log, options.metrics
	switch {
	case config.Namespace != "":
		config.Credential, err = r.getIdentity("EVENTHUB_NAMESPACE")
	case config.BlobAccountURL != "":
		config.Credential, err = r.getIdentity("BLOB_ACCOUNT_URL")
	}
	if err != nil {
		return nil, err
	}
	return eventhubs.New(config)
}

func (r *Resources) newKafka(options SourceOptions) (processor.Source, error) {
	config := r.Settings.NewKafkaConfig()
	config.Mirror, config.Report, config.Logger, config.Registerer = options.Mirror, options.report, r.Log, options.metrics
	return kafka.New(config)
}

func (r *Resources) newRabbitMQ(options SourceOptions) (processor.Source, error) {
	config := r.Settings.NewRabbitMQConfig()
	config.Report, config.Logger, config.Registerer = options.report, r.Log, options.metrics
	return rabbitmq.New(config)
}
