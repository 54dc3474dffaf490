// Package console serves web pages of the ledger and the source, with the operator actions.
//
// Invariant: only a POST with the role and the digest of a preview changes state, no page loads a resource from
// another origin, and text from events and operators is escaped. The pages use the commands' read models and action tables.
package console

import (
	"context"
	"embed"
	"net/http"

	"golang.org/x/sync/semaphore"

	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/internal/access"
	"github.com/ehbilling/ehbilling/processor"
)

//go:embed templates static
var files embed.FS

// Config holds the data sources and the access control of the console.
type Config struct {
	Guard       *access.Guard
	Ledger      *ledger.Ledger
	NewOperator access.OperatorFactory
	// Partitions is nil if there is no source configured. It must return quickly, as report.PartitionCache does.
	Partitions func(context.Context) ([]processor.PartitionStatus, error)
	// ReadinessErrors returns why the instance that serves the console is not ready. It is nil outside `run`.
	ReadinessErrors func() []string
}

type console struct {
	Config

	bulkActions *semaphore.Weighted
}

// New returns the console's handler. It does not connect to the ledger or the source until a page is requested.
func New(config Config) http.Handler {
	c := &console{Config: config, bulkActions: semaphore.NewWeighted(maxBulkActions)}
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", c.newPageHandler("overview", c.loadOverview))
	mux.Handle("GET /charges", c.newPageHandler("charges", c.loadCharges))
	mux.Handle("GET /charges/{id}", c.newPageHandler("charge", c.loadCharge))
	mux.Handle("GET /dead-letters", c.newPageHandler("dead-letters", c.loadDeadLetters))
	mux.Handle("GET /dead-letters/{id}", c.newPageHandler("dead-letter", c.loadDeadLetter))
	mux.Handle("GET /dead-letters/{id}/raw", c.newPageHandler("dead-letter", c.loadDeadLetterDownload))
	for path, parse := range map[string]actionParser{
		"/actions/charges/{action}": c.parseChargeAction, "/actions/dead-letters/{action}": parseDeadLetterAction, "/actions/{action}": parseLedgerAction,
	} {
		handler := http.MaxBytesHandler(c.newPageHandler("action", c.newActionLoader(parse)), access.MaxBodyBytes)
		mux.Handle("GET "+path, handler)
		mux.Handle("POST "+path, handler)
	}
	mux.Handle("GET /static/{name}", http.FileServerFS(files))
	mux.Handle("GET /", c.newPageHandler("", func(context.Context, *http.Request) (any, error) {
		return nil, newNotFoundError("The console has no such page.")
	}))
	return config.Guard.WrapPages(mux)
}
