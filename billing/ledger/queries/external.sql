-- name: SaveScan :execrows
UPDATE ledger SET scan = @scan, whole_at = CASE WHEN @is_new::boolean THEN @started_at::timestamptz ELSE whole_at END,
    whole_server = CASE WHEN @is_new::boolean THEN @server_start::timestamptz ELSE whole_server END
WHERE repairs_wanted = @repair AND pg_postmaster_start_time() = @server_start::timestamptz
  AND coalesce(scan->>'startedAt', '0001-01-01T00:00:00Z') = @stored_started_at::text;

-- name: SaveExternalPayments :exec
WITH deleted AS (
    DELETE FROM external_payments WHERE external_payments.id = ANY (@void_ids::text[])
), inserted AS (
    INSERT INTO external_payments (id, intent_id, customer_id, currency, amount_minor, created_at)
    SELECT p.id, p.intent_id, CASE WHEN is_erased_since(p.customer_id, p.created_at) THEN hash_id(p.customer_id) ELSE p.customer_id END,
           p.currency, p.amount_minor, p.created_at
    FROM (SELECT unnest(@ids::text[]) AS id, unnest(@intent_ids::text[]) AS intent_id, unnest(@customer_ids::text[]) AS customer_id,
                 unnest(@currencies::text[]) AS currency, unnest(@amounts::bigint[]) AS amount_minor, unnest(@created::timestamptz[]) AS created_at) p
    ON CONFLICT DO NOTHING
    RETURNING created_at
)
UPDATE ledger SET newest_external_payment_at = (SELECT max(created_at) FROM inserted)
WHERE (SELECT max(created_at) FROM inserted) > coalesce(newest_external_payment_at, '-infinity');

-- name: DeleteRefundedPayments :exec
DELETE FROM external_payments p
USING (SELECT unnest(@ids::text[]) AS id, unnest(@amounts::bigint[]) AS amount_minor) refund
WHERE p.id = refund.id AND p.amount_minor <= refund.amount_minor;

-- name: FindExternalPayments :many
-- The payments of an erased customer are stored under a hash.
SELECT q.query_index::integer AS query_index, sqlc.embed(external_payments)
FROM (SELECT unnest(@indexes::integer[]) AS query_index, unnest(@charge_ids::text[]) AS charge_id, unnest(@customer_ids::text[]) AS customer_id,
             unnest(@currencies::text[]) AS currency, unnest(@amounts::bigint[]) AS amount_minor,
             unnest(@starts::timestamptz[]) AS match_start, unnest(@inserts::boolean[]) AS is_insert) q
JOIN external_payments ON external_payments.id = coalesce(
    (SELECT linked.id FROM external_payments linked
     WHERE linked.customer_id IN (q.customer_id, hash_id(q.customer_id)) AND linked.currency = q.currency AND linked.amount_minor = q.amount_minor
       AND linked.charge_id = q.charge_id ORDER BY linked.created_at, linked.id LIMIT 1),
    (SELECT unlinked.id FROM external_payments unlinked
     WHERE unlinked.customer_id IN (q.customer_id, hash_id(q.customer_id)) AND unlinked.currency = q.currency AND unlinked.amount_minor = q.amount_minor
       AND unlinked.charge_id = '' AND unlinked.created_at >= q.match_start ORDER BY unlinked.created_at, unlinked.id LIMIT 1),
    (SELECT earlier.id FROM external_payments earlier
     WHERE NOT q.is_insert AND earlier.customer_id IN (q.customer_id, hash_id(q.customer_id)) AND earlier.charge_id = q.charge_id
     ORDER BY earlier.created_at, earlier.id LIMIT 1))
WHERE NOT (q.is_insert AND EXISTS (SELECT FROM charges WHERE charges.id = q.charge_id OFFSET 0));

-- name: LinkExternalPayments :execrows
UPDATE external_payments p SET charge_id = link.charge_id
FROM (SELECT unnest(@ids::text[]) AS id, unnest(@old_charge_ids::text[]) AS old_charge_id, unnest(@charge_ids::text[]) AS charge_id) link
WHERE p.id = link.id AND p.charge_id = link.old_charge_id;

-- name: ListChargesWithExternalPayments :many
-- OFFSET 0 makes the planner look for a payment first, so a customer without one costs no read of their charges.
SELECT charges.* FROM (
    SELECT t.customer_id, t.currency, t.amount_minor
    FROM (SELECT unnest(@customer_ids::text[]) AS customer_id, unnest(@currencies::text[]) AS currency, unnest(@amounts::bigint[]) AS amount_minor) t
    WHERE EXISTS (SELECT FROM external_payments p WHERE p.customer_id = t.customer_id AND p.currency = t.currency AND p.amount_minor = t.amount_minor)
    OFFSET 0) terms
JOIN charges ON charges.customer_id = terms.customer_id AND charges.currency = terms.currency AND charges.amount_minor = terms.amount_minor
WHERE charges.state = ANY (@states::text[])
ORDER BY charges.number;

-- name: ListExternalPayments :many
SELECT p.* FROM (
    SELECT unnest(@customer_ids::text[]) AS customer_id, unnest(@currencies::text[]) AS currency, unnest(@amounts::bigint[]) AS amount_minor) terms
JOIN external_payments p ON p.customer_id = terms.customer_id AND p.currency = terms.currency AND p.amount_minor = terms.amount_minor
ORDER BY p.created_at, p.id;
