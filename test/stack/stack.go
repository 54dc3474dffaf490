package stack

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ehbilling/ehbilling/test/child"
	"github.com/ehbilling/ehbilling/test/postgres"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

// Config describes a Stack. The zero value is a hub of 4 partitions and a Stripe with no latency.
type Config struct {
	Partitions int
	Stripe     stripesim.Config
	Settings   Settings
	// Source replaces the hub. The caller closes it.
	Source Source
	// Postgres replaces the shared server, for a test that crashes one.
	Postgres *postgres.Server
}

// Stack is a source, a database and a simulated Stripe of its own, and the instances that run against them.
type Stack struct {
	// EventHubs is nil when Config names another source.
	*EventHubs
	Source   Source
	Database *postgres.Database
	Stripe   *stripesim.Sim
	// Settings, and the other variables in Env, apply to instances and commands started from now on.
	// Nothing is inherited from the caller's environment but PATH.
	Settings Settings
	Env      []string
	Binary   string

	stripeURL string
	ledger    *pgxpool.Pool

	mu               sync.Mutex // guards instances and expectedPayments, so that one goroutine can publish while another compares
	instances        []*Instance
	expectedPayments map[paymentKey]Usage
}

// Open creates a Stack with no events and no instances.
func (s *Servers) Open(ctx context.Context, config Config) (*Stack, error) {
	st := &Stack{Source: config.Source, Binary: s.Binary, expectedPayments: map[paymentKey]Usage{}}
	var err error
	if st.Database, err = cmp.Or(config.Postgres, s.Postgres).CreateDatabase(ctx); err != nil {
		return nil, err
	}
	if st.ledger, err = pgxpool.New(ctx, st.Database.URL()); err != nil {
		return nil, err
	}
	if st.Source == nil {
		if st.EventHubs, err = s.openEventHubs(ctx, cmp.Or(config.Partitions, 4)); err != nil {
			st.ledger.Close()
			return nil, err
		}
		st.Source = st.EventHubs
	}
	st.Stripe = stripesim.New(config.Stripe)
	st.stripeURL = st.Stripe.Serve()
	st.Settings = defaultSettings.With(st.Source.Settings(), Settings{
		"DATABASE_URL":    st.Database.URL(),
		"STRIPE_API_KEY":  cmp.Or(config.Stripe.Key, stripesim.Key),
		"STRIPE_API_BASE": st.stripeURL,
	}, config.Settings)
	return st, nil
}

// Close kills the instances and closes the resources that Open created.
func (s *Stack) Close() {
	for _, instance := range s.Instances() {
		instance.Kill()
	}
	s.Stripe.Close()
	s.ledger.Close()
	if s.EventHubs != nil {
		s.EventHubs.close()
	}
}

// FollowFailover points Database and CountStates at a promoted standby. Instances and commands still use DATABASE_URL.
func (s *Stack) FollowFailover(ctx context.Context, promoted *postgres.Server) error {
	database := &postgres.Database{Server: promoted, Name: s.Database.Name}
	ledger, err := pgxpool.New(ctx, database.URL())
	if err == nil {
		s.ledger.Close()
		s.Database, s.ledger = database, ledger
	}
	return err
}

// Send publishes messages for which no payment is expected: invalid events, declines, conflicts.
func (s *Stack) Send(ctx context.Context, messages ...Message) error {
	return s.Source.Send(ctx, messages...)
}

// Publish publishes usage that must be paid.
func (s *Stack) Publish(ctx context.Context, usages ...Usage) error {
	s.ExpectPayment(usages...)
	messages := make([]Message, len(usages))
	for i, usage := range usages {
		messages[i] = usage.Message()
	}
	return s.Send(ctx, messages...)
}

// Backlog counts the events that are not yet checkpointed or acknowledged.
func (s *Stack) Backlog(ctx context.Context) (int64, error) { return s.Source.Backlog(ctx) }

// Command is one run of ehbilling.
type Command struct {
	Args     []string
	Stdin    string
	Settings Settings // changes to the stack's
}

// Result is the exit code and output of a Command.
type Result struct {
	Code           int
	Stdout, Stderr string
}

// Err describes an exit code other than 0.
func (r Result) Err() error {
	if r.Code == 0 {
		return nil
	}
	return fmt.Errorf("ehbilling exited with code %d:\n%s%s", r.Code, r.Stdout, r.Stderr)
}

// Exec runs a command to completion. A nonzero exit code is returned in Result, not as an error.
func (s *Stack) Exec(ctx context.Context, command Command) (Result, error) {
	var stdout bytes.Buffer
	spec := s.newSpec(s.Settings.With(command.Settings), command.Args...)
	spec.Stdin, spec.Stdout = strings.NewReader(command.Stdin), &stdout
	process, err := child.Start(spec)
	if err != nil {
		return Result{}, err
	}
	code, err := process.Wait(ctx)
	process.Kill()
	return Result{Code: code, Stdout: stdout.String(), Stderr: process.Output()}, err
}

func (s *Stack) newSpec(settings Settings, args ...string) child.Spec {
	// By default the race detector sleeps for a second at each exit.
	env := append(settings.Environ(), "PATH="+os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0")
	return child.Spec{Path: s.Binary, Args: args, Env: append(env, s.Env...)}
}
