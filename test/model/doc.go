// Package model checks the Promela models of the payment steps and the refund steps with Spin.
// It has only tests; docs/model.md states what they prove.
package model
