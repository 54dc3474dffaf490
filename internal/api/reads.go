package api

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"iter"
	"maps"
	"net/http"
	"reflect"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/selector"
	"github.com/ehbilling/ehbilling/internal/access"
	"github.com/ehbilling/ehbilling/internal/report"
)

// The identity affects only the columns of a table.
var (
	chargeColumns     = report.NewChargeColumns("")
	deadLetterColumns = report.NewDeadLetterColumns("")
)

type idInput struct {
	ID string `path:"id"`
}

type periodInput struct {
	Period string `path:"period" doc:"A billing period such as 2026-10, or this or last."`
}

func (s *server) addReadRoutes() {
	registry := s.api.OpenAPI().Components.Schemas
	charge := newColumnSchema(registry, chargeColumns, billing.Charge{})
	chargeDetail := mergeSchemas(charge, huma.SchemaFromType(registry, reflect.TypeFor[report.ChargeObject]()), "charge")
	amount := billing.Amount{Currency: "usd"}
	conflict := ledger.DeadLetterSummary{ChargeID: "chg_example", Amounts: billing.ConflictAmounts{Old: amount, New: amount}}
	deadLetter := newColumnSchema(registry, deadLetterColumns, conflict)
	newOperation := func(path, id, summary string, errorStatuses ...int) huma.Operation {
		return huma.Operation{Method: http.MethodGet, Path: path, OperationID: id, Summary: summary, Errors: errorStatuses}
	}
	newListOperation := func(path, id, summary string, selectors []selector.Parameter, item *huma.Schema) huma.Operation {
		operation := setResponseSchema(newOperation(path, id, summary), newPageSchema(item))
		operation.Parameters = describeListParameters(selectors)
		return operation
	}
	addRoute(s, access.Viewer, newListOperation("/charges", "list-charges", "List charges, oldest first",
		new(selector.Charges).Parameters(), s.addSchema("Charge", charge)), s.listCharges)
	addRoute(s, access.Viewer, setResponseSchema(newOperation("/charges/{id}", "get-charge", "Get a charge with its history", http.StatusNotFound),
		s.addSchema("ChargeDetail", chargeDetail)), s.getCharge)
	addRoute(s, access.Viewer, newListOperation("/dead-letters", "list-dead-letters", "List dead letters, oldest first",
		new(selector.DeadLetters).Parameters(), s.addSchema("DeadLetter", deadLetter)), s.listDeadLetters)
	addRoute(s, access.Viewer, newOperation("/dead-letters/{id}", "get-dead-letter", "Get a dead letter with its body", http.StatusNotFound), s.getDeadLetter)
	addRoute(s, access.Viewer, newOperation("/status", "get-status", "Get the state of the deployment"), s.getStatus)
	addRoute(s, access.Viewer, newOperation("/reports/{period}", "get-report", "Get the totals of a billing period"), s.getReport)
}

// loadPeriodKind reads the ledger only if there is a period to parse.
func (s *server) loadPeriodKind(ctx context.Context, period selector.Text) (event.PeriodKind, error) {
	if period == "" {
		return "", nil
	}
	controls, err := s.Ledger.GetControls(ctx)
	if !controls.HasCharges {
		return s.DefaultPeriodKind, err
	}
	return controls.Settings.PeriodKind, err
}

func (s *server) listCharges(ctx context.Context, input *listInput) (page, error) {
	var selectors selector.Charges
	rowRange, err := input.parseQuery(selectors.Parameters())
	if err != nil {
		return page{}, err
	}
	kind, err := s.loadPeriodKind(ctx, selectors.Period)
	if err != nil {
		return page{}, err
	}
	filter, err := selectors.BuildFilter(kind)
	if err != nil {
		return page{}, err
	}
	return loadPage(rowRange, chargeColumns, func(c billing.Charge) int64 { return c.Number },
		func(r ledger.Range) iter.Seq2[billing.Charge, error] { return s.Ledger.ListCharges(ctx, filter, r) })
}

func (s *server) listDeadLetters(ctx context.Context, input *listInput) (page, error) {
	var selectors selector.DeadLetters
	rowRange, err := input.parseQuery(selectors.Parameters())
	if err != nil {
		return page{}, err
	}
	kind, err := s.loadPeriodKind(ctx, selectors.Period)
	if err != nil {
		return page{}, err
	}
	filter, err := selectors.BuildFilter(kind)
	if err != nil {
		return page{}, err
	}
	return loadPage(rowRange, deadLetterColumns, func(d ledger.DeadLetterSummary) int64 { return d.Number },
		func(r ledger.Range) iter.Seq2[ledger.DeadLetterSummary, error] {
			return s.Ledger.ListDeadLetters(ctx, filter, r)
		})
}

// getCharge returns the object of `explain`, with the charge's own fields at the top level, as they are in a list.
func (s *server) getCharge(ctx context.Context, input *idInput) (map[string]any, error) {
	history, err := report.LoadChargeHistory(ctx, s.Ledger, input.ID)
	if err != nil {
		return nil, err
	}
	health, err := report.LoadHealth(ctx, s.Ledger)
	if err != nil {
		return nil, err
	}
	object := new(report.Explanation{Histories: []ledger.ChargeHistory{history}, Health: health}).ToObject().Charges[0]
	encoded, err := json.Marshal(object, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return nil, err
	}
	var members map[string]jsontext.Value
	err = json.Unmarshal(encoded, &members)
	delete(members, "charge")
	fields := maps.Clone(object.Charge)
	for name, value := range members {
		fields[name] = value
	}
	return fields, err
}

func (s *server) getDeadLetter(ctx context.Context, input *idInput) (report.DeadLetterObject, error) {
	detail, err := report.LoadDeadLetter(ctx, s.Ledger, input.ID)
	return detail.ToObject(), err
}

func (s *server) getStatus(ctx context.Context, _ *struct{}) (report.Status, error) {
	status, err := report.LoadStatus(ctx, s.Ledger)
	if err == nil && s.Partitions != nil {
		status.Partitions, _ = s.Partitions(ctx) // the field is omitted while the source is unavailable
	}
	return status, err
}

func (s *server) getReport(ctx context.Context, input *periodInput) (period report.Period, err error) {
	var text selector.Text
	if err := selector.SetParameters([]selector.Parameter{{Name: "period", Value: &text}}, map[string][]string{"period": {input.Period}}); err != nil {
		return period, err
	}
	kind, err := s.loadPeriodKind(ctx, text)
	if err != nil {
		return period, err
	}
	if period.Period, err = selector.ParsePeriodOrMonth(kind, text, time.Now()); err != nil {
		return period, err
	}
	err = period.Load(ctx, s.Ledger, event.Rules{}) // the rules are needed only for expected ids
	return period, err
}
