-- +goose Up

-- The two statements that each event costs. As functions they are planned once for each connection, behind
-- a pooler too, and planning took longer than running them. Their settings leave the planner only the
-- primary key, so that a plan made while the table was empty stays right as it grows.

-- Every change to a charge, for any number of them in one commit. A row comes back only if it
-- was as its writer expected: absent, or with that state, attempt and intent. Its creation time tells
-- it from a row that another event made after the ledger went back.
-- +goose StatementBegin
CREATE FUNCTION write_charges(writes json, updated_ids text[])
RETURNS TABLE (charge_id text, customer_mark timestamptz, server timestamptz) LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_nestloop = off SET enable_mergejoin = off
AS $$ BEGIN RETURN QUERY
WITH input AS (
    SELECT id, period, currency, customer_id, units, state, intent_created_at, retry_at, due_at, paid_at, created_at, changed_at,
        coalesce(account_id, '') account_id, coalesce(order_id, '') order_id, coalesce(amount_minor, 0) amount_minor,
        coalesce(named_method_id, '') named_method_id, coalesce(description, '') description, coalesce(reason, '') reason,
        coalesce(attempt, 0) attempt, coalesce(intent_id, '') intent_id, coalesce(method_id, '') method_id,
        coalesce(baseline, '') baseline, coalesce(retries, 0) retries, coalesce(refunded_minor, 0) refunded_minor,
        coalesce(disputed, false) disputed, coalesce(expect_state, '') expect_state, coalesce(expect_attempt, 0) expect_attempt,
        coalesce(expect_intent_id, '') expect_intent_id, coalesce(action, '') action, coalesce(actor, '') actor,
        coalesce(note, '') note, coalesce(origin, '') origin, coalesce(request_id, '') request_id
    FROM json_to_recordset(writes) AS w (
        id text, account_id text, order_id text, period text, amount_minor bigint, currency text, customer_id text,
        named_method_id text, description text, units bigint, state text, reason text, attempt integer, intent_id text,
        intent_created_at timestamptz, method_id text, baseline text, retries integer, retry_at timestamptz,
        due_at timestamptz, paid_at timestamptz, refunded_minor bigint, disputed boolean, created_at timestamptz,
        changed_at timestamptz, expect_state text, expect_attempt integer, expect_intent_id text,
        action text, actor text, note text, origin text, request_id text)
), inserted AS (
    INSERT INTO charges (
        id, account_id, order_id, period, amount_minor, currency, customer_id, named_method_id, description, units,
        state, reason, attempt, intent_id, intent_created_at, method_id, baseline, retries, retry_at, due_at, paid_at,
        refunded_minor, disputed, created_at, changed_at)
    SELECT id, account_id, order_id, period, amount_minor, currency, customer_id, named_method_id, description, units,
        state, reason, attempt, intent_id, intent_created_at, method_id, baseline, retries, retry_at, due_at, paid_at,
        refunded_minor, disputed, created_at, changed_at
    FROM input WHERE expect_state = ''
    ON CONFLICT (id) DO NOTHING
    RETURNING charges.id, charges.number, charges.customer_id
), updated AS (
    UPDATE charges c
    SET account_id = w.account_id, order_id = w.order_id, amount_minor = w.amount_minor, currency = w.currency,
        customer_id = w.customer_id, named_method_id = w.named_method_id, description = w.description, units = w.units,
        state = w.state, reason = w.reason, attempt = w.attempt, intent_id = w.intent_id,
        intent_created_at = w.intent_created_at, method_id = w.method_id, baseline = w.baseline, retries = w.retries,
        retry_at = w.retry_at, due_at = w.due_at, paid_at = w.paid_at, refunded_minor = w.refunded_minor,
        disputed = w.disputed, changed_at = w.changed_at
    FROM input w
    WHERE c.id = ANY (updated_ids) AND c.id = w.id
      AND c.state = w.expect_state AND c.attempt = w.expect_attempt AND c.intent_id = w.expect_intent_id
      AND c.created_at = w.created_at
    RETURNING c.id, c.number, c.customer_id
), written AS (
    SELECT id, number, customer_id FROM inserted UNION ALL SELECT id, number, customer_id FROM updated
), lines AS (
    INSERT INTO history (
        charge_number, at, action, state, reason, attempt, amount_minor, currency, customer_id, intent_id, intent_is_new,
        refunded_minor, disputed, actor, note, origin, request_id)
    SELECT written.number, w.changed_at, w.action, w.state, w.reason, w.attempt, w.amount_minor, w.currency, w.customer_id,
        w.intent_id, w.intent_id NOT IN ('', w.expect_intent_id), w.refunded_minor, w.disputed, w.actor, w.note, w.origin, w.request_id
    FROM written JOIN input w ON w.id = written.id
    WHERE w.action <> ''
    RETURNING history.id, history.charge_number, history.action, history.state
), queued AS (
    INSERT INTO notifications (history_id, charge_number)
    SELECT lines.id, lines.charge_number FROM lines
    WHERE lines.state NOT IN ('pending', 'prepared') AND lines.action <> 'imported'
      AND (SELECT l.notifier_seen_at > now() - interval '30 days' FROM ledger l)
)
SELECT written.id::text,
       greatest((SELECT m.mark FROM marks m WHERE m.customer_id = written.customer_id), (SELECT l.mark FROM ledger l), '0001-01-01Z'),
       pg_postmaster_start_time()
FROM written;
END $$;
-- +goose StatementEnd

-- Notes each bill that repeats its charge, with its events' origins, one a line. Returns the places, from 0,
-- of those whose charge is not under way.
-- +goose StatementBegin
CREATE FUNCTION note_repeats(
    ids text[], account_ids text[], order_ids text[], amounts bigint[], currencies text[], customer_ids text[], origins text[],
    OUT settled bigint[]) LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
AS $$ BEGIN
WITH seen AS (
    SELECT e.place, e.origin_lines, c.number, c.state
    FROM unnest(ids, account_ids, order_ids, amounts, currencies, customer_ids, origins)
        WITH ORDINALITY AS e (id, account_id, order_id, amount_minor, currency, customer_id, origin_lines, place),
    LATERAL (SELECT * FROM charges WHERE charges.id = e.id OFFSET 0) c
    WHERE (c.account_id, c.order_id, c.amount_minor, c.currency, c.customer_id)
        = (e.account_id, e.order_id, e.amount_minor, e.currency, e.customer_id)
), added AS (
    INSERT INTO repeats (charge_number, origins) SELECT seen.number, string_to_array(seen.origin_lines, E'\n') FROM seen
)
SELECT array_agg(seen.place - 1) INTO settled FROM seen WHERE seen.state NOT IN ('pending', 'prepared');
END $$;
-- +goose StatementEnd
