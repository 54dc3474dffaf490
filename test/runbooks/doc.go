// Package runbooks executes each page of docs/runbooks on the local stack, using only the binary. Run it with -v to
// print the commands and their output.
package runbooks
