package access

import (
	"context"
	"errors"
	"net/http"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/selector"
	"github.com/ehbilling/ehbilling/internal/output"
	"github.com/ehbilling/ehbilling/internal/report"
)

// ClassifyError returns the HTTP status and the text for an error of a read model or an action.
func ClassifyError(err error) (status int, detail string) {
	detail = output.JoinLines(err.Error())
	if _, ok := errors.AsType[*RoleError](err); ok {
		return http.StatusForbidden, detail
	}
	switch _, isInvalid := errors.AsType[selector.Error](err); {
	case isInvalid:
		return http.StatusBadRequest, detail
	case errors.Is(err, report.ErrNotFound):
		return http.StatusNotFound, detail
	case errors.Is(err, billing.ErrNotAllowed):
		return http.StatusConflict, detail
	case errors.Is(err, context.DeadlineExceeded):
		detail = "The request timed out."
	}
	return http.StatusServiceUnavailable, detail
}
