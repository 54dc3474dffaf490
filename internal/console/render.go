package console

import (
	"context"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"strings"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/money"
	"github.com/ehbilling/ehbilling/internal/access"
	"github.com/ehbilling/ehbilling/internal/output"
	"github.com/ehbilling/ehbilling/internal/report"
)

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"formatCount":        output.FormatCount[int64],
	"formatBytes":        func(n int) string { return output.FormatCount(n, "byte") },
	"formatNumber":       output.FormatNumber,
	"formatMoney":        money.Format,
	"formatTime":         report.FormatTime,
	"now":                time.Now,
	"describeOutcome":    report.DescribeOutcome,
	"adviseOnCharge":     report.AdviseOnCharge,
	"adviseOnDeadLetter": report.AdviseOnDeadLetter,
	"canOperate":         func(caller access.Caller) bool { return caller.Role >= access.Operator },
	"newCommand":         report.NewCommand,
	"getColorClass":      func(state billing.State) string { return groups[getStateGroup(state)].ColorClass },
}).ParseFS(files, "templates/*.html"))

// A pageLoader returns a template's data, or an http.Handler that writes the response instead.
type pageLoader func(context.Context, *http.Request) (any, error)

// A pageError is rendered instead of the requested page.
type pageError struct {
	status        int
	Title, Detail string
}

func (p pageError) Error() string { return p.Detail }

// IsOutage distinguishes an unavailable ledger from an invalid request.
func (p pageError) IsOutage() bool { return p.status == http.StatusServiceUnavailable }

func newNotFoundError(format string, args ...any) error {
	return pageError{http.StatusNotFound, "Not found", fmt.Sprintf(format, args...)}
}

func newBadRequestError(format string, args ...any) error {
	return pageError{http.StatusBadRequest, "Invalid request", fmt.Sprintf(format, args...)}
}

// A layout is the part that every page has.
type layout struct {
	Title  string
	Caller access.Caller
	// Pause is nil on the overview, which shows it in full.
	Pause *report.Pause
}

func (c *console) newPageHandler(name string, load pageLoader) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), access.ReadTimeout)
		defer cancel()
		frame := layout{Caller: access.GetCaller(ctx)}
		var data any
		err := validateParameters(r)
		if err == nil {
			data, err = load(ctx, r)
		}
		if handler, ok := data.(http.Handler); err != nil {
			p := toPageError(err)
			frame.Title = p.Title
			renderPage(w, p.status, "error", frame, p)
		} else if ok {
			handler.ServeHTTP(w, r)
		} else {
			if frame.Title = output.Capitalize(strings.ReplaceAll(name, "-", " ")); name != "overview" {
				frame.Pause = c.loadPause(ctx)
			}
			renderPage(w, http.StatusOK, name, frame, data)
		}
	})
}

// loadPause returns nil after an error, because a page that has loaded, such as the result of an action, must still be shown.
func (c *console) loadPause(ctx context.Context) *report.Pause {
	controls, err := c.Ledger.GetControls(ctx)
	if err != nil {
		return nil
	}
	pause, err := report.LoadPause(ctx, c.Ledger, controls)
	if err != nil {
		return nil
	}
	return pause
}

var errorTitles = map[int]string{
	http.StatusBadRequest: "Invalid request", http.StatusForbidden: "Not permitted", http.StatusNotFound: "Not found",
	http.StatusConflict: "The action was refused", http.StatusServiceUnavailable: "The ledger cannot be read",
}

func toPageError(err error) pageError {
	if p, ok := errors.AsType[pageError](err); ok {
		return p
	}
	status, detail := access.ClassifyError(err)
	if _, ok := errors.AsType[*billing.StripeError](err); ok || errors.Is(err, billing.ErrNoStripe) {
		return pageError{status, "The request to Stripe failed", detail}
	}
	return pageError{status, errorTitles[status], detail}
}

func renderPage(w http.ResponseWriter, status int, name string, frame layout, data any) {
	var page strings.Builder
	err := errors.Join(templates.ExecuteTemplate(&page, "header", frame), templates.ExecuteTemplate(&page, name+".html", data),
		templates.ExecuteTemplate(&page, "footer", nil))
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = w.Write([]byte(escapeControlCharacters(page.String()))) // fails only if the client has disconnected
}

// validateParameters rejects invalid UTF-8, which PostgreSQL cannot compare, and control characters, which must not reach a copied command.
func validateParameters(r *http.Request) error {
	texts := []string{r.PathValue("id")}
	for name := range r.URL.Query() {
		if name != "q" { // searchID cleans it
			texts = append(texts, getParameter(r, name))
		}
	}
	for _, text := range texts {
		if output.EscapeText(text) != text {
			return newBadRequestError("%+q contains a control character, or is not UTF-8.", text)
		}
	}
	return nil
}

// getParameter returns a query parameter without the whitespace that often surrounds a pasted ID.
func getParameter(r *http.Request, name string) string {
	return strings.TrimSpace(r.URL.Query().Get(name))
}

// escapeControlCharacters escapes every control character but newline. HTML escaping keeps them, and some reverse the text direction.
func escapeControlCharacters(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = output.EscapeText(line)
	}
	return strings.Join(lines, "\n")
}
