-- name: GetCharges :many
SELECT sqlc.embed(charges),
       greatest((SELECT m.mark FROM marks m WHERE m.customer_id = charges.customer_id),
                (SELECT l.mark FROM ledger l), '0001-01-01Z')::timestamptz AS watermark,
       pg_postmaster_start_time()::timestamptz AS server_start
FROM charges
WHERE charges.id = ANY (@ids::text[]);

-- name: WriteCharges :many
SELECT w.charge_id::text AS charge_id, w.customer_mark::timestamptz AS watermark, w.server::timestamptz AS server_start
FROM write_charges(@writes::json, @updated_ids::text[]) w;

-- name: LockCustomers :exec
-- Sorted keys prevent a deadlock between instances. The timeout releases the locks of a suspended instance.
SELECT pg_advisory_xact_lock(key), set_config('idle_in_transaction_session_timeout', '10s', true)
FROM (SELECT DISTINCT hashtextextended(unnest(@customer_ids::text[]), 0) AS key ORDER BY 1) keys;

-- name: GetCapUsage :many
-- LockCustomers must run in an earlier statement, so that this snapshot includes the previous lock holder's writes.
-- A held charge counts while it has an intent, because the customer or a delayed confirm can still pay it.
-- There is one row for each customer, period and currency, and one more for each of the given charges that counts.
SELECT c.customer_id, c.period, c.currency, (CASE WHEN c.id = ANY (@ids::text[]) THEN c.id ELSE '' END)::text AS charge_id,
       sum(c.amount_minor - c.refunded_minor)::bigint AS amount_minor
FROM (SELECT DISTINCT unnest(@customer_ids::text[]) AS customer_id, unnest(@periods::text[]) AS period, unnest(@currencies::text[]) AS currency) w
JOIN charges c ON c.customer_id = w.customer_id AND c.period = w.period AND c.currency = w.currency
WHERE c.state = ANY (@counted_states::text[]) OR c.intent_id <> ''
GROUP BY 1, 2, 3, 4;

-- name: RecordDuplicates :one
SELECT record_duplicates(@ids::text[], @account_ids::text[], @order_ids::text[], @amounts::bigint[], @currencies::text[],
                         @customer_ids::text[], @descriptions::text[], @unit_counts::text[], @method_ids::text[], @origins::text[])::bigint[];

-- name: AdvanceWatermarks :exec
-- Skips a watermark that was computed under another server start time or from a higher watermark,
-- because it may depend on rows that a rollback removed.
INSERT INTO marks (customer_id, mark)
SELECT w.customer_id, w.new_watermark
FROM (SELECT unnest(@customer_ids::text[]) AS customer_id, unnest(@old_watermarks::timestamptz[]) AS old_watermark,
             unnest(@new_watermarks::timestamptz[]) AS new_watermark, unnest(@server_starts::timestamptz[]) AS server_start) w
WHERE w.server_start = pg_postmaster_start_time() AND NOT is_erased_since(w.customer_id, w.new_watermark)
  AND w.old_watermark <= greatest((SELECT m.mark FROM marks m WHERE m.customer_id = w.customer_id),
                                  (SELECT l.mark FROM ledger l), '0001-01-01Z')
ORDER BY 1
ON CONFLICT (customer_id) DO UPDATE SET mark = greatest(marks.mark, excluded.mark);

-- name: ClaimDueCharges :many
UPDATE charges SET due_at = @until::timestamptz
WHERE id = ANY (ARRAY(
    SELECT due.id FROM charges due
    WHERE due.due_at <= @now::timestamptz
      AND @polls::boolean = (due.intent_id <> '' AND due.state NOT IN ('pending', 'prepared', 'succeeded')
                             AND (due.retry_at IS NULL OR due.retry_at > @now::timestamptz))
    ORDER BY due.due_at LIMIT @row_limit FOR UPDATE SKIP LOCKED))
RETURNING id, customer_id;

-- name: ExtendChargeLeases :exec
UPDATE charges SET due_at = @until::timestamptz
WHERE id = ANY (ARRAY(
    SELECT leased.id FROM charges leased
    WHERE leased.id = ANY (@ids::text[]) AND leased.due_at < @until::timestamptz
      AND (leased.state IN ('pending', 'prepared') OR leased.reason_code = 'adjusting')
    FOR UPDATE SKIP LOCKED));

-- name: ListHeldCharges :many
SELECT * FROM charges WHERE state = 'held' AND reason_code = @reason_code AND number > @after ORDER BY number LIMIT @row_limit;

-- name: FindChargeIDByIntent :one
SELECT coalesce((
    SELECT c.id FROM history h JOIN charges c ON c.number = h.charge_number
    WHERE h.intent_id = @intent_id AND h.intent_is_new LIMIT 1), '')::text;

-- name: FindPaidIntentID :one
SELECT coalesce((SELECT intent_id FROM charges WHERE state = 'succeeded' ORDER BY intent_created_at DESC LIMIT 1), '')::text;

-- name: ListPaidCharges :many
SELECT * FROM charges
WHERE state = 'succeeded' AND (intent_created_at, number) > (@after_time::timestamptz, @after_number::bigint)
  AND intent_created_at < @before::timestamptz
ORDER BY intent_created_at, number
LIMIT @row_limit;
