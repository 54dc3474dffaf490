// Package api serves the ledger and the operator actions as JSON, with an OpenAPI document.
//
// Invariant: every route is registered through addRoute, which requires a role. Routes, parameters and fields come
// from the tables that the commands use, in packages operator, selector and report.
package api

import (
	"context"
	"encoding/json/v2"
	"io"
	"net/http"
	"strconv"
	"sync"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/internal/access"
	"github.com/ehbilling/ehbilling/internal/output"
	"github.com/ehbilling/ehbilling/processor"
)

// Prefix starts the path of every route.
const Prefix = "/api/v1"

// roleExtension is the OpenAPI extension that gives an operation's minimum role.
const roleExtension = "x-role"

// Config holds the data sources and the access control of the API.
type Config struct {
	Guard       *access.Guard
	Ledger      *ledger.Ledger
	NewOperator access.OperatorFactory
	// DefaultPeriodKind is used until the ledger has a charge.
	DefaultPeriodKind event.PeriodKind
	// Partitions is nil if there is no source configured.
	Partitions func(context.Context) ([]processor.PartitionStatus, error)
}

type server struct {
	Config

	api huma.API
}

// New returns the handler for every path under Prefix.
func New(config Config) http.Handler {
	mux := http.NewServeMux()
	s := &server{Config: config, api: humago.NewWithPrefix(mux, Prefix, newHumaConfig())}
	s.addReadRoutes()
	s.addActionRoutes()

	// huma's own route caches the document without a lock.
	getDocument := sync.OnceValues(s.api.OpenAPI().MarshalJSON)
	mux.HandleFunc("GET "+Prefix+"/openapi.json", func(w http.ResponseWriter, _ *http.Request) {
		document, err := getDocument()
		if err != nil {
			writeProblem(w, http.StatusInternalServerError, err.Error())
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(document) // fails only if the client has disconnected
	})
	return config.Guard.WrapAPI(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, pattern := mux.Handler(r); pattern == "" {
			w = problemWriter{w}
		}
		mux.ServeHTTP(w, r)
	}), writeProblem)
}

func newHumaConfig() huma.Config {
	config := huma.DefaultConfig("ehbilling", "1")
	config.OpenAPIPath, config.DocsPath, config.SchemasPath, config.CreateHooks = "", "", "", nil
	config.Info.Description = "Reads the ledger and applies operator actions. Each operation's " + roleExtension + " is the lowest role that may call it."
	config.Servers = []*huma.Server{{URL: Prefix}}
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{
		"bearer": {Type: "http", Scheme: "bearer", Description: "A token of EHBILLING_ACCESS_TOKENS, or a JWT of EHBILLING_OIDC_ISSUER."},
	}
	config.Security = []map[string][]string{{"bearer": {}}}
	format := huma.Format{Marshal: output.WriteObject, Unmarshal: func(data []byte, value any) error {
		// huma's validation ignores case, so without this option "dryrun" would be dropped and the action applied.
		return json.Unmarshal(data, value, json.RejectUnknownMembers(true))
	}}
	config.Formats = map[string]huma.Format{"application/json": format, "json": format}
	return config
}

type response[T any] struct{ Body T }

// addRoute registers an operation that requires role. The role is checked before the body is read.
func addRoute[I, O any](s *server, role access.Role, operation huma.Operation, handle func(context.Context, *I) (O, error)) {
	operation.Extensions = map[string]any{roleExtension: role.String()}
	operation.MaxBodyBytes = access.MaxBodyBytes
	operation.Errors = append(operation.Errors, http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden,
		http.StatusTooManyRequests, http.StatusServiceUnavailable)
	if operation.Method == http.MethodPost {
		operation.Errors = append(operation.Errors, http.StatusRequestTimeout, http.StatusConflict, http.StatusRequestEntityTooLarge, http.StatusUnsupportedMediaType)
	}
	operation.Middlewares = huma.Middlewares{func(ctx huma.Context, next func(huma.Context)) {
		r, w := humago.Unwrap(ctx)
		if err := access.RequireRole(ctx.Context(), role); err != nil {
			writeProblem(w, http.StatusForbidden, err.Error())
		} else if r.Method == http.MethodPost && r.URL.RawQuery != "" { // an ignored ?dryRun=true would apply the action
			writeProblem(w, http.StatusBadRequest, "an action takes no query parameters; give its options in the JSON body")
		} else {
			next(ctx)
		}
	}}
	huma.Register(s.api, operation, func(ctx context.Context, input *I) (*response[O], error) {
		if operation.Method == http.MethodGet {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, access.ReadTimeout)
			defer cancel()
		}
		body, err := handle(ctx, input)
		if err != nil {
			return nil, huma.NewError(access.ClassifyError(err))
		}
		return &response[O]{body}, nil
	})
}

// setResponseSchema replaces the schema that huma derives from a handler's type.
func setResponseSchema(operation huma.Operation, schema *huma.Schema) huma.Operation {
	operation.Responses = map[string]*huma.Response{strconv.Itoa(http.StatusOK): {Content: map[string]*huma.MediaType{"application/json": {Schema: schema}}}}
	return operation
}

// writeProblem writes RFC 9457 problem details.
func writeProblem(w http.ResponseWriter, status int, detail string) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_ = output.WriteObject(w, huma.NewError(status, detail)) // fails only if the client has disconnected
}

// problemWriter replaces the plain text of http.ServeMux's 404 and 405 responses.
type problemWriter struct{ http.ResponseWriter }

func (w problemWriter) WriteHeader(status int) {
	writeProblem(w.ResponseWriter, status, "there is no such route; "+Prefix+"/openapi.json lists the routes")
}

func (problemWriter) Write(text []byte) (int, error) { return io.Discard.Write(text) }
