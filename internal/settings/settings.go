// Package settings reads the EHBILLING_ environment variables.
//
// Invariant: every problem in the settings that a command needs is reported in one error, by variable name. No
// message includes a value, because it could be a secret pasted into the wrong variable.
package settings

import (
	"crypto/tls"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/event/jq"
	"github.com/ehbilling/ehbilling/checkpoint"
)

// Prefix starts the name of every variable.
const Prefix = "EHBILLING_"

// Need is a set of setting groups. A command requests the groups that it uses; problems in the others are ignored.
type Need uint

// The groups, each named after its field in Settings.
const (
	NeedEvents Need = 1 << iota
	NeedSource
	NeedCheckpoints
	NeedDatabase
	NeedStripe
	NeedCharging
	NeedConsole
	NeedLinks
	NeedService

	NeedAll = NeedService<<1 - 1
)

// Settings holds every group. A group that was not requested has its defaults and any values that could be parsed,
// without validation.
type Settings struct {
	Log         Log
	Events      Events
	Source      Source
	Checkpoints Checkpoints
	Database    Database
	Stripe      Stripe
	Charging    Charging
	Console     Console
	Links       Links
	Service     Service

	isSet     map[string]bool
	sourceTLS *tls.Config // for Kafka and RabbitMQ; nil without KAFKA_TLS or TLS_CA_FILE
}

// IsSet reports whether a setting, named without Prefix, was set in the environment.
func (s *Settings) IsSet(name string) bool { return s.isSet[name] }

// Log is needed by every command.
type Log struct {
	Level zapcore.Level `env:"LOG_LEVEL" envDefault:"info"`
}

// Events configures event decoding.
type Events struct {
	Currency      event.Currency   `env:"CURRENCY,required"`
	Identity      event.Identity   `env:"IDENTITY" envDefault:"account"`
	PeriodKind    event.PeriodKind `env:"PERIOD_KIND" envDefault:"month"`
	Scope         string           `env:"BILLING_SCOPE" envDefault:"default"`
	FirstPeriod   string           `env:"FIRST_PERIOD"`
	MappingSource string           `env:"EVENT_MAPPING"`
	MappingFile   string           `env:"EVENT_MAPPING_FILE"`

	mapping *jq.Program
}

// Rules converts the group to the decoder's type.
func (e Events) Rules() event.Rules {
	return event.Rules{
		Scope: e.Scope, Identity: e.Identity, PeriodKind: e.PeriodKind,
		Currency: string(e.Currency), FirstPeriod: e.FirstPeriod, Mapping: e.mapping,
	}
}

// The values of SOURCE.
const (
	EventHubs = "eventhubs"
	Kafka     = "kafka"
	RabbitMQ  = "rabbitmq"
)

// Source configures the message broker.
type Source struct {
	Kind          string `env:"SOURCE" envDefault:"eventhubs"`
	ConsumerGroup string `env:"CONSUMER_GROUP" envDefault:"$Default"`
	CAFile        string `env:"TLS_CA_FILE"`

	HubConnection Secret `env:"EVENTHUB_CONNECTION_STRING"`
	HubNamespace  string `env:"EVENTHUB_NAMESPACE"`
	HubName       string `env:"EVENTHUB_NAME"`
	HubWebSockets bool   `env:"EVENTHUB_WEBSOCKETS" envDefault:"false"`

	KafkaBrokers   List   `env:"KAFKA_BROKERS"`
	KafkaTopic     string `env:"KAFKA_TOPIC"`
	KafkaTLS       bool   `env:"KAFKA_TLS" envDefault:"false"`
	KafkaMechanism string `env:"KAFKA_SASL_MECHANISM"`
	KafkaUsername  string `env:"KAFKA_SASL_USERNAME"`
	KafkaPassword  Secret `env:"KAFKA_SASL_PASSWORD"`

	RabbitURL   Secret `env:"RABBITMQ_URL"`
	RabbitQueue string `env:"RABBITMQ_QUEUE"`
}

// Checkpoints configures checkpoints and partition ownership. Only Event Hubs needs Blob Storage.
type Checkpoints struct {
	BlobConnection Secret           `env:"BLOB_CONNECTION_STRING"`
	BlobAccountURL string           `env:"BLOB_ACCOUNT_URL"`
	BlobContainer  string           `env:"BLOB_CONTAINER" envDefault:"checkpoints"`
	Every          int              `env:"CHECKPOINT_EVERY" envDefault:"10000"`
	Interval       time.Duration    `env:"CHECKPOINT_INTERVAL" envDefault:"1s"`
	Start          checkpoint.Start `env:"START_POSITION"`

	OwnershipExpiry   time.Duration `env:"OWNERSHIP_EXPIRY" envDefault:"120s"`
	OwnershipInterval time.Duration `env:"OWNERSHIP_INTERVAL" envDefault:"5s"`
}

// The values of DATABASE_AUTH.
const (
	Password = "password"
	Entra    = "entra"
)

// Database configures the connection to the ledger.
type Database struct {
	URL  Secret `env:"DATABASE_URL"`
	Auth string `env:"DATABASE_AUTH" envDefault:"password"`
}

// Stripe configures the Stripe client.
type Stripe struct {
	Key     Secret        `env:"STRIPE_API_KEY"`
	APIBase string        `env:"STRIPE_API_BASE"`
	Timeout time.Duration `env:"STRIPE_TIMEOUT" envDefault:"60s"`
	// Rate is in requests per second, or 0 for no limit. The default depends on the key's mode.
	Rate float64 `env:"STRIPE_RATE"`
}

// IsLive reports whether Key is a live-mode key.
func (s Stripe) IsLive() bool { return isLiveKey(s.Key.Value()) }

// Charging configures holds, retries and the sweeper.
type Charging struct {
	CapPerCharge         Caps          `env:"CAP_PER_CHARGE"`
	CapPerCustomerPeriod Caps          `env:"CAP_PER_CUSTOMER_PERIOD"`
	MaxAdvance           AdvanceLimit  `env:"MAX_ADVANCE" envDefault:"35d"`
	GrowthLimit          GrowthLimit   `env:"GROWTH_LIMIT" envDefault:"25"`
	RequireApproval      bool          `env:"REQUIRE_APPROVAL" envDefault:"false"`
	RetrySchedule        Schedule      `env:"RETRY_SCHEDULE" envDefault:"24h,72h,168h"`
	SweepInterval        time.Duration `env:"SWEEP_INTERVAL" envDefault:"30s"`
}

// Service holds the settings that only `run` uses.
type Service struct {
	InstanceID   string        `env:"INSTANCE_ID"`
	Concurrency  int           `env:"CONCURRENCY" envDefault:"256"`
	DrainTimeout time.Duration `env:"DRAIN_TIMEOUT" envDefault:"90s"`
	Migrate      bool          `env:"MIGRATE" envDefault:"true"`
	HTTPAddr     Address       `env:"HTTP_ADDR" envDefault:":8080"`
	PprofAddr    Address       `env:"PPROF_ADDR"`

	WebhookAddr   Address `env:"WEBHOOK_ADDR"`
	WebhookSecret Secret  `env:"STRIPE_WEBHOOK_SECRET"`
	NotifyURL     string  `env:"NOTIFY_URL"`
	NotifySecret  Secret  `env:"NOTIFY_SECRET"`
}

// WebhookSecrets returns the signing secrets that are currently accepted.
func (s Service) WebhookSecrets() []string { return splitList(s.WebhookSecret.Value()) }
