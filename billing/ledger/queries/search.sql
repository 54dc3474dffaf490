-- name: FindNextIDs :many
-- For each bound, the lowest account, order, customer or charge id that is not below it. Each subquery is one index probe.
SELECT coalesce(least(
    (SELECT c.account_id FROM charges c WHERE c.account_id >= b.bound AND c.account_id <> '' ORDER BY c.account_id LIMIT 1),
    (SELECT c.order_id FROM charges c WHERE c.order_id >= b.bound AND c.order_id <> '' ORDER BY c.order_id LIMIT 1),
    (SELECT c.customer_id FROM charges c WHERE c.customer_id >= b.bound ORDER BY c.customer_id LIMIT 1),
    (SELECT c.id FROM charges c WHERE c.id >= b.bound ORDER BY c.id LIMIT 1)), '')::text
FROM (SELECT unnest(@bounds::text[]) AS bound, generate_subscripts(@bounds::text[], 1) AS ordinal) b
ORDER BY b.ordinal;

-- name: GetPauseStart :one
SELECT paused_at FROM ledger;
