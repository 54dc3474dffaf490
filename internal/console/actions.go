package console

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/ehbilling/ehbilling/billing/money"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/billing/selector"
	"github.com/ehbilling/ehbilling/internal/access"
	"github.com/ehbilling/ehbilling/internal/output"
	"github.com/ehbilling/ehbilling/internal/report"
)

const (
	// maxActionRows and maxBulkActions bound the memory of actions on lists, which hold their whole selection.
	maxActionRows  = 100_000
	maxBulkActions = 2
)

// An action is one operator action with its selection and options, all of which are in the URL.
// GET previews it, and POST to the same URL applies it with the preview's digest and a note.
type action struct {
	Title string
	// Verb labels the button that confirms.
	Verb    string
	BackURL string
	// Fields are the options that the user can change before confirming.
	Fields       []field
	RequiresNote bool

	role    access.Role
	options operator.BulkOptions
	// commandArgs are those of the equivalent command.
	commandArgs []string
	isBulk      bool
	// run fills page. It is nil if a required field is empty.
	run func(context.Context, operator.Bulk, operator.BulkOptions, *actionPage) error
}

type field struct {
	Name, Label, Value string
	IsCheckbox         bool
}

type actionPage struct {
	action

	// IsApplied is false for a preview.
	IsApplied  bool
	CanConfirm bool
	Lines      []string
	Advice     []report.Advice
	// Breakdown has the totals by reason code.
	Breakdown []string
	Digest    string
	Command   report.Segment
	// Rejections and Rows are the first results of each kind, and OmittedCount counts the others.
	Rejections, Rows []operator.Result
	OmittedCount     int64
	// Error is set if the action stopped after it had changed some rows.
	Error string
}

type actionParser func(ctx context.Context, name string, query url.Values) (action, error)

func (c *console) newActionLoader(parse actionParser) pageLoader {
	return func(ctx context.Context, r *http.Request) (any, error) {
		if err := access.RequireRole(ctx, access.Operator); err != nil {
			return nil, err
		}
		a, err := parse(ctx, r.PathValue("action"), r.URL.Query())
		if err != nil {
			return nil, err
		}
		page := actionPage{action: a, IsApplied: r.Method == http.MethodPost}
		if a.options.DryRun, a.options.MaxRows = !page.IsApplied, maxActionRows; page.IsApplied {
			if err := r.ParseForm(); err != nil {
				return nil, newBadRequestError("The form is invalid, or longer than %d bytes.", access.MaxBodyBytes)
			}
			if previewURL, isChanged := a.buildPreviewURL(r); isChanged || r.PostForm.Has("preview") {
				return http.RedirectHandler(previewURL, http.StatusSeeOther), nil
			}
			if a.options.Note, a.options.Digest = r.PostForm.Get("note"), r.PostForm.Get("digest"); a.run == nil || a.options.Digest == "" {
				return nil, newBadRequestError("Nothing was changed: the form lacks the digest of a preview.")
			}
		}
		if a.run == nil {
			return page, access.RequireRole(ctx, a.role)
		}
		if a.isBulk {
			if !c.bulkActions.TryAcquire(1) {
				return nil, pageError{http.StatusTooManyRequests, "Busy", fmt.Sprintf("Nothing was changed: %d actions on lists are in progress.", maxBulkActions)}
			}
			defer c.bulkActions.Release(1)
		}
		// The request's context is used, because ctx has the timeout of a read.
		err = c.NewOperator.RunAction(r.Context(), a.role, &a.options.ActionOptions, func(ctx context.Context, bulk operator.Bulk) error { //nolint:contextcheck // see above
			return a.run(ctx, bulk, a.options, &page)
		})
		return finishAction(page, err)
	}
}

// buildPreviewURL returns the request's URL with the form's fields. isChanged is true if the user edited one after
// the preview, in which case neither value may be applied.
func (a action) buildPreviewURL(r *http.Request) (previewURL string, isChanged bool) {
	query := r.URL.Query()
	for _, f := range a.Fields {
		value := strings.TrimSpace(r.PostForm.Get(f.Name))
		isChanged = isChanged || value != f.Value
		query.Set(f.Name, value)
	}
	return r.URL.EscapedPath() + "?" + query.Encode(), isChanged
}

