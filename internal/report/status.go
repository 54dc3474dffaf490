package report

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/internal/output"
	"github.com/ehbilling/ehbilling/processor"
)

// Status is the state of the whole deployment.
type Status struct {
	Settings             billing.ImmutableSettings `json:"-"`
	Paused               bool                      `json:"paused"`
	PauseReason          string                    `json:"pauseReason"`
	Pause                *Pause                    `json:"pause,omitzero"`
	RollbackDetected     bool                      `json:"rewound"`
	RepairPending        bool                      `json:"repairPending"`
	OpenDeadLetters      int64                     `json:"openDeadLetters"`
	IgnoredEvents        int64                     `json:"ignoredEvents"`
	Differences          int                       `json:"differences"`
	NotificationsWaiting int64                     `json:"notificationsWaiting"`
	OldestInProgressAt   time.Time                 `json:"oldestUnsettledAt,omitzero"`
	Health               Health                    `json:"health"`
	// Adjustments counts those that are in progress or need an operator, by reason code.
	Adjustments map[billing.ReasonCode]int64 `json:"adjustments"`
	// Repair is nil unless a repair is running.
	Repair *RepairProgress `json:"repair,omitzero"`
	// NewestDifferences are a few of those that are not acknowledged.
	NewestDifferences []billing.Difference `json:"-"`
	// Incidents counts those of the last 24 hours.
	Incidents map[checkpoint.IncidentKind]int64 `json:"incidents"`
	Totals    []Total                           `json:"totals"`
	// Source is the name of the source of Partitions. Only IsStalled needs it.
	Source string `json:"-"`
	// Partitions is set by the caller, and stays nil if the source is unavailable.
	Partitions []processor.PartitionStatus `json:"partitions,omitzero"`

	// hasOverdueCharges is read only if no instance runs.
	hasOverdueCharges bool
}

const maxNamedDifferences = 3

// LoadStatus reads every field but Source and Partitions from the ledger.
func LoadStatus(ctx context.Context, store *ledger.Ledger) (Status, error) {
	s, err := store.GetSummary(ctx)
	if err != nil {
		return Status{}, err
	}
	differences, differenceCount, err := store.ListOpenDifferences(ctx, maxNamedDifferences)
	if err != nil {
		return Status{}, err
	}
	adjustments, err := store.CountUnfinishedAdjustments(ctx)
	if err != nil {
		return Status{}, err
	}
	pause, err := LoadPause(ctx, store, s.Controls)
	if err != nil {
		return Status{}, err
	}
	health, err := LoadHealth(ctx, store)
	if err != nil {
		return Status{}, err
	}
	var hasOverdueCharges bool
	if health.State == HealthStopped {
		if hasOverdueCharges, err = store.HasOverdueCharges(ctx); err != nil {
			return Status{}, err
		}
	}
	ignoredCount, err := store.CountIgnoredEvents(ctx)
	if err != nil {
		return Status{}, err
	}
	incidents, err := store.CountRecentIncidents(ctx)
	return Status{
		Settings: s.Settings, Paused: s.Paused, PauseReason: s.PauseReason, RollbackDetected: s.RollbackDetected, RepairPending: s.NeedsRepair(),
		OpenDeadLetters: s.OpenDeadLetters, Differences: max(s.Differences, differenceCount), NotificationsWaiting: s.NotificationsWaiting,
		Health: health, Pause: pause, Repair: getRepairProgress(s.Controls), NewestDifferences: differences, Adjustments: adjustments, IgnoredEvents: ignoredCount,
		OldestInProgressAt: s.OldestInProgressAt.UTC(), Incidents: incidents, Totals: convertTotals(s.Totals), hasOverdueCharges: hasOverdueCharges,
	}, err
}

