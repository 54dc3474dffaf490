-- name: RecordOperatorAction :exec
-- The time never decreases, even if the clock of a promoted standby is behind.
INSERT INTO operator_actions (at)
SELECT greatest(clock_timestamp(), max(at) + interval '1 microsecond') FROM operator_actions
ON CONFLICT DO NOTHING;

-- name: HasOperatorAction :one
SELECT EXISTS (SELECT FROM operator_actions WHERE at = @at::timestamptz);

-- name: RecordVerifiedDatabase :exec
UPDATE ledger SET verified_copy_id = @copy_id, verified_timeline = @timeline;
