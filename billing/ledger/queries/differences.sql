-- name: ListDifferences :many
SELECT * FROM differences WHERE @charge_id::text = '' OR charge_id = @charge_id ORDER BY occurred_at, charge_id, kind, payment_id;

-- name: ListFirstOpenDifferences :many
SELECT sqlc.embed(differences), count(*) OVER () AS total
FROM differences WHERE acknowledged_at IS NULL ORDER BY occurred_at DESC, charge_id LIMIT @row_limit;

-- name: SaveDifferences :exec
WITH resolved AS (
    DELETE FROM differences d
    USING (SELECT unnest(@resolved_charge_ids::text[]) AS charge_id, unnest(@resolved_kinds::text[]) AS kind,
                  unnest(@resolved_payment_ids::text[]) AS payment_id) r
    WHERE d.charge_id = r.charge_id AND d.kind = r.kind AND d.payment_id = r.payment_id
)
INSERT INTO differences (charge_id, kind, payment_id, account_id, order_id, period, customer_id, currency, amount_minor, detail, occurred_at)
SELECT unnest(@charge_ids::text[]), unnest(@kinds::text[]), unnest(@payment_ids::text[]), unnest(@account_ids::text[]),
       unnest(@order_ids::text[]), unnest(@periods::text[]), unnest(@customer_ids::text[]), unnest(@currencies::text[]),
       unnest(@amounts::bigint[]), unnest(@details::text[]), unnest(@occurred::timestamptz[])
ON CONFLICT DO NOTHING;

-- name: AcknowledgeDifference :exec
UPDATE differences SET acknowledged_at = now(), acknowledged_by = @actor, note = @note
WHERE charge_id = @charge_id AND kind = @kind AND payment_id = @payment_id AND acknowledged_at IS NULL;

-- name: LowerAuditDifferences :exec
-- Lets the alert resolve before the next periodic comparison.
UPDATE ledger SET audit_differences = least(audit_differences, (SELECT count(*) FROM differences WHERE acknowledged_at IS NULL))
WHERE audit_differences > 0;