func finishAction(page actionPage, err error) (any, error) {
	switch {
	case err != nil && page.IsApplied && len(page.Rows) > 0:
		_, page.Error = access.ClassifyError(err)
	case err != nil:
		return nil, err
	case page.IsApplied && !page.isBulk && len(page.Rejections) > 0:
		return nil, page.Rejections[0].Rejection
	case page.IsApplied && !page.isBulk:
		return http.RedirectHandler(page.BackURL, http.StatusSeeOther), nil
	}
	page.Command = report.NewCommand(page.commandArgs...)
	return page, nil
}

func (p *actionPage) addResults(names operator.ActionNames, noun string, results iter.Seq2[operator.Result, error]) (runErr error) {
	var summary operator.Summary
	for result, err := range results {
		if runErr = err; err != nil {
			break
		}
		summary.Add(result)
		rows := &p.Rows
		if result.Rejection != nil {
			rows = &p.Rejections
		}
		if len(*rows) < rowsPerPage {
			*rows = append(*rows, result)
		} else {
			p.OmittedCount++
		}
	}
	p.Lines, p.CanConfirm = report.DescribeSummary(names, noun, !p.IsApplied, summary), summary.Applied.Count > 0
	if p.Digest = summary.Selection.Digest(); p.isBulk {
		p.Breakdown = report.DescribeByReasonCode(summary.Selection.ByReasonCode, noun)
	}
	p.commandArgs = append(p.commandArgs, "--digest", p.Digest, "--yes")
	return runErr
}

// newRowAction takes the id from query, and sets the selectors from the parameters that are not optionNames.
func newRowAction(collection, noun string, names operator.ActionNames, selectors []selector.Parameter, query url.Values, optionNames ...string,
) (a action, ids []string, _ error) {
	a = action{Verb: output.Capitalize(names.Verb), role: access.Operator, commandArgs: []string{collection, names.Name}}
	selectorValues := query.Clone()
	for _, name := range append(optionNames, "id") {
		selectorValues.Del(name)
	}
	if id := query.Get("id"); id != "" {
		ids, a.Title, a.BackURL = []string{id}, a.Verb+": one "+noun, "/"+collection+"/"+url.PathEscape(id)
	} else {
		a.Title, a.BackURL, a.isBulk = a.Verb+": every matching "+noun, "/"+collection+"?"+selectorValues.Encode(), true
	}
	a.commandArgs = slices.Concat(a.commandArgs, ids, toFlags(selectorValues))
	return a, ids, selector.SetParameters(selectors, selectorValues)
}

func (c *console) parseChargeAction(ctx context.Context, name string, query url.Values) (action, error) {
	index := slices.IndexFunc(operator.ChargeActions, func(a operator.ChargeAction) bool { return a.Name == name })
	if index < 0 {
		return action{}, newNotFoundError("There is no action %q on charges.", name)
	}
	var selection operator.ChargeSelection
	chargeAction := operator.ChargeActions[index]
	a, ids, err := newRowAction("charges", "charge", chargeAction.ActionNames, selection.Selectors.Parameters(), query, "payment-method", "total")
	selection.IDs, a.role = ids, access.GetChargeActionRole(chargeAction)
	a.run = func(ctx context.Context, bulk operator.Bulk, options operator.BulkOptions, page *actionPage) error {
		results, err := bulk.RunChargeAction(ctx, chargeAction, selection, options)
		if err != nil {
			return err
		}
		return page.addResults(chargeAction.ActionNames, "charge", results)
	}
	switch {
	case err != nil:
		return a, err
	case chargeAction.TakesTotal:
		err = c.setTotal(ctx, &a, query.Get("id"), strings.TrimSpace(query.Get("total")))
	case chargeAction.TakesPaymentMethod && !a.isBulk:
		a.options.PaymentMethod = strings.TrimSpace(query.Get("payment-method"))
		a.Fields = []field{{Name: "payment-method", Label: "Another payment method: its id, or default (optional)", Value: a.options.PaymentMethod}}
		if a.options.PaymentMethod != "" {
			a.commandArgs = append(a.commandArgs, "--payment-method", a.options.PaymentMethod)
		}
	}
	return a, err
}

// setTotal parses text in the major unit of the charge's currency.
func (c *console) setTotal(ctx context.Context, a *action, id, text string) error {
	charge, err := report.LoadCharge(ctx, c.Ledger, id)
	if err != nil {
		return err
	}
	current := charge.GetTotal()
	a.Fields = []field{{Name: "total", Label: "The correct total, not the difference. It is now " + money.Format(current.AmountMinor, current.Currency), Value: text}}
	if text == "" {
		a.run = nil
		return nil
	}
	totalMinor, err := money.Parse(text, current.Currency)
	if err != nil {
		return newBadRequestError("The total %q is invalid: %v.", text, err)
	}
	a.options.TotalMinor, a.commandArgs = &totalMinor, append(a.commandArgs, "--amount-cents", strconv.FormatInt(totalMinor, 10))
	return nil
}

