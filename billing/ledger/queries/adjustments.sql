-- name: ListSupplements :many
-- The id of a supplement is that of its charge, "_" and a number. ":" follows "9" in the C collation.
SELECT *
FROM charges WHERE id > @charge_id::text || '_' AND id < @charge_id::text || '_:';

-- name: GetRefundTotals :many
SELECT period, currency, sum(refunded_minor)::bigint AS refunded_minor
FROM refund_totals
WHERE (@from_period::text = '' OR period >= @from_period) AND (period <= @to_period::text OR starts_with(period, @to_period::text))
GROUP BY period, currency
HAVING sum(refunded_minor) <> 0
ORDER BY period, currency;

-- name: CompactRefundTotals :exec
-- Only the instance that acquires the advisory lock compacts. The others return immediately.
WITH changes AS (
    DELETE FROM refund_totals
    WHERE (SELECT pg_try_advisory_xact_lock(hashtext('ehbilling refund totals')))
      AND (period, currency) IN (SELECT t.period, t.currency FROM refund_totals t GROUP BY 1, 2 HAVING count(*) > 1)
    RETURNING period, currency, refunded_minor
)
INSERT INTO refund_totals (period, currency, refunded_minor)
SELECT period, currency, sum(refunded_minor) FROM changes GROUP BY period, currency;

-- name: CountAdjustments :many
SELECT reason_code, count(*) FROM charges WHERE state = 'succeeded' AND reason <> '' AND reason_code = ANY (@reason_codes::text[]) GROUP BY 1;
