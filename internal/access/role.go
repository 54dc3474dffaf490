// Package access authenticates and limits the requests to the API and the console.
//
// Invariant: once any credential is configured, no request without a valid one reaches a handler. With none,
// every caller is a viewer. No credential is logged or included in an error.
package access

import (
	"context"
	"slices"
	"strings"
)

// A Role includes the permissions of every lower one. The zero Role has none.
type Role int

// The roles, in ascending order.
const (
	Viewer Role = iota + 1
	Operator
	Admin
)

var roleNames = []string{"none", "viewer", "operator", "admin"}

func (r Role) String() string { return roleNames[r] }

// parseRole ignores case, and returns zero for an unknown name.
func parseRole(name string) Role {
	return Role(max(slices.Index(roleNames, strings.ToLower(strings.TrimSpace(name))), 0))
}

// A Caller is an authenticated person or application.
type Caller struct {
	// Name is recorded in the history. It is empty if no credential is configured.
	Name string
	Role Role
	// HasSession is true if the caller signed in through the OpenID provider, and so can sign out.
	HasSession bool
}

type callerKey struct{}

// GetCaller returns the caller of a request that passed a Guard.
func GetCaller(ctx context.Context) Caller {
	caller, _ := ctx.Value(callerKey{}).(Caller)
	return caller
}

// A RoleError reports a caller whose role is too low.
type RoleError struct {
	Caller   Caller
	Required Role
}

func (e *RoleError) Error() string {
	if e.Caller.Name == "" {
		return "access is read-only, because neither EHBILLING_ACCESS_TOKENS nor EHBILLING_OIDC_ISSUER is set"
	}
	return "this request requires the role " + e.Required.String() + ", but the role of " + e.Caller.Name + " is " + e.Caller.Role.String()
}

// RequireRole returns a *RoleError unless the caller has at least role.
func RequireRole(ctx context.Context, role Role) error {
	if caller := GetCaller(ctx); caller.Role < role {
		return &RoleError{caller, role}
	}
	return nil
}