func parseDeadLetterAction(ctx context.Context, name string, query url.Values) (action, error) {
	index := slices.IndexFunc(operator.DeadLetterActions, func(a operator.DeadLetterAction) bool { return a.Name == name })
	if index < 0 {
		return action{}, newNotFoundError("There is no action %q on dead letters.", name)
	}
	var selection operator.DeadLetterSelection
	deadLetterAction := operator.DeadLetterActions[index]
	a, ids, err := newRowAction("dead-letters", "dead letter", deadLetterAction.ActionNames, selection.Selectors.Parameters(), query, "include-paid")
	selection.IDs = ids
	a.run = func(ctx context.Context, bulk operator.Bulk, options operator.BulkOptions, page *actionPage) error {
		results, err := bulk.RunDeadLetterAction(ctx, deadLetterAction, selection, options)
		if err != nil {
			return err
		}
		return page.addResults(deadLetterAction.ActionNames, "dead letter", results)
	}
	if deadLetterAction.IsCorrection {
		if a.options.IncludePaid = query.Get("include-paid") == "true"; a.options.IncludePaid {
			a.commandArgs = append(a.commandArgs, "--include-paid")
		}
		if access.RequireRole(ctx, access.Admin) == nil {
			a.Fields = []field{{Name: "include-paid", Label: "Also correct paid charges, by refunding or collecting the difference", Value: query.Get("include-paid"), IsCheckbox: true}}
		}
	}
	return a, err
}

// noDigest is the digest of an action that selects no rows.
const noDigest = "none"

func parseLedgerAction(_ context.Context, name string, query url.Values) (action, error) {
	a := action{BackURL: "/", role: access.Operator, commandArgs: []string{name}}
	switch id := query.Get("id"); name {
	case "pause":
		a.Title, a.run = "Pause charging", runPause
	case "resume":
		a.Title, a.run = "Resume charging", runResume
	case "acknowledge":
		a.Title, a.RequiresNote, a.BackURL = "Acknowledge the differences", true, "/charges/"+url.PathEscape(id)
		a.commandArgs = []string{"reconcile", name, id, "--note", "REASON"}
		a.run = func(ctx context.Context, bulk operator.Bulk, options operator.BulkOptions, page *actionPage) error {
			if options.DryRun {
				options.Note = "preview"
			}
			differences, err := bulk.AcknowledgeDifferences(ctx, []string{cmp.Or(id, "-")}, options.ActionOptions)
			for _, difference := range differences {
				page.Lines = append(page.Lines, report.DescribeDifference(difference))
			}
			page.CanConfirm, page.Digest = len(differences) > 0, noDigest
			return err
		}
	default:
		return a, newNotFoundError("There is no action %q.", name)
	}
	a.Verb = output.Capitalize(name)
	return a, nil
}

func runPause(ctx context.Context, bulk operator.Bulk, options operator.BulkOptions, page *actionPage) error {
	page.Lines = []string{"Within a second, no instance starts a payment. Events are still read, and recorded as held charges."}
	page.CanConfirm, page.Digest = true, noDigest
	return bulk.Pause(ctx, options.ActionOptions)
}

func runResume(ctx context.Context, bulk operator.Bulk, options operator.BulkOptions, page *actionPage) error {
	preview, err := bulk.PreviewResume(ctx, options.Digest)
	if page.CanConfirm = preview.CanResume(); err != nil || !page.CanConfirm {
		page.Lines = []string{"Charging is not paused."}
		return err
	}
	page.Lines = []string{"The pause holds " + report.DescribeTally(preview.Selection.Total, "charge") + ". They are collected, unless another hold applies."}
	page.Breakdown = report.DescribeByReasonCode(preview.Selection.ByReasonCode, "charge")
	for _, line := range report.DescribeByReasonCode(preview.OtherHolds, "charge") {
		page.Lines = append(page.Lines, "These stay held, for"+line+".")
	}
	if preview.Controls.RollbackDetected {
		page.Advice = report.RollbackChecklist
	}
	page.Digest = preview.Selection.Digest()
	page.commandArgs = append(page.commandArgs, "--digest", page.Digest, "--yes")
	_, err = bulk.ResumeAsPreviewed(ctx, preview, options.ActionOptions, func(int) {})
	return err
}
