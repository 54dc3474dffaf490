-- +goose Up

-- The settings that the instances of each source published, by the name of the source.
ALTER TABLE ledger ADD COLUMN sources jsonb NOT NULL DEFAULT '{}';

-- record_duplicates records each request that does not conflict with its charge, with its events' origins, one per line.
-- It returns the zero-based indexes of those whose charge is not in progress. An empty description, unit count or
-- method is one that the event omits. Instances built for schema version 3 call note_repeats instead.
-- +goose StatementBegin
CREATE FUNCTION record_duplicates(
    ids text[], account_ids text[], order_ids text[], amounts bigint[], currencies text[], customer_ids text[],
    descriptions text[], unit_counts text[], method_ids text[], origins text[],
    OUT final_indexes bigint[]) LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
AS $$ BEGIN
WITH duplicates AS (
    SELECT e.ordinal, e.origin_lines, c.number, c.state
    FROM unnest(ids, account_ids, order_ids, amounts, currencies, customer_ids, descriptions, unit_counts, method_ids, origins)
        WITH ORDINALITY AS e (id, account_id, order_id, amount_minor, currency, customer_id, description, unit_count, method_id, origin_lines, ordinal),
    LATERAL (SELECT * FROM charges WHERE charges.id = e.id OFFSET 0) c
    WHERE (c.account_id, c.order_id) = (e.account_id, e.order_id)
      AND CASE WHEN c.adjustment -> 'terms' IS NULL THEN (c.amount_minor, c.currency, c.customer_id) = (e.amount_minor, e.currency, e.customer_id)
          ELSE c.adjustment -> 'terms' = jsonb_build_object('amountMinor', e.amount_minor, 'currency', e.currency, 'customerId', e.customer_id) END
      AND (c.description = '' OR e.description IN ('', c.description))
      AND (c.units IS NULL OR e.unit_count IN ('', c.units::text))
      AND (e.method_id IN ('', c.named_method_id, c.method_id, c.replaced_method_id)
           OR c.state NOT IN ('pending', 'prepared', 'requires_action', 'declined', 'failed', 'held'))
), inserted AS (
    INSERT INTO repeats (charge_number, origins) SELECT d.number, string_to_array(d.origin_lines, E'\n') FROM duplicates d
)
SELECT array_agg(d.ordinal - 1) INTO final_indexes FROM duplicates d WHERE d.state NOT IN ('pending', 'prepared');
END $$;
-- +goose StatementEnd
