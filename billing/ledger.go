package billing

import (
	"context"
	"time"

	"github.com/ehbilling/ehbilling/billing/event"
)

// Ledger is the database. Each method returns once its change is durable.
// A Ledger stores rows and checks preconditions; it contains no business rule.
type Ledger interface {
	ChargeStore
	DeadLetterStore
	ExternalPaymentStore
	DifferenceStore
	ControlStore
	RateStore
	ImportStore
	RollbackStore
	ErasureStore
}

// BatchSize is the number of rows that bulk operations read or write in one statement.
const BatchSize = 1000

// ChargeStore stores charges.
type ChargeStore interface {
	BulkChargeStore
	// GetCharge returns the zero Charge if there is no row. It may share a statement with other callers.
	GetCharge(ctx context.Context, id string) (Charge, error)
	// WriteCharge applies one write, and may share a commit with other callers.
	WriteCharge(ctx context.Context, write ChargeWrite) (WriteResult, error)
	// WithTransaction commits everything that change wrote, or nothing if change fails.
	WithTransaction(ctx context.Context, change func(BulkChargeStore) error) error
	// RecordDuplicates records each occurrence whose row has exactly the request's ids and no conflict
	// with it. It returns, in any order, the indexes of those whose row is not in progress.
	RecordDuplicates(ctx context.Context, occurrences []Occurrence) (finalIndexes []int, err error)
	// AdvanceWatermark raises a customer's scan watermark. It does nothing if the database was rolled back since from was read.
	AdvanceWatermark(ctx context.Context, customerID string, from Watermark, to time.Time) error

	// ClaimDue leases the rows of one kind that are due at now, by setting their DueAt to until.
	ClaimDue(ctx context.Context, kind DueKind, now, until time.Time, limit int) ([]DueCharge, error)
	// ExtendChargeLeases raises the DueAt of rows in progress to until, so that other sweepers skip them.
	ExtendChargeLeases(ctx context.Context, ids []string, until time.Time) error
	// ExpediteCharges lowers to dueAt the DueAt of the customer's rows in the given states. It skips rows that are never due.
	ExpediteCharges(ctx context.Context, customerID string, states []State, dueAt time.Time) error
	// ListPausedCharges pages by Number through the rows that are held only by a pause.
	ListPausedCharges(ctx context.Context, afterNumber int64, limit int) ([]Charge, error)
	// ListFutureCharges pages by Number through the rows held as ReasonFuturePeriod whose period is at most latestPeriod.
	ListFutureCharges(ctx context.Context, latestPeriod string, afterNumber int64, limit int) ([]Charge, error)
	// GetGrowthBaseline returns the largest amount, less refunds, of the customer's succeeded and paid_elsewhere rows. If that is zero,
	// it returns the largest of their rows that are older than createdAt and are pending, prepared, processing or held by a pause.
	GetGrowthBaseline(ctx context.Context, customerID, currency string, createdAt time.Time) (amountMinor int64, err error)

	// ListSupplements returns the supplements of a charge, in any order.
	ListSupplements(ctx context.Context, chargeID string) ([]Charge, error)

	// FindChargeIDByIntent returns the id of the charge to which the PaymentIntent is or was attached, or "".
	FindChargeIDByIntent(ctx context.Context, intentID string) (string, error)
	// FindPaidIntentID returns the id of any PaymentIntent that was paid, or "".
	FindPaidIntentID(ctx context.Context) (string, error)
	// ListPaidCharges pages through the succeeded rows whose PaymentIntents were created in the range.
	ListPaidCharges(ctx context.Context, created TimeRange, after Charge, limit int) ([]Charge, error)
}

// BulkChargeStore reads and writes many rows in one statement.
type BulkChargeStore interface {
	// GetCharges omits the ids that have no row.
	GetCharges(ctx context.Context, ids []string) (map[string]Charge, error)
	// WriteCharges takes at most one write for each charge. Caps are checked in the order of the writes, and not in a transaction's store.
	WriteCharges(ctx context.Context, writes []ChargeWrite) ([]WriteResult, error)
}

// ChargeWrite inserts or conditionally replaces a row, and appends to its history.
type ChargeWrite struct {
	Charge Charge
	// Expected is the zero Version for an insert. For an update, the row must also have Charge.CreatedAt.
	Expected Version
	// CustomerCap, unless zero, limits the sum of the customer's charges in this period and currency.
	CustomerCap int64
	// MinGrowthBaseline prevents the write if GetGrowthBaseline would return less, but not zero.
	MinGrowthBaseline int64
	// Entry is not appended if it has no Action.
	Entry HistoryEntry
}

