-- name: SaveHeartbeat :exec
-- Also deletes the rows of instances that ended over a day ago.
WITH expired AS (
    DELETE FROM heartbeats WHERE ctid = ANY (ARRAY(
        SELECT h.ctid FROM heartbeats h
        WHERE h.sent_at < now() - interval '1 day' AND (h.instance, h.source) <> (@instance::text, @source::text) FOR UPDATE SKIP LOCKED))
)
INSERT INTO heartbeats (instance, source, version, phase, errors, sent_at)
VALUES (@instance, @source, @version, @phase, coalesce(@errors::text[], '{}'), now())
ON CONFLICT (instance, source) DO UPDATE
SET version = excluded.version, phase = excluded.phase, errors = excluded.errors, sent_at = excluded.sent_at;

-- name: ListHeartbeats :many
SELECT * FROM heartbeats ORDER BY instance, source;

-- name: GetLastSweep :one
SELECT now()::timestamptz AS now, coalesce(whole_at, '0001-01-01Z')::timestamptz AS swept_at FROM ledger;
