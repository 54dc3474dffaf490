-- name: SaveDeadLetters :exec
WITH input AS (
    SELECT unnest(@ids::text[]) AS id, unnest(@raws::bytea[]) AS raw, unnest(@reasons::text[]) AS reason,
           unnest(@charge_ids::text[]) AS charge_id, unnest(@origins::text[]) AS origin, unnest(@reason_codes::text[]) AS reason_code,
           unnest(@decodings::text[]) AS decoding, unnest(@amounts::text[]) AS amounts
), new_origins AS (
    INSERT INTO dead_letter_origins (letter_id, origin) SELECT id, origin FROM input ORDER BY id
    ON CONFLICT DO NOTHING
    RETURNING letter_id
)
INSERT INTO dead_letters (id, raw, reason_code, reason, coded_reason, charge_id, origin, decoding, amounts)
SELECT id, raw, reason_code, reason, reason, charge_id, origin, decoding, amounts FROM input ORDER BY id
ON CONFLICT (id) DO UPDATE
SET count = dead_letters.count + 1, last_seen = now(), reason = excluded.reason, charge_id = excluded.charge_id,
    origin = excluded.origin, reason_code = excluded.reason_code, coded_reason = excluded.coded_reason, decoding = excluded.decoding,
    amounts = excluded.amounts,
    state = CASE WHEN excluded.id IN (SELECT letter_id FROM new_origins) THEN 'open' ELSE dead_letters.state END;

-- name: GetDeadLetter :one
SELECT * FROM dead_letters WHERE id = @id;

-- name: UpdateDeadLetter :exec
UPDATE dead_letters
SET state = @state, reason_code = @reason_code, reason = @reason, coded_reason = @reason, charge_id = @charge_id, amounts = @amounts,
    actor = @actor, note = @note
WHERE id = @id;

-- name: GetConflictInputs :many
-- Returns the body of each conflict, and its charge's total when it was last seen. A later history row is used only if clocks differ.
SELECT d.id, d.raw, coalesce((h.adjustment #>> '{terms,amountMinor}')::bigint, h.amount_minor)::bigint AS total_minor,
       coalesce(h.adjustment #>> '{terms,currency}', h.currency)::text AS total_currency
FROM dead_letters d JOIN charges c ON c.id = d.charge_id
JOIN history h ON h.charge_number = c.number AND h.id = (
    SELECT coalesce(max(e.id) FILTER (WHERE e.at <= d.last_seen), min(e.id)) FROM history e WHERE e.charge_number = c.number)
WHERE d.id = ANY (@ids::text[]);