// WriteResult is the result of a ChargeWrite. If neither Written nor OverCap is set, the row had another Version,
// or MinGrowthBaseline prevented the write.
type WriteResult struct {
	Written, OverCap bool
	// ScanWatermark is the customer's at the time of the write.
	ScanWatermark Watermark
}

// HistoryEntry says who or what changed a charge.
type HistoryEntry struct {
	Action Action
	Actor  string
	Note   string
	// Origin is the position of the event, and RequestID identifies the Stripe request that returned the outcome.
	Origin, RequestID string
}

// Occurrence is a charge request and the position of the event that contained it.
type Occurrence struct {
	Request *event.ChargeRequest
	Origin  string
}

// DueKind divides the rows that are due between the two sweepers.
type DueKind int

const (
	// DuePolls are unpaid rows that have a PaymentIntent, are not in progress and have no retry due.
	DuePolls DueKind = iota
	// DuePayments are all other rows.
	DuePayments
)

// DueCharge is a row that the sweeper has leased.
type DueCharge struct{ ChargeID, CustomerID string }

// DeadLetterStore stores dead letters.
type DeadLetterStore interface {
	// SaveDeadLetter inserts the dead letter or increments its Count. A new origin reopens a closed one.
	SaveDeadLetter(ctx context.Context, deadLetter DeadLetter) error
	// GetDeadLetter returns the zero DeadLetter for an unknown id.
	GetDeadLetter(ctx context.Context, id string) (DeadLetter, error)
	// UpdateDeadLetter stores State, ReasonCode, Reason, ChargeID, Actor and Note.
	UpdateDeadLetter(ctx context.Context, deadLetter DeadLetter) error
}

// ControlStore stores the state that all instances and commands of one ledger share.
type ControlStore interface {
	GetControls(ctx context.Context) (Controls, error)
	// SaveImmutableSettings does nothing if the ledger has charges under other settings. A change requests a repair.
	SaveImmutableSettings(ctx context.Context, settings ImmutableSettings) error
	// PublishSettings replaces the entry of a source in Controls.Sources, and sets Controls.Caps.
	PublishSettings(ctx context.Context, source string, settings SourceSettings) error
	// SetPaused also clears Controls.RollbackDetected when paused is false.
	SetPaused(ctx context.Context, paused bool, reason string) error
	// SaveErrorStreak reports false unless streak.Revision is one more than the stored one.
	// A non-empty pauseReason also pauses charging, if it is not paused yet.
	SaveErrorStreak(ctx context.Context, streak ErrorStreak, pauseReason string) (saved bool, err error)
	// RequestRepair increments Controls.RepairsRequested.
	RequestRepair(ctx context.Context) error
	// SaveScan replaces Controls.Scan and reports true, unless the stored scan started at another
	// time than storedStartedAt, another repair was requested, or the database server has changed.
	// A new scan also sets Controls.LastVerified to its start, because its repair restores every row that was lost before then.
	SaveScan(ctx context.Context, scan Scan, storedStartedAt, serverStart time.Time) (bool, error)
	// FinishRepair sets Controls.RepairsDone to count. Every customer's scan watermark is then
	// at least the lowest watermark that any repair gave.
	FinishRepair(ctx context.Context, count int, keyID string, watermark Watermark) error
	// RecordVerified stores Controls.LastVerified, unless the database server has changed.
	RecordVerified(ctx context.Context, verified Watermark) error
	// ClaimJob acquires or extends the lease on a job that only one instance should run.
	ClaimJob(ctx context.Context, job, holder string, lease time.Duration) (bool, error)
	// FinishAudit stores where the next periodic comparison starts, and how many differences this one found.
	FinishAudit(ctx context.Context, next time.Time, differenceCount int) error
	// CompactTotals merges the pending changes into the stored totals, and the recorded duplicates into their counts.
	CompactTotals(ctx context.Context) error
}

// RateStore divides the Stripe rate limit among all instances and commands of one ledger.
type RateStore interface {
	// ReserveRateWindow reserves the next free window of the given length, and returns the delay until it starts.
	ReserveRateWindow(ctx context.Context, length time.Duration) (delay time.Duration, err error)
	// DelayRateWindow makes the next free window start no sooner than after delay.
	DelayRateWindow(ctx context.Context, delay time.Duration) error
}
