-- name: CompactDuplicates :one
-- Moves up to row_limit rows of repeats, and returns their number. The event that created or corrected the charge is
-- not a duplicate when it is read again, and neither is one whose origin is still stored.
WITH moved AS (
    DELETE FROM repeats WHERE ctid = ANY (ARRAY(SELECT ctid FROM repeats LIMIT @row_limit FOR UPDATE SKIP LOCKED))
    RETURNING charge_number, at, origins
), seen AS (
    SELECT m.charge_number, o.origin, min(m.at) AS at,
           row_number() OVER (PARTITION BY m.charge_number ORDER BY min(m.at) DESC, o.origin DESC) AS age_rank
    FROM moved m, unnest(m.origins) AS o (origin)
    WHERE o.origin <> ALL (ARRAY(SELECT h.origin FROM history h WHERE h.charge_number = m.charge_number AND h.action IN ('admitted', 'corrected', 'adjusted')))
    GROUP BY 1, 2
), stored AS (
    INSERT INTO duplicates AS d (charge_number, total, latest_origins)
    SELECT seen.charge_number, count(*), jsonb_object_agg(seen.origin, seen.at) FILTER (WHERE seen.age_rank <= @max_origins::bigint)
    FROM seen GROUP BY 1 ORDER BY 1
    ON CONFLICT (charge_number) DO UPDATE SET
        total = d.total + excluded.total - (SELECT count(*) FROM jsonb_object_keys(excluded.latest_origins) k WHERE d.latest_origins -> k IS NOT NULL),
        latest_origins = (SELECT jsonb_object_agg(kept.key, kept.value) FROM (
            SELECT e.key, e.value FROM jsonb_each_text(excluded.latest_origins || d.latest_origins) AS e (key, value)
            ORDER BY e.value::timestamptz DESC, e.key DESC LIMIT @max_origins::bigint) kept)
)
SELECT count(*) FROM moved;

-- name: ListDuplicates :many
-- Returns the latest duplicates, newest first.
WITH compacted AS (
    SELECT e.key AS origin, e.value::timestamptz AS at, d.total
    FROM duplicates d, jsonb_each_text(d.latest_origins) AS e (key, value) WHERE d.charge_number = @charge_number
), seen AS (
    SELECT compacted.origin, compacted.at FROM compacted
    UNION ALL
    SELECT unnest(r.origins), r.at FROM repeats r WHERE r.charge_number = @charge_number
)
SELECT seen.origin::text AS origin, min(seen.at)::timestamptz AS at,
       (count(*) OVER () + (SELECT coalesce(max(compacted.total) - count(*), 0) FROM compacted))::bigint AS total
FROM seen
WHERE seen.origin NOT IN (SELECT h.origin FROM history h WHERE h.charge_number = @charge_number AND h.action IN ('admitted', 'corrected', 'adjusted'))
GROUP BY seen.origin
ORDER BY 2 DESC, 1 DESC
LIMIT @row_limit;
