package service

import (
	"context"
	"fmt"
	"reflect"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/internal/health"
	"github.com/ehbilling/ehbilling/internal/output"
	"github.com/ehbilling/ehbilling/internal/settings"
	"github.com/ehbilling/ehbilling/internal/wait"
)

const (
	// healthPollInterval bounds the delay until a change of health is published.
	healthPollInterval = 100 * time.Millisecond
	// lastHeartbeatTimeout is short because it delays the exit. Without that heartbeat, the previous one expires.
	lastHeartbeatTimeout = 500 * time.Millisecond
	maxErrorLength       = 600
)

// startHeartbeats publishes the instance's health to the ledger until stop is called with the instance's exit error.
func (i *instance) startHeartbeats(ctx context.Context) (stop func(exitErr error)) {
	ctx = context.WithoutCancel(ctx) // heartbeats continue during the drain
	loopCtx, cancel := context.WithCancel(ctx)
	var loop sync.WaitGroup
	loop.Go(func() {
		var (
			sent   ledger.Heartbeat
			sentAt time.Time
		)
		for running := true; running; running = wait.Sleep(loopCtx, healthPollInterval) {
			if next := i.newHeartbeat(i.health.GetState()); time.Since(sentAt) >= health.HeartbeatInterval || !reflect.DeepEqual(next, sent) {
				sent, sentAt = next, time.Now()
				i.sendHeartbeat(loopCtx, next, health.HeartbeatTTL/2)
			}
		}
	})
	return func(exitErr error) {
		cancel()
		loop.Wait()
		var errorTexts []string
		if exitErr != nil {
			errorTexts = []string{output.JoinLines(settings.AddEnvPrefix(exitErr).Error())}
		}
		i.sendHeartbeat(ctx, i.newHeartbeat(health.Stopped, errorTexts), lastHeartbeatTimeout)
	}
}

func (i *instance) newHeartbeat(phase health.Phase, errorTexts []string) ledger.Heartbeat {
	heartbeat := ledger.Heartbeat{Instance: i.Settings.Service.InstanceID, Source: i.source.Name(), Version: i.version, Phase: string(phase)}
	for _, text := range errorTexts {
		heartbeat.Errors = append(heartbeat.Errors, fmt.Sprintf("%.*s", maxErrorLength, output.EscapeText(i.Settings.RedactSecrets(text))))
	}
	return heartbeat
}

// sendHeartbeat logs a failure only at debug level, because billing reports the outages of the ledger.
func (i *instance) sendHeartbeat(ctx context.Context, heartbeat ledger.Heartbeat, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := i.ledger.SaveHeartbeat(ctx, heartbeat); err != nil {
		i.Log.Debug("could not publish the instance's health", zap.Error(err))
	}
}
