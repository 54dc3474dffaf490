-- pg_dump of a ledger that commit 0891cd0 wrote on the local stack. It has every state and reason.
SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE FUNCTION public.count_charges() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO total_changes
    SELECT period, date_bin('1 hour', created_at, 'epoch'), state, currency, count(*), sum(amount_minor)
    FROM added GROUP BY 1, 2, 3, 4;
    IF TG_OP = 'UPDATE' THEN
        INSERT INTO total_changes
        SELECT period, date_bin('1 hour', created_at, 'epoch'), state, currency, -count(*), -sum(amount_minor)
        FROM removed GROUP BY 1, 2, 3, 4;
    END IF;
    RETURN NULL;
END $$;
CREATE FUNCTION public.note_repeats(ids text[], account_ids text[], order_ids text[], amounts bigint[], currencies text[], customer_ids text[], origins text[], OUT settled bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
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
CREATE FUNCTION public.refuse_change() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    RAISE EXCEPTION '% on % is not allowed', TG_OP, TG_TABLE_NAME USING ERRCODE = 'restrict_violation';
END $$;
CREATE FUNCTION public.write_charges(writes json, updated_ids text[]) RETURNS TABLE(charge_id text, customer_mark timestamp with time zone, server timestamp with time zone)
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_nestloop TO 'off'
    SET enable_mergejoin TO 'off'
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
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.charges (
    id text NOT NULL COLLATE pg_catalog."C",
    number bigint NOT NULL,
    account_id text NOT NULL COLLATE pg_catalog."C",
    order_id text NOT NULL COLLATE pg_catalog."C",
    period text NOT NULL COLLATE pg_catalog."C",
    amount_minor bigint NOT NULL,
    currency text NOT NULL COLLATE pg_catalog."C",
    customer_id text NOT NULL COLLATE pg_catalog."C",
    named_method_id text NOT NULL,
    description text NOT NULL,
    units bigint,
    state text NOT NULL COLLATE pg_catalog."C",
    reason text NOT NULL,
    attempt integer NOT NULL,
    intent_id text NOT NULL,
    intent_created_at timestamp with time zone,
    method_id text NOT NULL,
    baseline text NOT NULL,
    retries integer NOT NULL,
    retry_at timestamp with time zone,
    due_at timestamp with time zone,
    paid_at timestamp with time zone,
    refunded_minor bigint NOT NULL,
    disputed boolean NOT NULL,
    created_at timestamp with time zone NOT NULL,
    changed_at timestamp with time zone NOT NULL,
    CONSTRAINT attempt_holds_an_intent CHECK (((intent_id <> ''::text) OR (state <> ALL ('{prepared,succeeded,processing,requires_action,declined}'::text[])))),
    CONSTRAINT charge_says_who_owes_for_when CHECK ((((account_id <> ''::text) OR (order_id <> ''::text)) AND (customer_id <> ''::text) AND (period <> ''::text))),
    CONSTRAINT closed_charge_holds_no_intent CHECK (((intent_id = ''::text) OR (state <> ALL ('{paid_elsewhere,canceled,skipped}'::text[])))),
    CONSTRAINT only_a_decline_is_retried_by_schedule CHECK (((retry_at IS NULL) OR (state = 'declined'::text))),
    CONSTRAINT only_a_payment_is_reversed CHECK ((((refunded_minor = 0) AND (NOT disputed)) OR (state = 'succeeded'::text))),
    CONSTRAINT paid_exactly_when_it_has_a_time CHECK (((paid_at IS NOT NULL) = (state = ANY ('{succeeded,paid_elsewhere}'::text[])))),
    CONSTRAINT state_is_known CHECK ((state = ANY ('{pending,prepared,succeeded,processing,requires_action,declined,failed,held,paid_elsewhere,canceled,skipped}'::text[]))),
    CONSTRAINT zero_is_never_charged CHECK (((amount_minor > 0) OR ((amount_minor = 0) AND (state = ANY ('{skipped,paid_elsewhere}'::text[])))))
);
ALTER TABLE public.charges ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.charges_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.dead_letter_origins (
    letter_id text NOT NULL COLLATE pg_catalog."C",
    origin text NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public.dead_letters (
    id text NOT NULL COLLATE pg_catalog."C",
    number bigint NOT NULL,
    raw bytea NOT NULL,
    reason text NOT NULL,
    charge_id text NOT NULL COLLATE pg_catalog."C",
    origin text NOT NULL,
    count bigint DEFAULT 1 NOT NULL,
    state text DEFAULT 'open'::text NOT NULL,
    actor text DEFAULT ''::text NOT NULL,
    note text DEFAULT ''::text NOT NULL,
    first_seen timestamp with time zone DEFAULT now() NOT NULL,
    last_seen timestamp with time zone DEFAULT now() NOT NULL,
    CONSTRAINT letter_has_a_reason CHECK ((reason <> ''::text)),
    CONSTRAINT letter_state_is_known CHECK ((state = ANY (ARRAY['open'::text, 'replayed'::text, 'applied'::text, 'discarded'::text])))
);
ALTER TABLE public.dead_letters ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.dead_letters_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.ehbilling_migrations (
    id integer NOT NULL,
    version_id bigint NOT NULL,
    is_applied boolean NOT NULL,
    tstamp timestamp without time zone DEFAULT now() NOT NULL
);
ALTER TABLE public.ehbilling_migrations ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.ehbilling_migrations_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.ehbilling_migrations_lock (
    lock_id bigint NOT NULL,
    locked boolean DEFAULT false NOT NULL,
    locked_at timestamp with time zone,
    locked_by text,
    lease_expires_at timestamp with time zone,
    updated_at timestamp with time zone
);
CREATE TABLE public.folded_totals (
    period text NOT NULL COLLATE pg_catalog."C",
    hour timestamp with time zone NOT NULL,
    state text NOT NULL COLLATE pg_catalog."C",
    currency text NOT NULL COLLATE pg_catalog."C",
    charges bigint NOT NULL,
    amount_minor bigint NOT NULL
);
CREATE TABLE public.history (
    charge_number bigint NOT NULL,
    id bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    action text NOT NULL,
    state text NOT NULL,
    reason text NOT NULL,
    attempt integer NOT NULL,
    amount_minor bigint NOT NULL,
    currency text NOT NULL,
    customer_id text NOT NULL,
    intent_id text NOT NULL COLLATE pg_catalog."C",
    intent_is_new boolean NOT NULL,
    refunded_minor bigint NOT NULL,
    disputed boolean NOT NULL,
    actor text NOT NULL,
    note text NOT NULL,
    origin text NOT NULL,
    request_id text NOT NULL
);
ALTER TABLE public.history ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.history_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.jobs (
    name text NOT NULL,
    holder text NOT NULL,
    held_until timestamp with time zone NOT NULL
);
CREATE TABLE public.ledger (
    only_row boolean DEFAULT true NOT NULL,
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    scope text DEFAULT ''::text NOT NULL,
    identity text DEFAULT ''::text NOT NULL,
    period_kind text DEFAULT ''::text NOT NULL,
    stripe_mode text DEFAULT ''::text NOT NULL,
    caps json DEFAULT '{}'::json NOT NULL,
    paused boolean DEFAULT false NOT NULL,
    pause_reason text DEFAULT ''::text NOT NULL,
    rewound boolean DEFAULT false NOT NULL,
    repairs_wanted integer DEFAULT 1 NOT NULL,
    repairs_done integer DEFAULT 0 NOT NULL,
    repair_key_id text DEFAULT ''::text NOT NULL,
    mark timestamp with time zone,
    whole_at timestamp with time zone,
    whole_server timestamp with time zone,
    audit_from timestamp with time zone DEFAULT now() NOT NULL,
    audit_differences integer DEFAULT 0 NOT NULL,
    notifier_seen_at timestamp with time zone,
    CONSTRAINT ledger_has_one_row CHECK (only_row),
    CONSTRAINT rewound_ledger_is_paused CHECK ((paused OR (NOT rewound)))
);
CREATE TABLE public.marks (
    customer_id text NOT NULL COLLATE pg_catalog."C",
    mark timestamp with time zone NOT NULL
);
CREATE TABLE public.notifications (
    history_id bigint NOT NULL,
    charge_number bigint NOT NULL,
    tries integer DEFAULT 0 NOT NULL,
    due_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public.positions (
    source text NOT NULL,
    partition_id text NOT NULL,
    log_id text NOT NULL,
    sequence_number bigint NOT NULL,
    event_offset text NOT NULL,
    revision bigint NOT NULL,
    updated_at timestamp with time zone DEFAULT now() NOT NULL,
    CONSTRAINT position_is_an_event_or_the_beginning CHECK ((sequence_number >= '-1'::integer)),
    CONSTRAINT position_revisions_start_at_one CHECK ((revision >= 1))
)
WITH (fillfactor='50');
CREATE TABLE public.repeats (
    charge_number bigint NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL,
    origins text[] NOT NULL
);
CREATE TABLE public.source_incidents (
    source text NOT NULL,
    partition_id text NOT NULL,
    log_id text NOT NULL,
    kind text NOT NULL,
    first_sequence bigint NOT NULL,
    last_sequence bigint NOT NULL,
    note text NOT NULL,
    recorded_at timestamp with time zone DEFAULT now() NOT NULL,
    CONSTRAINT incident_covers_an_event CHECK ((first_sequence <= last_sequence)),
    CONSTRAINT incident_has_a_known_kind CHECK ((kind = ANY (ARRAY['retention'::text, 'recreated'::text, 'gap'::text, 'reset'::text])))
);
CREATE TABLE public.stripe_budget (
    only_row boolean DEFAULT true NOT NULL,
    next_slot timestamp with time zone DEFAULT now() NOT NULL,
    CONSTRAINT budget_has_one_row CHECK (only_row)
);
CREATE TABLE public.total_changes (
    period text NOT NULL COLLATE pg_catalog."C",
    hour timestamp with time zone NOT NULL,
    state text NOT NULL COLLATE pg_catalog."C",
    currency text NOT NULL COLLATE pg_catalog."C",
    charges bigint NOT NULL,
    amount_minor bigint NOT NULL
);
CREATE VIEW public.totals AS
 SELECT folded_totals.period,
    folded_totals.hour,
    folded_totals.state,
    folded_totals.currency,
    folded_totals.charges,
    folded_totals.amount_minor
   FROM public.folded_totals
UNION ALL
 SELECT total_changes.period,
    total_changes.hour,
    total_changes.state,
    total_changes.currency,
    total_changes.charges,
    total_changes.amount_minor
   FROM public.total_changes;
INSERT INTO public.charges OVERRIDING SYSTEM VALUE VALUES
	('chg_ce7e6f7dee606f6681e36de9a244f1e7', 1, 'acc-lost', '', '2026-10', 1000, 'usd', 'cus_lost', '', '', NULL, 'failed', 'an operator gave it up, changed it or marked it paid, and the ledger has lost that decision', 0, '', NULL, '', '', 0, NULL, NULL, NULL, 0, false, '2027-01-08 12:31:27+00', '2027-01-08 12:31:28.165754+00'),
	('chg_f86b148afd3c746ff1723ce4f01ad64a', 2, 'acc-rebuilt', '', '2026-10', 1000, 'usd', 'cus_rebuilt', '', '', NULL, 'pending', 'rebuilt from Stripe; it waits for its event, or for `charges retry`', 0, 'pi_2em8044mze87p', '2027-01-08 12:31:27+00', '', '', 0, NULL, NULL, NULL, 0, false, '2027-01-08 12:31:27+00', '2027-01-08 12:31:28.165755+00'),
	('chg_9fe73cf32f44ee54409646ace1c6f5df', 11, 'acc-zero', '', '2026-10', 0, 'usd', 'cus_zero', '', '', NULL, 'skipped', 'the amount is zero', 0, '', NULL, '', '', 0, NULL, NULL, NULL, 0, false, '2027-01-08 12:31:29.261094+00', '2027-01-08 12:31:29.261094+00'),
	('chg_36028f919a63f24adfc0873ccf0fd2f8', 12, 'acc-overcap', '', '2026-10', 70000, 'usd', 'cus_overcap', '', '', NULL, 'held', 'over the cap of 500.00 USD (EHBILLING_CAP_PER_CHARGE)', 0, '', NULL, '', '', 0, NULL, NULL, NULL, 0, false, '2027-01-08 12:31:29.261126+00', '2027-01-08 12:31:29.261126+00'),
	('chg_63042e2cacc0727cefa0b3be2ab8c079', 18, 'acc-euro', '', '2026-10', 1000, 'eur', 'cus_euro', '', '', NULL, 'held', 'EHBILLING_CAP_PER_CHARGE lists no cap for eur', 0, '', NULL, '', '', 0, NULL, NULL, NULL, 0, false, '2027-01-08 12:31:29.261261+00', '2027-01-08 12:31:29.261261+00'),
	('chg_59b2bbdc3f9ed908169cb94a78729ecc', 6, 'acc-rejected', '', '2026-10', 1000, 'usd', 'cus_rejected', '', '', NULL, 'failed', 'invalid_request_error: Bad Request', 0, '', NULL, '', '', 0, NULL, NULL, NULL, 0, false, '2027-01-08 12:31:29.259184+00', '2027-01-08 12:31:29.26995+00'),
	('chg_6acd92138178923eb8b57300430ff72a', 3, 'acc-paid', '', '2026-10', 1250, 'usd', 'cus_paid', '', '', 42, 'succeeded', '', 0, 'pi_2r95xllbhzywu', '2027-01-08 12:31:29+00', 'pm_paid', '', 0, NULL, NULL, '2027-01-08 12:31:29.279391+00', 0, false, '2027-01-08 12:31:29.24711+00', '2027-01-08 12:31:29.279392+00'),
	('chg_fcd84c1ace67e04e9036d0e477cbdfd2', 14, 'acc-small', '', '2026-10', 10, 'usd', 'cus_small', '', '', NULL, 'skipped', 'amount_too_small: Amount is below the minimum for usd.', 0, '', NULL, '', '', 0, NULL, NULL, NULL, 0, false, '2027-01-08 12:31:29.261161+00', '2027-01-08 12:31:29.280941+00'),
	('chg_d2bfe29842004462b96d8fbcf2d362e8', 10, 'acc-missing', '', '2026-10', 1000, 'usd', 'cus_missing', '', '', NULL, 'failed', 'resource_missing: No such customer: ''cus_missing''', 0, '', NULL, '', '', 0, NULL, NULL, NULL, 0, false, '2027-01-08 12:31:29.26106+00', '2027-01-08 12:31:29.28335+00'),
	('chg_fd9299962d01fd24980b92fb99b906e2', 13, 'acc-large', '', '2026-10', 40000, 'usd', 'cus_large', '', '', NULL, 'succeeded', '', 0, 'pi_2gglie8rm86vz', '2027-01-08 12:31:29+00', 'pm_large', '', 0, NULL, NULL, '2027-01-08 12:31:29.294236+00', 0, false, '2027-01-08 12:31:29.261147+00', '2027-01-08 12:31:29.294236+00'),
	('chg_ee812bdf27b8dba906ad280c5b8dd787', 17, 'acc-hard_canceled', '', '2026-10', 1000, 'usd', 'cus_hard_canceled', '', '', NULL, 'canceled', 'given up by an operator', 0, '', NULL, '', '', 0, NULL, NULL, NULL, 0, false, '2027-01-08 12:31:29.261234+00', '2027-01-08 12:31:32.348308+00'),
	('chg_2a4815b6d1064f9f4ad590b94dcb0b08', 7, 'acc-hard_marked', '', '2026-10', 1000, 'usd', 'cus_hard_marked', '', '', NULL, 'paid_elsewhere', 'marked paid by an operator', 0, '', NULL, '', '', 0, NULL, NULL, '2027-01-08 12:31:32.407234+00', 0, false, '2027-01-08 12:31:29.261005+00', '2027-01-08 12:31:32.407234+00'),
	('chg_883ff16f8791ef0577dd126cf6a2d703', 5, 'acc-3ds_canceled', '', '2026-10', 1000, 'usd', 'cus_3ds_canceled', '', '', NULL, 'failed', 'its payment intent was canceled at Stripe', 0, '', NULL, '', '', 0, NULL, NULL, NULL, 0, false, '2027-01-08 12:31:29.258825+00', '2027-01-08 12:31:33.302375+00'),
	('chg_24e40a8e5cd35255a82e651059c70efa', 16, 'acc-refunded', '', '2026-10', 2000, 'usd', 'cus_refunded', '', '', NULL, 'succeeded', '', 0, 'pi_2o9rmmiif0p4n', '2027-01-08 12:31:29+00', 'pm_refunded', '', 0, NULL, NULL, '2027-01-08 12:31:29.294215+00', 500, true, '2027-01-08 12:31:29.261204+00', '2027-01-08 12:31:43.097195+00'),
	('chg_16820a6177e0a84aef0f4ced2956b4f1', 20, 'acc-deferred', '', '2026-10', 1000, 'usd', 'cus_deferred', '', '', NULL, 'pending', 'Stripe: the reply could not be read', 0, '', NULL, '', '', 0, NULL, '2027-01-08 12:31:59.384136+00', NULL, 0, false, '2027-01-08 12:31:32.295906+00', '2027-01-08 12:31:50.354727+00'),
	('chg_8b1b40c4b136c32bc95fe958924fe897', 9, 'acc-nomethod', '', '2026-10', 1000, 'usd', 'cus_nomethod', '', '', NULL, 'failed', 'the customer has no default payment method', 0, 'pi_30wpk3z6xmfts', '2027-01-08 12:31:29+00', '', '', 0, NULL, '2027-01-08 12:32:02.080419+00', NULL, 0, false, '2027-01-08 12:31:29.261045+00', '2027-01-08 12:31:29.292492+00'),
	('chg_671770adbcaaa41085c67596bdb9992f', 4, 'acc-3ds', '', '2026-10', 1000, 'usd', 'cus_3ds', '', '', NULL, 'requires_action', 'authentication_required', 0, 'pi_p9vuyxd17hea', '2027-01-08 12:31:29+00', 'pm_3ds', '', 0, NULL, '2027-01-08 12:32:02.087408+00', NULL, 0, false, '2027-01-08 12:31:29.247925+00', '2027-01-08 12:31:29.278615+00'),
	('chg_6b4ba3b13c02fed5a4f1015b4954d37f', 15, 'acc-soft', '', '2026-10', 1000, 'usd', 'cus_soft', '', '', NULL, 'declined', 'insufficient_funds', 0, 'pi_1r6pnfbel0php', '2027-01-08 12:31:29+00', 'pm_soft', '', 0, '2027-01-09 12:31:29.294119+00', '2027-01-08 12:32:02.079716+00', NULL, 0, false, '2027-01-08 12:31:29.261181+00', '2027-01-08 12:31:29.29412+00'),
	('chg_7f9d63d3a82fec4ac2a3b1d50c509f58', 21, 'acc-large-second', '', '2026-10', 40000, 'usd', 'cus_large', '', '', NULL, 'held', 'over the cap of 600.00 USD (EHBILLING_CAP_PER_CUSTOMER_PERIOD)', 0, '', NULL, '', '', 0, NULL, NULL, NULL, 0, false, '2027-01-08 12:31:32.303486+00', '2027-01-08 12:31:32.303486+00'),
	('chg_f9043184d7cc5530a355b372aedee43b', 23, 'acc-imported', '', '2026-10', 1000, 'usd', 'cus_imported', '', '', NULL, 'paid_elsewhere', 'imported', 0, '', NULL, '', '', 0, NULL, NULL, '2027-01-08 12:31:32.505283+00', 0, false, '2027-01-08 12:31:32.505284+00', '2027-01-08 12:31:32.505284+00'),
	('chg_d1252cfe23a5b84b64cb096e368804ff', 24, 'acc-twice', '', '2026-10', 1000, 'usd', 'cus_twice', '', '', NULL, 'succeeded', 'paid through Stripe although it was marked paid elsewhere', 0, 'pi_22oms7tenh52x', '2027-01-08 12:31:32+00', '', '', 0, NULL, NULL, '2027-01-08 12:31:51.028701+00', 0, false, '2027-01-08 12:31:32.505293+00', '2027-01-08 12:31:51.028705+00'),
	('chg_945b4e4cdde5f0e04dcd5d12a3794d85', 8, 'acc-bank', '', '2026-10', 1000, 'usd', 'cus_bank', '', '', NULL, 'processing', '', 0, 'pi_hgpqqnm8ez5m', '2027-01-08 12:31:29+00', 'pm_bank', '', 0, NULL, '2027-01-08 12:32:02.078945+00', NULL, 0, false, '2027-01-08 12:31:29.261024+00', '2027-01-08 12:31:29.294268+00'),
	('chg_e91f9ecb9bed19c5881618ff9797014a', 25, 'acc-prepared', '', '2026-10', 1000, 'usd', 'cus_prepared', '', '', NULL, 'prepared', '', 0, 'pi_c79udng9535l', '2027-01-08 12:31:51+00', 'pm_prepared', '', 0, NULL, '2027-01-08 12:31:58.444453+00', NULL, 0, false, '2027-01-08 12:31:51.081458+00', '2027-01-08 12:31:51.083881+00'),
	('chg_6503515e18141ebfc775625132353a05', 26, 'acc-paused', '', '2026-10', 1000, 'usd', 'cus_paused', '', '', NULL, 'held', 'charging is paused', 0, '', NULL, '', '', 0, NULL, NULL, NULL, 0, false, '2027-01-08 12:31:52.308736+00', '2027-01-08 12:31:52.308736+00');
INSERT INTO public.dead_letter_origins VALUES
	('dl_5dc4b7e70bdb47bddd9cc5adefaec4f5', 'billing/1#7@2027-01-08T12:31:29.233Z', '2027-01-08 12:31:29.265692+00'),
	('dl_ceb5b06f6e2c9cfc9b3c6a7078d9827e', 'billing/1#9@2027-01-08T12:31:32.294Z', '2027-01-08 12:31:32.296984+00'),
	('dl_4be0e54d0669d615cc663763efbd97c9', 'billing/0#13@2027-01-08T12:31:32.294Z', '2027-01-08 12:31:32.299077+00'),
	('dl_b4d63dd001606af456768583a76a5b79', 'billing/0#12@2027-01-08T12:31:32.291Z', '2027-01-08 12:31:32.31193+00');
INSERT INTO public.dead_letters OVERRIDING SYSTEM VALUE VALUES
	('dl_ceb5b06f6e2c9cfc9b3c6a7078d9827e', 2, '\x7b226163636f756e744964223a226163632d7061727469616c227d', 'billingPeriod is missing; amountCents is missing; stripeCustomerId is missing', '', 'billing/1#9@2027-01-08T12:31:32.294Z', 1, 'open', '', '', '2027-01-08 12:31:32.296984+00', '2027-01-08 12:31:32.296984+00'),
	('dl_4be0e54d0669d615cc663763efbd97c9', 3, '\x6e6f74204a534f4e20ff00', 'broken JSON: cannot read "ot JSON \xff\x00"', '', 'billing/0#13@2027-01-08T12:31:32.294Z', 1, 'open', '', '', '2027-01-08 12:31:32.299077+00', '2027-01-08 12:31:32.299077+00'),
	('dl_b4d63dd001606af456768583a76a5b79', 4, '\x7b226163636f756e744964223a226163632d70616964222c2262696c6c696e67506572696f64223a22323032362d3130222c22616d6f756e7443656e7473223a313330302c22737472697065437573746f6d65724964223a226375735f70616964227d', 'conflict with chg_6acd92138178923eb8b57300430ff72a: amountCents is 1300 but the charge has 1250', 'chg_6acd92138178923eb8b57300430ff72a', 'billing/0#12@2027-01-08T12:31:32.291Z', 1, 'open', '', '', '2027-01-08 12:31:32.31193+00', '2027-01-08 12:31:32.31193+00'),
	('dl_5dc4b7e70bdb47bddd9cc5adefaec4f5', 1, '\x7b226163636f756e744964223a226163632d6561726c79222c2262696c6c696e67506572696f64223a22323032362d3039222c22616d6f756e7443656e7473223a313030302c22737472697065437573746f6d65724964223a226375735f6561726c79227d', 'billingPeriod 2026-09 is before EHBILLING_FIRST_PERIOD=2026-10', '', 'billing/1#7@2027-01-08T12:31:29.233Z', 1, 'discarded', 'ada@laptop', 'billed-before', '2027-01-08 12:31:29.265692+00', '2027-01-08 12:31:29.265692+00');
INSERT INTO public.ehbilling_migrations VALUES
	(1, 0, true, '2027-01-08 12:31:27.966679'),
	(2, 1, true, '2027-01-08 12:31:27.989429'),
	(3, 2, true, '2027-01-08 12:31:28.063942'),
	(4, 3, true, '2027-01-08 12:31:28.072572');
INSERT INTO public.ehbilling_migrations_lock VALUES
	(4097083626, false, NULL, NULL, NULL, '2027-01-08 12:31:28.075718+00');
INSERT INTO public.folded_totals VALUES
	('2026-10', '2027-01-08 12:00:00+00', 'skipped', 'usd', 2, 10),
	('2026-10', '2027-01-08 12:00:00+00', 'processing', 'usd', 1, 1000),
	('2026-10', '2027-01-08 12:00:00+00', 'held', 'eur', 1, 1000),
	('2026-10', '2027-01-08 12:00:00+00', 'canceled', 'usd', 1, 1000),
	('2026-10', '2027-01-08 12:00:00+00', 'declined', 'usd', 1, 1000),
	('2026-10', '2027-01-08 12:00:00+00', 'pending', 'usd', 2, 2000),
	('2026-10', '2027-01-08 12:00:00+00', 'failed', 'usd', 5, 5000),
	('2026-10', '2027-01-08 12:00:00+00', 'requires_action', 'usd', 1, 1000),
	('2026-10', '2027-01-08 12:00:00+00', 'prepared', 'usd', 1, 1000),
	('2026-10', '2027-01-08 12:00:00+00', 'succeeded', 'usd', 4, 44250),
	('2026-10', '2027-01-08 12:00:00+00', 'paid_elsewhere', 'usd', 2, 2000),
	('2026-10', '2027-01-08 12:00:00+00', 'held', 'usd', 3, 111000);
INSERT INTO public.history OVERRIDING SYSTEM VALUE VALUES
	(1, 1, '2027-01-08 12:31:28.165754+00', 'rebuilt', 'failed', 'an operator gave it up, changed it or marked it paid, and the ledger has lost that decision', 0, 1000, 'usd', 'cus_lost', '', false, 0, false, 'a', '', '', ''),
	(2, 2, '2027-01-08 12:31:28.165755+00', 'rebuilt', 'pending', 'rebuilt from Stripe; it waits for its event, or for `charges retry`', 0, 1000, 'usd', 'cus_rebuilt', 'pi_2em8044mze87p', true, 0, false, 'a', '', '', ''),
	(3, 3, '2027-01-08 12:31:29.24711+00', 'admitted', 'pending', '', 0, 1250, 'usd', 'cus_paid', '', false, 0, false, 'a', '', 'billing/0#0@2027-01-08T12:31:29.227Z', ''),
	(4, 4, '2027-01-08 12:31:29.247925+00', 'admitted', 'pending', '', 0, 1000, 'usd', 'cus_3ds', '', false, 0, false, 'a', '', 'billing/1#0@2027-01-08T12:31:29.227Z', ''),
	(5, 5, '2027-01-08 12:31:29.258825+00', 'admitted', 'pending', '', 0, 1000, 'usd', 'cus_3ds_canceled', '', false, 0, false, 'a', '', 'billing/1#1@2027-01-08T12:31:29.227Z', ''),
	(6, 6, '2027-01-08 12:31:29.259184+00', 'admitted', 'pending', '', 0, 1000, 'usd', 'cus_rejected', '', false, 0, false, 'a', '', 'billing/0#8@2027-01-08T12:31:29.233Z', ''),
	(7, 7, '2027-01-08 12:31:29.261005+00', 'admitted', 'pending', '', 0, 1000, 'usd', 'cus_hard_marked', '', false, 0, false, 'a', '', 'billing/1#6@2027-01-08T12:31:29.233Z', ''),
	(8, 8, '2027-01-08 12:31:29.261024+00', 'admitted', 'pending', '', 0, 1000, 'usd', 'cus_bank', '', false, 0, false, 'a', '', 'billing/0#2@2027-01-08T12:31:29.227Z', ''),
	(9, 9, '2027-01-08 12:31:29.261045+00', 'admitted', 'pending', '', 0, 1000, 'usd', 'cus_nomethod', '', false, 0, false, 'a', '', 'billing/0#3@2027-01-08T12:31:29.228Z', ''),
	(10, 10, '2027-01-08 12:31:29.26106+00', 'admitted', 'pending', '', 0, 1000, 'usd', 'cus_missing', '', false, 0, false, 'a', '', 'billing/0#4@2027-01-08T12:31:29.228Z', ''),
	(11, 11, '2027-01-08 12:31:29.261094+00', 'admitted', 'skipped', 'the amount is zero', 0, 0, 'usd', 'cus_zero', '', false, 0, false, 'a', '', 'billing/0#5@2027-01-08T12:31:29.232Z', ''),
	(12, 12, '2027-01-08 12:31:29.261126+00', 'admitted', 'held', 'over the cap of 500.00 USD (EHBILLING_CAP_PER_CHARGE)', 0, 70000, 'usd', 'cus_overcap', '', false, 0, false, 'a', '', 'billing/0#6@2027-01-08T12:31:29.232Z', ''),
	(13, 13, '2027-01-08 12:31:29.261147+00', 'admitted', 'pending', '', 0, 40000, 'usd', 'cus_large', '', false, 0, false, 'a', '', 'billing/0#7@2027-01-08T12:31:29.232Z', ''),
	(14, 14, '2027-01-08 12:31:29.261161+00', 'admitted', 'pending', '', 0, 10, 'usd', 'cus_small', '', false, 0, false, 'a', '', 'billing/1#3@2027-01-08T12:31:29.232Z', ''),
	(15, 15, '2027-01-08 12:31:29.261181+00', 'admitted', 'pending', '', 0, 1000, 'usd', 'cus_soft', '', false, 0, false, 'a', '', 'billing/1#2@2027-01-08T12:31:29.227Z', ''),
	(16, 16, '2027-01-08 12:31:29.261204+00', 'admitted', 'pending', '', 0, 2000, 'usd', 'cus_refunded', '', false, 0, false, 'a', '', 'billing/0#1@2027-01-08T12:31:29.227Z', ''),
	(17, 17, '2027-01-08 12:31:29.261234+00', 'admitted', 'pending', '', 0, 1000, 'usd', 'cus_hard_canceled', '', false, 0, false, 'a', '', 'billing/1#5@2027-01-08T12:31:29.233Z', ''),
	(18, 18, '2027-01-08 12:31:29.261261+00', 'admitted', 'held', 'EHBILLING_CAP_PER_CHARGE lists no cap for eur', 0, 1000, 'eur', 'cus_euro', '', false, 0, false, 'a', '', 'billing/1#4@2027-01-08T12:31:29.232Z', ''),
	(3, 19, '2027-01-08 12:31:29.264946+00', 'bound', 'prepared', '', 0, 1250, 'usd', 'cus_paid', 'pi_2r95xllbhzywu', true, 0, false, 'a', '', '', 'req_cmxxhgoilqp5'),
	(6, 20, '2027-01-08 12:31:29.26995+00', 'recorded', 'failed', 'invalid_request_error: Bad Request', 0, 1000, 'usd', 'cus_rejected', '', false, 0, false, 'a', '', '', 'req_3oc7wssfbzyjs'),
	(4, 21, '2027-01-08 12:31:29.270224+00', 'bound', 'prepared', '', 0, 1000, 'usd', 'cus_3ds', 'pi_p9vuyxd17hea', true, 0, false, 'a', '', '', 'req_26t1vvuw6lpz1'),
	(5, 22, '2027-01-08 12:31:29.270786+00', 'bound', 'prepared', '', 0, 1000, 'usd', 'cus_3ds_canceled', 'pi_1mcxu64gv7h18', true, 0, false, 'a', '', '', 'req_33w3v3200lplz'),
	(4, 23, '2027-01-08 12:31:29.278615+00', 'recorded', 'requires_action', 'authentication_required', 0, 1000, 'usd', 'cus_3ds', 'pi_p9vuyxd17hea', false, 0, false, 'a', '', '', 'req_11wtsge1jt83f'),
	(7, 24, '2027-01-08 12:31:29.279034+00', 'bound', 'prepared', '', 0, 1000, 'usd', 'cus_hard_marked', 'pi_1ejrpxuq2eysk', true, 0, false, 'a', '', '', 'req_2w2xqus97t7db'),
	(8, 25, '2027-01-08 12:31:29.279111+00', 'bound', 'prepared', '', 0, 1000, 'usd', 'cus_bank', 'pi_hgpqqnm8ez5m', true, 0, false, 'a', '', '', 'req_1yzvrnl5dt7qd'),
	(3, 26, '2027-01-08 12:31:29.279392+00', 'recorded', 'succeeded', '', 0, 1250, 'usd', 'cus_paid', 'pi_2r95xllbhzywu', false, 0, false, 'a', '', '', 'req_2bmtp51tweyfi'),
	(16, 27, '2027-01-08 12:31:29.27948+00', 'bound', 'prepared', '', 0, 2000, 'usd', 'cus_refunded', 'pi_2o9rmmiif0p4n', true, 0, false, 'a', '', '', 'req_9njmidvfmgwy'),
	(15, 28, '2027-01-08 12:31:29.279486+00', 'bound', 'prepared', '', 0, 1000, 'usd', 'cus_soft', 'pi_1r6pnfbel0php', true, 0, false, 'a', '', '', 'req_38pvoc8xqey2g'),
	(14, 29, '2027-01-08 12:31:29.280941+00', 'recorded', 'skipped', 'amount_too_small: Amount is below the minimum for usd.', 0, 10, 'usd', 'cus_small', '', false, 0, false, 'a', '', '', 'req_yxfhhb8gtyb8'),
	(9, 30, '2027-01-08 12:31:29.281087+00', 'bound', 'prepared', '', 0, 1000, 'usd', 'cus_nomethod', 'pi_30wpk3z6xmfts', true, 0, false, 'a', '', '', 'req_mahjzujy87m3'),
	(17, 31, '2027-01-08 12:31:29.28118+00', 'bound', 'prepared', '', 0, 1000, 'usd', 'cus_hard_canceled', 'pi_3lctltpm90orl', true, 0, false, 'a', '', '', 'req_16qllpkz9mgjw'),
	(13, 32, '2027-01-08 12:31:29.281194+00', 'bound', 'prepared', '', 0, 40000, 'usd', 'cus_large', 'pi_2gglie8rm86vz', true, 0, false, 'a', '', '', 'req_1udia44mtyoa'),
	(10, 33, '2027-01-08 12:31:29.28335+00', 'recorded', 'failed', 'resource_missing: No such customer: ''cus_missing''', 0, 1000, 'usd', 'cus_missing', '', false, 0, false, 'a', '', '', 'req_1jdjj71ns8791'),
	(5, 34, '2027-01-08 12:31:29.288854+00', 'recorded', 'requires_action', 'authentication_required', 0, 1000, 'usd', 'cus_3ds_canceled', 'pi_1mcxu64gv7h18', false, 0, false, 'a', '', '', 'req_3q6lf2wjytx82'),
	(9, 35, '2027-01-08 12:31:29.292492+00', 'recorded', 'failed', 'the customer has no default payment method', 0, 1000, 'usd', 'cus_nomethod', 'pi_30wpk3z6xmfts', false, 0, false, 'a', '', '', ''),
	(17, 36, '2027-01-08 12:31:29.294025+00', 'recorded', 'declined', 'stolen_card', 0, 1000, 'usd', 'cus_hard_canceled', 'pi_3lctltpm90orl', false, 0, false, 'a', '', '', 'req_1ge587yup8xgu'),
	(15, 37, '2027-01-08 12:31:29.29412+00', 'recorded', 'declined', 'insufficient_funds', 0, 1000, 'usd', 'cus_soft', 'pi_1r6pnfbel0php', false, 0, false, 'a', '', '', 'req_jb390rqv8xtw'),
	(7, 38, '2027-01-08 12:31:29.294188+00', 'recorded', 'declined', 'stolen_card', 0, 1000, 'usd', 'cus_hard_marked', 'pi_1ejrpxuq2eysk', false, 0, false, 'a', '', '', 'req_6o5bjb2cn74r'),
	(16, 39, '2027-01-08 12:31:29.294216+00', 'recorded', 'succeeded', '', 0, 2000, 'usd', 'cus_refunded', 'pi_2o9rmmiif0p4n', false, 0, false, 'a', '', '', 'req_35qhdd64nfoa9'),
	(13, 40, '2027-01-08 12:31:29.294236+00', 'recorded', 'succeeded', '', 0, 40000, 'usd', 'cus_large', 'pi_2gglie8rm86vz', false, 0, false, 'a', '', '', 'req_13r7aqi66n6rp'),
	(8, 41, '2027-01-08 12:31:29.294268+00', 'recorded', 'processing', '', 0, 1000, 'usd', 'cus_bank', 'pi_hgpqqnm8ez5m', false, 0, false, 'a', '', '', 'req_r49d91ho1g2k'),
	(20, 42, '2027-01-08 12:31:32.295906+00', 'admitted', 'pending', '', 0, 1000, 'usd', 'cus_deferred', '', false, 0, false, 'a', '', 'billing/1#8@2027-01-08T12:31:32.291Z', ''),
	(21, 43, '2027-01-08 12:31:32.303486+00', 'admitted', 'held', 'over the cap of 600.00 USD (EHBILLING_CAP_PER_CUSTOMER_PERIOD)', 0, 40000, 'usd', 'cus_large', '', false, 0, false, 'a', '', 'billing/0#11@2027-01-08T12:31:32.291Z', ''),
	(17, 44, '2027-01-08 12:31:32.348308+00', 'canceled', 'canceled', 'given up by an operator', 0, 1000, 'usd', 'cus_hard_canceled', '', false, 0, false, 'ada@laptop', 'written-off', '', ''),
	(7, 45, '2027-01-08 12:31:32.407234+00', 'marked_paid', 'paid_elsewhere', 'marked paid by an operator', 0, 1000, 'usd', 'cus_hard_marked', '', false, 0, false, 'ada@laptop', 'transfer', '', ''),
	(23, 46, '2027-01-08 12:31:32.505284+00', 'imported', 'paid_elsewhere', 'imported', 0, 1000, 'usd', 'cus_imported', '', false, 0, false, 'ada@laptop', '', 'payments.csv line 2', ''),
	(24, 47, '2027-01-08 12:31:32.505293+00', 'imported', 'paid_elsewhere', 'imported', 0, 1000, 'usd', 'cus_twice', '', false, 0, false, 'ada@laptop', '', 'payments.csv line 3', ''),
	(5, 48, '2027-01-08 12:31:33.302375+00', 'recorded', 'failed', 'its payment intent was canceled at Stripe', 0, 1000, 'usd', 'cus_3ds_canceled', '', false, 0, false, 'a', '', '', ''),
	(16, 49, '2027-01-08 12:31:43.097195+00', 'reversed', 'succeeded', '', 0, 2000, 'usd', 'cus_refunded', 'pi_2o9rmmiif0p4n', false, 500, true, 'a', '', '', 'req_31m29p4n4b3e5'),
	(20, 50, '2027-01-08 12:31:50.354727+00', 'left', 'pending', 'Stripe: the reply could not be read', 0, 1000, 'usd', 'cus_deferred', '', false, 0, false, 'a', '', '', ''),
	(24, 51, '2027-01-08 12:31:51.028705+00', 'adopted', 'succeeded', 'paid through Stripe although it was marked paid elsewhere', 0, 1000, 'usd', 'cus_twice', 'pi_22oms7tenh52x', true, 0, false, 'ada@laptop', '', '', ''),
	(25, 52, '2027-01-08 12:31:51.081458+00', 'admitted', 'pending', '', 0, 1000, 'usd', 'cus_prepared', '', false, 0, false, 'a', '', 'billing/1#12@2027-01-08T12:31:51.073Z', ''),
	(25, 53, '2027-01-08 12:31:51.083881+00', 'bound', 'prepared', '', 0, 1000, 'usd', 'cus_prepared', 'pi_c79udng9535l', true, 0, false, 'a', '', '', 'req_1tqfvakzejbqc'),
	(26, 54, '2027-01-08 12:31:52.308736+00', 'admitted', 'held', 'charging is paused', 0, 1000, 'usd', 'cus_paused', '', false, 0, false, 'a', '', 'billing/0#16@2027-01-08T12:31:52.302Z', '');
INSERT INTO public.jobs VALUES
	('repair', 'a', '2027-01-08 12:31:43.193397+00'),
	('audit', 'a 2027-01-08T12:31:43.086757794Z', '2027-01-08 12:32:43.087897+00');
INSERT INTO public.ledger VALUES
	(true, '25eb2565-a1ac-4b0c-a2f3-25f87b0884e4', 'default', 'account', 'month', 'test', '{"perCharge":{"usd":50000},"perCustomerPeriod":{"usd":60000}}', true, 'paused by ada@laptop: upgrade', false, 1, 1, '6f88282a16b1b60c', '0001-01-01 00:00:00+00', '2027-01-08 12:31:53.159207+00', '2027-01-08 12:31:25.546109+00', '2027-01-08 12:31:27.989429+00', 1, '2027-01-08 12:31:28.083461+00');
INSERT INTO public.notifications VALUES
	(1, 1, 3, '2027-01-08 12:32:04.167565+00'),
	(11, 11, 3, '2027-01-08 12:32:05.171826+00'),
	(12, 12, 3, '2027-01-08 12:32:05.171826+00'),
	(18, 18, 3, '2027-01-08 12:32:05.171826+00'),
	(20, 6, 3, '2027-01-08 12:32:05.171826+00'),
	(23, 4, 3, '2027-01-08 12:32:05.171826+00'),
	(26, 3, 3, '2027-01-08 12:32:05.171826+00'),
	(29, 14, 3, '2027-01-08 12:32:05.171826+00'),
	(33, 10, 3, '2027-01-08 12:32:05.171826+00'),
	(34, 5, 3, '2027-01-08 12:32:05.171826+00'),
	(35, 9, 3, '2027-01-08 12:32:05.171826+00'),
	(36, 17, 3, '2027-01-08 12:32:05.171826+00'),
	(37, 15, 3, '2027-01-08 12:32:05.171826+00'),
	(38, 7, 3, '2027-01-08 12:32:05.171826+00'),
	(39, 16, 3, '2027-01-08 12:32:05.171826+00'),
	(40, 13, 3, '2027-01-08 12:32:05.171826+00'),
	(41, 8, 3, '2027-01-08 12:32:05.171826+00'),
	(43, 21, 3, '2027-01-08 12:32:08.183689+00'),
	(44, 17, 3, '2027-01-08 12:32:08.183689+00'),
	(45, 7, 3, '2027-01-08 12:32:08.183689+00'),
	(49, 16, 2, '2027-01-08 12:31:58.183689+00'),
	(48, 5, 3, '2027-01-08 12:32:09.186444+00'),
	(51, 24, 1, '2027-01-08 12:31:56.191337+00'),
	(54, 26, 1, '2027-01-08 12:31:58.195082+00');
INSERT INTO public.positions VALUES
	('127.0.0.1:39947/billing/$default', '1', '1799411487921', 9, '2093', 3, '2027-01-08 12:31:50.432637+00'),
	('127.0.0.1:39947/billing/$default', '0', '1799411487921', 16, '3106', 4, '2027-01-08 12:31:52.429099+00');
INSERT INTO public.repeats VALUES
	(3, '2027-01-08 12:31:32.302466+00', '{billing/0#9@2027-01-08T12:31:32.291Z}'),
	(3, '2027-01-08 12:31:32.304387+00', '{billing/0#10@2027-01-08T12:31:32.291Z}');
INSERT INTO public.source_incidents VALUES
	('127.0.0.1:39947/billing/$default', '1', '1799411487921', 'gap', 10, 11, '', '2027-01-08 12:31:51.079224+00'),
	('127.0.0.1:39947/billing/$default', '0', '1799411487921', 'gap', 14, 15, '', '2027-01-08 12:31:52.306898+00');
INSERT INTO public.stripe_budget VALUES
	(true, '2027-01-08 12:31:27.989429+00');
SELECT pg_catalog.setval('public.charges_number_seq', 26, true);
SELECT pg_catalog.setval('public.dead_letters_number_seq', 4, true);
SELECT pg_catalog.setval('public.ehbilling_migrations_id_seq', 4, true);
SELECT pg_catalog.setval('public.history_id_seq', 54, true);
ALTER TABLE ONLY public.charges
    ADD CONSTRAINT charges_number_key UNIQUE (number);
ALTER TABLE ONLY public.charges
    ADD CONSTRAINT charges_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.dead_letter_origins
    ADD CONSTRAINT dead_letter_origins_pkey PRIMARY KEY (letter_id, origin);
ALTER TABLE ONLY public.dead_letters
    ADD CONSTRAINT dead_letters_number_key UNIQUE (number);
ALTER TABLE ONLY public.dead_letters
    ADD CONSTRAINT dead_letters_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.ehbilling_migrations_lock
    ADD CONSTRAINT ehbilling_migrations_lock_pkey PRIMARY KEY (lock_id);
ALTER TABLE ONLY public.ehbilling_migrations
    ADD CONSTRAINT ehbilling_migrations_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.folded_totals
    ADD CONSTRAINT folded_totals_pkey PRIMARY KEY (period, hour, state, currency);
ALTER TABLE ONLY public.history
    ADD CONSTRAINT history_pkey PRIMARY KEY (charge_number, id);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.ledger
    ADD CONSTRAINT ledger_pkey PRIMARY KEY (only_row);
ALTER TABLE ONLY public.marks
    ADD CONSTRAINT marks_pkey PRIMARY KEY (customer_id);
ALTER TABLE ONLY public.notifications
    ADD CONSTRAINT notifications_pkey PRIMARY KEY (history_id);
ALTER TABLE ONLY public.positions
    ADD CONSTRAINT positions_pkey PRIMARY KEY (source, partition_id);
ALTER TABLE ONLY public.source_incidents
    ADD CONSTRAINT source_incidents_pkey PRIMARY KEY (source, partition_id, log_id, kind, first_sequence);
ALTER TABLE ONLY public.stripe_budget
    ADD CONSTRAINT stripe_budget_pkey PRIMARY KEY (only_row);
CREATE INDEX charges_by_account ON public.charges USING btree (account_id) WHERE (account_id <> ''::text);
CREATE INDEX charges_by_customer ON public.charges USING btree (customer_id, period);
CREATE INDEX charges_by_order ON public.charges USING btree (order_id) WHERE (order_id <> ''::text);
CREATE INDEX charges_by_period ON public.charges USING btree (period, number);
CREATE INDEX charges_due ON public.charges USING btree (due_at) WHERE (due_at IS NOT NULL);
CREATE INDEX charges_paid ON public.charges USING btree (intent_created_at, number) WHERE (state = 'succeeded'::text);
CREATE INDEX charges_stopped ON public.charges USING btree (state, period, number) WHERE (state <> ALL (ARRAY['pending'::text, 'prepared'::text, 'succeeded'::text]));
CREATE INDEX charges_unpaid ON public.charges USING btree (state, number) WHERE (state <> 'succeeded'::text);
CREATE INDEX charges_with_reason ON public.charges USING btree (number) WHERE (reason <> ''::text);
CREATE INDEX dead_letters_by_charge ON public.dead_letters USING btree (charge_id) WHERE (charge_id <> ''::text);
CREATE INDEX dead_letters_open ON public.dead_letters USING btree (number) WHERE (state = 'open'::text);
CREATE INDEX history_by_intent ON public.history USING btree (intent_id) WHERE intent_is_new;
CREATE INDEX notifications_due ON public.notifications USING btree (due_at);
CREATE INDEX repeats_by_charge ON public.repeats USING btree (charge_number);
CREATE INDEX source_incidents_by_time ON public.source_incidents USING btree (recorded_at);
CREATE TRIGGER changed_charges_are_counted AFTER UPDATE ON public.charges REFERENCING OLD TABLE AS removed NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION public.count_charges();
CREATE TRIGGER charges_are_never_deleted BEFORE DELETE OR TRUNCATE ON public.charges FOR EACH STATEMENT EXECUTE FUNCTION public.refuse_change();
CREATE TRIGGER history_is_append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON public.history FOR EACH STATEMENT EXECUTE FUNCTION public.refuse_change();
CREATE TRIGGER new_charges_are_counted AFTER INSERT ON public.charges REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION public.count_charges();
