-- +goose Up

-- The machine-readable form of each reason. It is empty exactly when the reason is.
ALTER TABLE charges ADD COLUMN reason_code text COLLATE "C" NOT NULL DEFAULT '';
ALTER TABLE history ADD COLUMN reason_code text COLLATE "C" NOT NULL DEFAULT '';
-- When the source received the charge's first event, if that is known. Only an insert sets it.
ALTER TABLE charges ADD COLUMN enqueued_at timestamptz;
-- adjustment is the JSON form of billing.Adjustment. dispute_status is Stripe's, if it is known. Neither is ever cleared.
ALTER TABLE charges ADD COLUMN adjustment jsonb, ADD COLUMN dispute_status text NOT NULL DEFAULT '';
ALTER TABLE history ADD COLUMN adjustment jsonb, ADD COLUMN dispute_status text NOT NULL DEFAULT '';
-- collection is the JSON form of billing.Collection. It is null in a row that only instances built for schema version 3 wrote.
ALTER TABLE charges ADD COLUMN collection jsonb;
ALTER TABLE history ADD COLUMN collection jsonb, ADD COLUMN retry_at timestamptz;
-- coded_reason is the text for which reason_code was set. A statement that has no code updates only
-- reason, so the two differ, and the trigger below derives the code again.
ALTER TABLE dead_letters ADD COLUMN reason_code text COLLATE "C" NOT NULL DEFAULT '', ADD COLUMN coded_reason text NOT NULL DEFAULT '';

-- source selects the hold settings. review says whether the charge awaits approval, or was approved or released.
-- replaced_method_id is the event's payment method, if an operator has replaced it.
ALTER TABLE charges ADD COLUMN source text NOT NULL DEFAULT '', ADD COLUMN review text NOT NULL DEFAULT '',
    ADD COLUMN replaced_method_id text NOT NULL DEFAULT '';

-- The JSON form of event.StripeOptions, or '' if the event has none.
ALTER TABLE charges ADD COLUMN stripe_options text NOT NULL DEFAULT '';

-- Instances built for schema version 3 write no code. These two functions derive it from the texts of that version.
-- +goose StatementBegin
CREATE FUNCTION derive_charge_reason_code(state text, reason text) RETURNS text LANGUAGE sql IMMUTABLE AS $$
SELECT CASE
    WHEN state = 'held' AND reason LIKE '%EHBILLING_CAP_PER_CHARGE%' THEN 'over_charge_cap'
    WHEN state = 'held' AND reason LIKE '%EHBILLING_CAP_PER_CUSTOMER_PERIOD%' THEN 'over_customer_cap'
    WHEN reason = 'charging is paused' THEN 'paused'
    WHEN state = 'succeeded' THEN 'also_paid_elsewhere'
    WHEN state = 'canceled' THEN 'canceled_by_operator'
    WHEN state = 'requires_action' THEN 'authentication_required'
    WHEN state = 'declined' THEN 'payment_declined'
    WHEN reason = 'imported' THEN 'imported'
    WHEN state = 'paid_elsewhere' THEN 'marked_paid'
    WHEN reason = 'the amount is zero' THEN 'zero_amount'
    WHEN reason LIKE 'rebuilt from Stripe%' THEN 'rebuilt'
    WHEN state IN ('pending', 'prepared') THEN 'stripe_error'
    WHEN reason LIKE 'amount_too_small:%' THEN 'amount_too_small'
    WHEN reason LIKE 'resource_missing:%' THEN 'resource_missing'
    WHEN reason = 'the customer has no default payment method' THEN 'no_payment_method'
    WHEN reason LIKE 'its payment intent was canceled at Stripe%' THEN 'intent_canceled'
    WHEN reason LIKE 'an operator gave it up%' THEN 'operator_action_lost'
    ELSE 'request_rejected'
END $$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION derive_dead_letter_reason_code() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.coded_reason := NEW.reason;
    NEW.reason_code := CASE
        WHEN NEW.charge_id <> '' THEN 'conflict'
        WHEN NEW.reason LIKE '% is before EHBILLING_FIRST_PERIOD=%' THEN 'before_first_period'
        ELSE 'invalid_event'
    END;
    RETURN NEW;
