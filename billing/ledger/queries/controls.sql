-- name: GetControls :one
SELECT sqlc.embed(ledger), EXISTS (SELECT FROM charges) AS has_charges, pg_postmaster_start_time()::timestamptz AS server_start,
       EXISTS (SELECT FROM imports) AS import_pending, get_database_copy_id()::text AS copy_id, get_database_timeline()::text AS timeline,
       coalesce((SELECT max(at) FROM operator_actions), '0001-01-01Z')::timestamptz AS last_action_at,
       current_setting('transaction_read_only')::boolean AS read_only
FROM ledger;

-- name: SaveImmutableSettings :exec
-- New settings give new charge ids, so this clears the watermark and requests another repair. The scope
-- can be empty although there are charges, if the database was replaced while instances were running.
UPDATE ledger
SET scope = @scope, identity = @identity, period_kind = @period_kind, stripe_mode = @stripe_mode,
    repairs_wanted = repairs_done + 1, mark = NULL
WHERE (scope = '' OR NOT EXISTS (SELECT FROM charges))
  AND ((scope, identity, period_kind) <> (@scope, @identity, @period_kind) OR @stripe_mode::text NOT IN ('', stripe_mode));

-- name: SaveStripeMode :exec
UPDATE ledger SET stripe_mode = @stripe_mode WHERE stripe_mode = '';

-- name: PublishSettings :exec
UPDATE ledger SET caps = @caps, sources = sources || @sources::jsonb;

-- name: PauseCharging :exec
-- Does not overwrite the reason of a pause for a rollback, which tells the operator what to check.
UPDATE ledger SET paused = true, pause_reason = @reason WHERE NOT rewound;

-- name: PauseForRollback :exec
UPDATE ledger SET paused = true, rewound = true, pause_reason = @reason, repairs_wanted = repairs_wanted + 1;

-- name: GetPauseFingerprint :one
SELECT get_pause_fingerprint(pause_reason)::text FROM ledger;

-- name: ResumeCharging :execrows
-- An empty fingerprint is not compared.
UPDATE ledger SET paused = false, rewound = false, pause_reason = ''
WHERE CASE WHEN @fingerprint::text = '' THEN true ELSE get_pause_fingerprint(pause_reason) = @fingerprint::text END;

-- name: RequestRepair :exec
UPDATE ledger SET repairs_wanted = repairs_wanted + 1;

-- name: FinishRepair :exec
-- The watermark never increases, because a repair with another Stripe account's key proves nothing about this one.
UPDATE ledger SET repairs_done = greatest(repairs_done, @count), scans_done = greatest(scans_done, @count),
    repair_key_id = @key_id, mark = least(mark, @watermark::timestamptz)
WHERE pg_postmaster_start_time() = @server_start::timestamptz AND repairs_wanted >= @count;

-- name: RecordVerified :exec
UPDATE ledger SET whole_at = @at::timestamptz, whole_server = @server_start::timestamptz WHERE pg_postmaster_start_time() = @server_start::timestamptz;

-- name: FinishAudit :exec
UPDATE ledger SET audit_from = @next, audit_differences = @differences;

-- name: ClaimJob :execrows
INSERT INTO jobs (name, holder, held_until) VALUES (@name, @holder, now() + make_interval(secs => @lease_seconds))
ON CONFLICT (name) DO UPDATE SET holder = excluded.holder, held_until = excluded.held_until
WHERE jobs.holder = excluded.holder OR jobs.held_until <= now();

-- name: ReserveRateWindow :one
UPDATE stripe_budget SET next_slot = greatest(next_slot, clock_timestamp()) + make_interval(secs => @span_seconds)
RETURNING (extract(epoch FROM next_slot - clock_timestamp()) - @span_seconds)::float8;

-- name: DelayRateWindow :exec
UPDATE stripe_budget SET next_slot = greatest(next_slot, clock_timestamp() + make_interval(secs => @delay_seconds));
