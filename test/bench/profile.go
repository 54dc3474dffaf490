package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/ehbilling/ehbilling/test/stack"
)

var punctuation = regexp.MustCompile(`\W+`)

// startProfiling starts a CPU profile of the newest instance if -profile is set. The returned function waits for
// the CPU profile and then saves a heap profile.
func (t *trial) startProfiling(ctx context.Context, duration time.Duration) (finish func() error) {
	if t.pprofAddr == "" {
		return func() error { return nil }
	}
	cpu := make(chan error, 1)
	go func() { cpu <- t.saveProfile(ctx, "cpu", fmt.Sprintf("profile?seconds=%.0f", duration.Seconds())) }()
	return func() error { return errors.Join(<-cpu, t.saveProfile(ctx, "heap", "heap")) }
}

func (t *trial) saveProfile(ctx context.Context, kind, path string) error {
	status, body, err := (&stack.Instance{Addr: t.pprofAddr}).Get(ctx, "/debug/pprof/"+path)
	if err != nil {
		return err
	}
	if status != http.StatusOK {
		return fmt.Errorf("fetch the %s profile: status %d: %s", kind, status, body)
	}
	if err := os.MkdirAll(t.profileDirectory, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(t.profileDirectory, punctuation.ReplaceAllString(t.name, "-")+"."+kind+".pprof"), []byte(body), 0o644)
}