// DescribeCharging states whether charging is on, paused, or impaired by the health of the instances.
func (s Status) DescribeCharging() string {
	switch {
	case s.Paused:
		return "Charging is PAUSED: " + cmp.Or(s.PauseReason, "no reason was given")
	case s.Health.State != HealthOK:
		return chargingByHealthState[s.Health.State] + ": " + s.Health.describeState() + "."
	case len(s.Totals) == 0:
		return "Charging is on. The ledger has no charges yet."
	}
	return "Charging is on."
}

var resumeCommand = NewCommand("resume", "--yes")

// RollbackChecklist is what an operator must verify before resuming after a database rollback.
var RollbackChecklist = []Advice{
	newAdvice("The ledger has lost writes. Payments are recovered from Stripe and events from the source, but operator actions are not."),
	newAdvice("Check before ", resumeCommand, ":"),
	newAdvice("  1. ", NewCommand("status"), " shows no pending rebuild and no events waiting."),
	newAdvice("  2. ", NewCommand("reconcile"), " finds no difference."),
	newAdvice("  3. Every import, mark-paid, cancel, apply, adjust and refund since the backup has been run again. Otherwise those charges are collected."),
	newAdvice("  4. ", NewCommand("charges", "list", "--state", "held"), " lists only what should be charged now."),
	newAdvice("  5. ", NewCommand("charges", "list", "--state", "failed,pending"), " and ", NewCommand("dead-letters", "list"),
		" show what else needs an operator action again."),
	newAdvice("  6. Every erase since the backup has been run again, because the erased data is back."),
}

var incidentDescriptions = map[checkpoint.IncidentKind]string{
	checkpoint.Retention: "events expired before they were read",
	checkpoint.Recreated: "the hub or topic was recreated or rejected a checkpoint, so events may be lost",
	checkpoint.Gap:       "sequence numbers were missing",
}

// ListWarnings returns the conditions that need an operator's attention, apart from individual charges.
func (s Status) ListWarnings() []Advice {
	var warnings []Advice
	addWarning := func(parts ...any) { warnings = append(warnings, newAdvice(parts...)) }
	if s.Pause != nil {
		addWarning(s.Pause.Describe(), " Events are held until ", resumeCommand, ".")
	}
	if s.RollbackDetected {
		warnings = append(warnings, RollbackChecklist...)
	}
	if s.RepairPending {
		addWarning(s.Repair.describe())
	}
	if age := time.Since(s.OldestInProgressAt); !s.OldestInProgressAt.IsZero() && age > time.Minute {
		addWarning("The oldest unfinished charge has been in progress for ", age.Round(time.Second), ".")
	}
	for _, kind := range slices.Sorted(maps.Keys(incidentDescriptions)) {
		if count := s.Incidents[kind]; count > 0 {
			addWarning(output.FormatCount(count, "incident"), " in the last 24 hours: ", incidentDescriptions[kind], ". Have the producer send them again.")
		}
	}
	warnings = append(warnings, listAdjustmentWarnings(s.Adjustments)...)
	if s.OpenDeadLetters > 0 {
		addWarning(output.FormatCount(s.OpenDeadLetters, "dead letter"), " open: see ", NewCommand("dead-letters", "list"), ".")
	}
	if s.Differences > 0 {
		addWarning(describeOpenDifferences(s.Differences, s.NewestDifferences), ": see ", NewCommand("reconcile"), ".")
	}
	if s.NotificationsWaiting > 0 {
		addWarning(output.FormatCount(s.NotificationsWaiting, "notification"), " not yet delivered.")
	}
	return warnings
}

// DescribeBacklog states the total lag, and the number of partitions without an owner. unowned is empty if there are none.
func DescribeBacklog(partitions []processor.PartitionStatus) (lag, unowned string) {
	var eventCount, unownedCount int64
	for _, p := range partitions {
		eventCount += p.Lag
		if p.Owner == "" {
			unownedCount++
		}
	}
	if unownedCount > 0 {
		unowned = "No instance is reading " + output.FormatCount(unownedCount, "partition") + "."
	}
	return output.FormatCount(eventCount, "event") + " waiting.", unowned
}
