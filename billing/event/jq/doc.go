// Package jq runs a jq program as a pure function with bounded resources.
//
// Invariant: the outputs depend only on the program, the input and the properties. A run
// that fails or exceeds a limit returns no outputs, and the program cannot catch a limit error.
package jq