END $$;
-- +goose StatementEnd
CREATE TRIGGER dead_letters_have_a_reason_code BEFORE INSERT OR UPDATE ON dead_letters
    FOR EACH ROW WHEN (NEW.reason_code = '' OR NEW.coded_reason <> NEW.reason) EXECUTE FUNCTION derive_dead_letter_reason_code();

UPDATE dead_letters SET reason_code = ''; -- fires the trigger
UPDATE charges SET reason_code = derive_charge_reason_code(state, reason) WHERE reason <> '';
ALTER TABLE history DISABLE TRIGGER history_is_append_only;
UPDATE history SET reason_code = derive_charge_reason_code(state, reason) WHERE reason <> '';
ALTER TABLE history ENABLE TRIGGER history_is_append_only;

-- write_charges applies a batch of inserts and updates, with their history rows and notifications. It returns a charge
-- only if the row was as the writer expected: absent, or with the same state, attempt, intent and creation time.
-- The creation time identifies a row that another event inserted after a database rollback.
-- The planner settings allow only the primary key, so a plan cached while the table was empty stays efficient.
--
-- A new column goes on the line after reason_code in each list. Older instances omit it from the input,
-- so the update must keep the stored value when the input is null.
-- +goose StatementBegin
CREATE OR REPLACE FUNCTION write_charges(writes json, updated_ids text[])
RETURNS TABLE (charge_id text, customer_mark timestamptz, server timestamptz) LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_nestloop = off SET enable_mergejoin = off
AS $$ BEGIN RETURN QUERY
WITH input AS (
    SELECT id, period, currency, customer_id, units, state, intent_created_at, retry_at, due_at, paid_at, created_at, changed_at,
        enqueued_at,
        source, review, replaced_method_id, stripe_options,
        adjustment, dispute_status, collection,
        reason_code,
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
        action text, actor text, note text, origin text, request_id text,
        enqueued_at timestamptz,
        source text, review text, replaced_method_id text, stripe_options text, min_growth_baseline bigint,
        adjustment jsonb, dispute_status text, collection jsonb,
        reason_code text)
    -- The growth limit. The first subquery ends at the customer's first paid charge that is large enough.
    WHERE CASE WHEN w.min_growth_baseline IS NULL THEN true ELSE coalesce(
        (SELECT true FROM charges p
         WHERE p.customer_id = w.customer_id AND p.currency = w.currency AND p.state IN ('succeeded', 'paid_elsewhere')
           AND p.amount_minor - p.refunded_minor >= w.min_growth_baseline LIMIT 1),
        (SELECT false FROM charges p
         WHERE p.customer_id = w.customer_id AND p.currency = w.currency AND p.state IN ('succeeded', 'paid_elsewhere')
           AND p.amount_minor > p.refunded_minor LIMIT 1),
        (SELECT max(p.amount_minor) >= w.min_growth_baseline FROM charges p
         WHERE p.customer_id = w.customer_id AND p.currency = w.currency AND p.created_at < w.created_at
           AND (p.state IN ('pending', 'prepared', 'processing') OR p.state = 'held' AND p.reason_code = 'paused')),
        true) END
), inserted AS (
    INSERT INTO charges (
        id, account_id, order_id, period, amount_minor, currency, customer_id, named_method_id, description, units,
        state, reason, attempt, intent_id, intent_created_at, method_id, baseline, retries, retry_at, due_at, paid_at,
        refunded_minor, disputed, created_at, changed_at, enqueued_at,
        source, review, replaced_method_id, stripe_options,
        adjustment, dispute_status, collection,
        reason_code)
    SELECT id, account_id, order_id, period, amount_minor, currency, customer_id, named_method_id, description, units,
        state, reason, attempt, intent_id, intent_created_at, method_id, baseline, retries, retry_at, due_at, paid_at,
        refunded_minor, disputed, created_at, changed_at, enqueued_at,
        coalesce(source, ''), coalesce(review, ''), coalesce(replaced_method_id, ''), coalesce(stripe_options, ''),
        adjustment, coalesce(dispute_status, ''), collection,
        CASE WHEN reason = '' THEN '' ELSE coalesce(reason_code, derive_charge_reason_code(state, reason)) END
    FROM input WHERE expect_state = ''
    ON CONFLICT (id) DO NOTHING
    RETURNING charges.id, charges.number, charges.customer_id, charges.reason_code, charges.adjustment, charges.dispute_status, charges.collection
), updated AS (
    UPDATE charges c
    SET account_id = w.account_id, order_id = w.order_id, amount_minor = w.amount_minor, currency = w.currency,
        customer_id = w.customer_id, named_method_id = w.named_method_id, description = w.description, units = w.units,
        state = w.state, reason = w.reason, attempt = w.attempt, intent_id = w.intent_id,
        intent_created_at = w.intent_created_at, method_id = w.method_id, baseline = w.baseline, retries = w.retries,
        retry_at = w.retry_at, due_at = w.due_at, paid_at = w.paid_at, refunded_minor = w.refunded_minor,
        disputed = w.disputed, changed_at = w.changed_at,
        stripe_options = coalesce(w.stripe_options, c.stripe_options),
        source = coalesce(w.source, c.source), replaced_method_id = coalesce(w.replaced_method_id, c.replaced_method_id),
        review = coalesce(w.review, CASE WHEN (w.customer_id, w.amount_minor, w.currency) = (c.customer_id, c.amount_minor, c.currency)
            THEN c.review ELSE '' END),
        adjustment = coalesce(w.adjustment, c.adjustment), dispute_status = coalesce(w.dispute_status, c.dispute_status),
        collection = coalesce(w.collection, c.collection),
        reason_code = CASE WHEN w.reason = '' THEN '' ELSE coalesce(
            w.reason_code, CASE WHEN w.reason = c.reason THEN nullif(c.reason_code, '') END, derive_charge_reason_code(w.state, w.reason)) END
    FROM input w
    WHERE c.id = ANY (updated_ids) AND c.id = w.id
      AND c.state = w.expect_state AND c.attempt = w.expect_attempt AND c.intent_id = w.expect_intent_id
      AND c.created_at = w.created_at
    RETURNING c.id, c.number, c.customer_id, c.reason_code, c.adjustment, c.dispute_status, c.collection
), written AS (
    SELECT * FROM inserted UNION ALL SELECT * FROM updated
), entries AS (
    INSERT INTO history (
        charge_number, at, action, state, reason, attempt, amount_minor, currency, customer_id, intent_id, intent_is_new,
        refunded_minor, disputed, actor, note, origin, request_id,
        adjustment, dispute_status, collection, retry_at,
        reason_code)
    SELECT written.number, w.changed_at, w.action, w.state, w.reason, w.attempt, w.amount_minor, w.currency, w.customer_id,
        w.intent_id, w.intent_id NOT IN ('', w.expect_intent_id), w.refunded_minor, w.disputed, w.actor, w.note, w.origin, w.request_id,
        written.adjustment, written.dispute_status, written.collection, w.retry_at,
        written.reason_code
    FROM written JOIN input w ON w.id = written.id
    WHERE w.action <> ''
    RETURNING history.id, history.charge_number, history.action, history.state
), queued AS (
    INSERT INTO notifications (history_id, charge_number)
    SELECT entries.id, entries.charge_number FROM entries
    WHERE entries.state NOT IN ('pending', 'prepared') AND entries.action <> 'imported'
      AND (SELECT l.notifier_seen_at > now() - interval '30 days' FROM ledger l)
)
SELECT written.id::text,
       greatest((SELECT m.mark FROM marks m WHERE m.customer_id = written.customer_id), (SELECT l.mark FROM ledger l), '0001-01-01Z'),
       pg_postmaster_start_time()
FROM written;
END $$;
-- +goose StatementEnd
