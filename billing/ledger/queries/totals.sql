-- name: CompactTotals :exec
-- Only the instance that acquires the advisory lock compacts. The others return immediately.
WITH changes AS (
    DELETE FROM total_changes WHERE (SELECT pg_try_advisory_xact_lock(hashtext('ehbilling'), 1))
    RETURNING period, hour, state, currency, charges, amount_minor
)
INSERT INTO folded_totals (period, hour, state, currency, charges, amount_minor)
SELECT period, hour, state, currency, sum(charges), sum(amount_minor) FROM changes
GROUP BY period, hour, state, currency
HAVING sum(charges) <> 0 OR sum(amount_minor) <> 0
ON CONFLICT (period, hour, state, currency) DO UPDATE
SET charges = folded_totals.charges + excluded.charges, amount_minor = folded_totals.amount_minor + excluded.amount_minor;

-- name: GetTotals :many
SELECT state, currency, sum(charges)::bigint AS charges, sum(amount_minor)::bigint AS amount_minor
FROM totals
WHERE starts_with(period, @period::text)
GROUP BY state, currency
HAVING sum(charges) <> 0;

-- name: GetTotalsByPeriod :many
SELECT period, state, currency, sum(charges)::bigint AS charges, sum(amount_minor)::bigint AS amount_minor
FROM totals
WHERE period >= @from_period::text AND (period <= @to_period::text OR starts_with(period, @to_period::text))
GROUP BY period, state, currency
HAVING sum(charges) <> 0;

-- name: GetBacklog :one
-- A retry makes an old charge pending again, so its age is measured from its latest history row,
-- ignoring the actions that are intermediate steps of an attempt.
SELECT (SELECT count(*) FROM dead_letters WHERE state = 'open') AS open_dead_letters,
       (SELECT count(*) FROM notifications) AS notifications,
       (SELECT audit_differences FROM ledger)::integer AS differences,
       coalesce((
           SELECT min((SELECT max(h.at) FROM history h WHERE h.charge_number = oldest.number
                       AND h.action NOT IN ('bound', 'adopted', 'rekeyed', 'left')))
           FROM ((SELECT number FROM charges WHERE state = 'pending' ORDER BY number LIMIT 100)
                 UNION ALL (SELECT number FROM charges WHERE state = 'prepared' ORDER BY number LIMIT 100)) oldest
       ), '0001-01-01Z')::timestamptz AS oldest_in_progress_at;

-- name: HasOverdueCharges :one
SELECT EXISTS (SELECT FROM charges WHERE due_at <= now() AND (retry_at <= now() OR reason_code = 'future_period'));
