-- name: LoadPositions :many
-- One statement reads the positions and the server start time, so both come from the same server even
-- behind a pooler. A source without positions returns one row with revision 0.
SELECT ledger.id::text AS ledger_id,
       extract(epoch FROM pg_postmaster_start_time())::text AS server_start,
       coalesce((SELECT extract(epoch FROM max(at)) FROM operator_actions)::text, '')::text AS last_action,
       coalesce(p.partition_id, '')::text AS partition_id,
       coalesce(p.log_id, '')::text AS log_id,
       coalesce(p.sequence_number, 0)::bigint AS sequence_number,
       coalesce(p.event_offset, '')::text AS event_offset,
       coalesce(p.revision, 0)::bigint AS revision
FROM ledger
LEFT JOIN positions p ON p.source = @source AND (@only_partition::text = '' OR p.partition_id = @only_partition);

-- name: HasPositions :one
SELECT EXISTS (SELECT FROM positions WHERE source = @source);

-- name: ListPositionSources :many
SELECT DISTINCT source FROM positions;

-- name: CreatePosition :execrows
-- Affects no row if another instance created the position, or if the server start time has changed.
INSERT INTO positions (source, partition_id, log_id, sequence_number, event_offset, revision)
SELECT @source, @partition_id, @log_id, @sequence_number, @event_offset, @revision
WHERE extract(epoch FROM pg_postmaster_start_time())::text = @server_start::text
ON CONFLICT DO NOTHING;

-- name: MovePosition :execrows
-- Affects no row if the stored position differs from the caller's, or if the server start time has
-- changed, in which case the ledger may lack outcomes that the new position covers.
UPDATE positions
SET log_id = @log_id, sequence_number = @sequence_number, event_offset = @event_offset,
    revision = @revision, updated_at = now()
WHERE source = @source AND partition_id = @partition_id
  AND revision = @from_revision AND sequence_number = @from_sequence_number AND log_id = @from_log_id
  AND extract(epoch FROM pg_postmaster_start_time())::text = @server_start::text;

-- name: GetServerStart :one
SELECT extract(epoch FROM pg_postmaster_start_time())::text;

-- name: RecordIncident :exec
-- An incident that is already stored is updated only if its range has grown.
INSERT INTO source_incidents AS stored (source, partition_id, log_id, kind, first_sequence, last_sequence, note)
VALUES (@source, @partition_id, @log_id, @kind, @first_sequence, @last_sequence, @note)
ON CONFLICT (source, partition_id, log_id, kind, first_sequence) DO UPDATE
SET last_sequence = excluded.last_sequence, note = excluded.note, recorded_at = now()
WHERE stored.last_sequence < excluded.last_sequence;

-- name: CountRecentIncidents :many
SELECT kind, count(*) FROM source_incidents
WHERE recorded_at > now() - interval '24 hours'
GROUP BY kind;

-- name: ListIncidents :many
SELECT * FROM source_incidents
ORDER BY recorded_at DESC, source, partition_id, first_sequence
LIMIT nullif(@row_limit::bigint, 0);
