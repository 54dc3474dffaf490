package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/ehbilling/ehbilling/test/child"
	"github.com/ehbilling/ehbilling/test/stack"
)

// runDevMode charges the events without a crash, and keeps the stack running until ctx is canceled.
func (d *demo) runDevMode(ctx context.Context) error {
	port, err := child.FindFreePort()
	if err != nil {
		return err
	}
	console := child.FormatLoopbackAddr(port)
	var entries, tokenLines []string
	for _, role := range []string{"viewer", "operator", "admin"} {
		token := rand.Text()
		entries, tokenLines = append(entries, "demo-"+role+":"+role+":"+token), append(tokenLines, fmt.Sprintf("  %-8s  %s", role, token))
	}
	links, err := stack.NewLinkSettings()
	if err != nil {
		return err
	}
	instance, err := d.sendEventsAndStart(ctx, generateEvents(), links, stack.Settings{"CONSOLE_ADDR": console, "ACCESS_TOKENS": strings.Join(entries, ",")})
	if err != nil {
		return err
	}
	if err := d.waitAndReport(ctx); err != nil {
		return err
	}
	if err := d.printLinks(ctx); err != nil {
		return err
	}
	d.printLine("\nTo use this stack from another terminal, paste:\n")
	for _, variable := range d.Settings.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		d.printLine("export %s=%s", name, shellQuote(value))
	}
	d.printLine(`ehbilling() { %s "$@"; }`, shellQuote(d.Binary))
	d.printLine("\nConsole  http://%s/\nAPI      http://%[1]s/api/v1/openapi.json\nMetrics  http://%s/metrics", console, instance.Addr)
	d.printLine("\nGive a token as the password in a browser, or as a bearer token:\n%s", strings.Join(tokenLines, "\n"))
	d.printLine("\nCtrl-C stops everything and deletes the data.")

	// The stack keeps running after the instance exits, so that a developer can start another build against it.
	select {
	case <-instance.Done():
		d.printLine("\nThe instance has exited; the other servers are still running. %v", instance.ExitError())
		<-ctx.Done()
	case <-ctx.Done():
	}
	return nil
}

func shellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
