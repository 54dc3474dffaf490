-- name: ListFutureCharges :many
SELECT * FROM charges
WHERE state = 'held' AND reason_code = 'future_period' AND period <= @latest_period AND number > @after
ORDER BY number LIMIT @row_limit;

-- name: GetGrowthBaseline :one
-- write_charges checks min_growth_baseline against the same rows.
SELECT coalesce(
    nullif(max(amount_minor - refunded_minor) FILTER (WHERE state IN ('succeeded', 'paid_elsewhere')), 0),
    max(amount_minor) FILTER (WHERE created_at < @created_at AND (state IN ('pending', 'prepared', 'processing') OR state = 'held' AND reason_code = 'paused')),
    0)::bigint
FROM charges WHERE customer_id = @customer_id AND currency = @currency;

-- name: SumHeldCharges :many
SELECT reason_code, currency, count(*) AS charges, sum(amount_minor)::bigint AS amount_minor
FROM charges WHERE state = 'held' GROUP BY reason_code, currency;
