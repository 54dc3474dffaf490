-- name: SaveEventSamples :exec
-- Skips an event that conflicts with its charge, because it was not billed.
INSERT INTO event_samples (source, slot, charge_id, body, properties, origin)
SELECT @source::text, input.slot, input.charge_id, input.body, input.properties, input.origin
FROM (SELECT unnest(@slots::integer[]) AS slot, unnest(@charge_ids::text[]) AS charge_id, unnest(@bodies::bytea[]) AS body,
             unnest(@properties::text[]) AS properties, unnest(@origins::text[]) AS origin) AS input
WHERE EXISTS (SELECT FROM charges c WHERE c.id = input.charge_id) AND NOT is_charge_erased(input.charge_id)
  AND NOT EXISTS (SELECT FROM dead_letters d WHERE d.charge_id = input.charge_id AND d.charge_id <> '' AND d.raw = input.body)
ORDER BY input.slot
ON CONFLICT (source, slot) DO UPDATE
SET charge_id = excluded.charge_id, body = excluded.body, properties = excluded.properties, origin = excluded.origin;

-- name: ListEventSamples :many
SELECT charge_id, body, properties, origin FROM event_samples WHERE source = @source ORDER BY slot;

-- name: AddIgnoredEvents :exec
INSERT INTO ignored_events (source, count) VALUES (@source, @count)
ON CONFLICT (source) DO UPDATE SET count = ignored_events.count + excluded.count;

-- name: CountIgnoredEvents :one
SELECT coalesce(sum(count), 0)::bigint FROM ignored_events;
