package service

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/internal/retry"
	"github.com/ehbilling/ehbilling/processor"
)

const (
	// sourceSampleCount is how many of the source's newest events the check of a changed mapping reads.
	sourceSampleCount   = 500
	sourceSampleTimeout = 30 * time.Second
)

// waitForMappingCheck retries checkMappingChange through an outage.
func (i *instance) waitForMappingCheck(ctx context.Context) error {
	isPermanent := func(err error) bool {
		return errors.Is(err, billing.ErrMappingChanged) || processor.IsFatal(err) || IsSettingError(err)
	}
	return retry.Policy{IsPermanent: isPermanent}.Do(ctx, func() error {
		err := i.checkMappingChange(ctx)
		if !errors.Is(err, billing.ErrMappingChanged) {
			i.health.Report("ledger", "mapping check", err)
		}
		return err
	})
}

// checkMappingChange compares the mapping with the one that the source's instances last published, which this instance
// then replaces. A source that has published nothing ran without a mapping.
func (i *instance) checkMappingChange(ctx context.Context) error {
	controls, err := i.ledger.GetControls(ctx)
	rules := i.Settings.Events.Rules()
	published, found := controls.Sources[i.source.Name()]
	isChanged := published.Mapping != rules.Mapping.Source()
	// A later first period may have allowed an earlier change of ids.
	isFirstPeriodEarlier := rules.FirstPeriod < published.FirstPeriod
	if err != nil || !controls.HasCharges || !isChanged && !isFirstPeriodEarlier {
		return err
	}
	if !found {
		published.Currency = rules.Currency
	}
	previous, err := published.OverrideRules(rules)
	if err != nil {
		return fmt.Errorf("%w, which cannot be compared with it: %w", billing.ErrMappingChanged, err)
	}
	samples, err := i.ledger.ListEventSamples(ctx, i.source.Name())
	if err != nil {
		return err
	}
	// A queue no longer has the events that were billed, and only a log can add to the ledger's samples.
	if _, isLog := i.source.(processor.CheckpointedSource); isLog && isChanged {
		sampleCtx, cancel := context.WithTimeout(ctx, sourceSampleTimeout)
		defer cancel()
		events, err := i.source.Sample(sampleCtx, sourceSampleCount)
		if err != nil {
			return fmt.Errorf("sample the source to test the changed mapping: %w", err)
		}
		for _, e := range events {
			samples = append(samples, billing.EventSample{Body: e.Body, Properties: event.StoreProperties(e.Properties), Origin: e.Origin()})
		}
	}
	if err := billing.CheckMappingChange(ctx, i.ledger, previous, rules, samples); err != nil {
		return err
	}
	i.Log.Info("the mapping bills no sampled event again", zap.Int("samples", len(samples)))
	return nil
}
