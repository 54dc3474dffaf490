package main

import (
	"context"
	"time"

	"github.com/ehbilling/ehbilling/test/stack"
)

// newRoutesWorkload times the other routes of an instance's API and console, one request at a time.
func newRoutesWorkload(useLedger workload) workload {
	return func(ctx context.Context, t *trial) error {
		if err := t.openStack(ctx, stack.Config{}); err != nil {
			return err
		}
		if err := useLedger(ctx, t); err != nil {
			return err
		}
		declined, err := t.ListCharges(ctx, "--state", "declined", "--limit", "1")
		if err != nil {
			return err
		}
		client, err := t.enableAPI()
		if err != nil {
			return err
		}
		instance, err := t.startInstance("a")
		if err != nil {
			return err
		}
		if err := instance.WaitUntilReady(ctx); err != nil {
			return err
		}
		for _, route := range []struct{ name, path, body string }{
			{"100 declined charges", "/api/v1/charges?state=declined&period=" + lastSeededPeriod, ""},
			{"one charge", "/api/v1/charges/" + declined[0].ID, ""},
			{"100 dead letters", "/api/v1/dead-letters", ""},
			{"status", "/api/v1/status", ""},
			{"report", "/api/v1/reports/" + lastSeededPeriod, ""},
			{"dry run of a retry", "/api/v1/charges/" + declined[0].ID + "/retry", `{"dryRun": true}`},
			{"console overview", "/", ""},
			{"console search", "/charges?q=ACC-OK_42", ""},
		} {
			var latencies []float64
			for range t.scaleCount(100) {
				startTime := time.Now()
				if _, err := client.sendRequest(ctx, route.path, route.body); err != nil {
					return err
				}
				latencies = append(latencies, toMilliseconds(time.Since(startTime)))
				// Stay below the limit of 200 requests per second.
				if err := sleep(ctx, time.Until(startTime.Add(5*time.Millisecond))); err != nil {
					return err
				}
			}
			t.report(route.name+": median ms", computeQuantile(latencies, 0.5))
			t.report(route.name+": p99 ms", computeQuantile(latencies, 0.99))
		}
		return nil
	}
}
