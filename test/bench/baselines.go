package main

import (
	"context"
	"os"
	"path/filepath"

	"github.com/ehbilling/ehbilling/test/child"
)

// The values of the baseline's BASELINE_KIND.
const (
	jobQueueBaseline = "job-queue"
	fanOutBaseline   = "fan-out"
)

// compareWithBaselines returns variants that run w on ehbilling and on both baselines.
func compareWithBaselines(w workload) []variant {
	return []variant{{"ehbilling", w}, {"job queue", withBaseline(jobQueueBaseline, w)}, {"fan-out", withBaseline(fanOutBaseline, w)}}
}

func withBaseline(kind string, w workload) workload {
	return func(ctx context.Context, t *trial) error {
		t.baseline = kind
		if err := t.buildBaseline(ctx); err != nil {
			return err
		}
		return w(ctx, t)
	}
}

func (b *bench) buildBaseline(ctx context.Context) error {
	if b.baselinePath != "" {
		return nil
	}
	path := filepath.Join(b.dir, "baseline")
	err := child.Run(ctx, child.Spec{
		Path: "go", Env: append(os.Environ(), "CGO_ENABLED=0"),
		Args: []string{"build", "-buildvcs=false", "-o", path, "github.com/ehbilling/ehbilling/test/bench/baseline"},
	})
	if err == nil {
		b.baselinePath = path
	}
	return err
}
