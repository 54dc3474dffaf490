// Package output prints rows as a table, a JSON array or CSV.
//
// Invariant: memory use does not grow with the number of rows, and text from an event is escaped, so that it cannot
// inject a terminal control sequence or a spreadsheet formula.
package output
