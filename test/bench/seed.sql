-- Five months of charges for bench.accounts accounts, as the service would have written them.
SET maintenance_work_mem = '1GB';
UPDATE ledger SET scope = 'default', identity = 'account', period_kind = 'month';

-- Building an index at the end is many times faster than maintaining it row by row.
CREATE TEMPORARY TABLE dropped_indexes AS
SELECT CASE WHEN k.oid IS NULL THEN format('DROP INDEX %s', i.indexrelid::regclass)
            ELSE format('ALTER TABLE %s DROP CONSTRAINT %I', i.indrelid::regclass, k.conname) END AS remove,
       CASE WHEN k.oid IS NULL THEN pg_get_indexdef(i.indexrelid)
            ELSE format('ALTER TABLE %s ADD CONSTRAINT %I %s', i.indrelid::regclass, k.conname, pg_get_constraintdef(k.oid)) END AS restore
FROM pg_index i LEFT JOIN pg_constraint k ON k.conindid = i.indexrelid
WHERE i.indrelid IN ('charges'::regclass, 'history'::regclass);
DO $$ BEGIN EXECUTE (SELECT string_agg(remove, ';') FROM dropped_indexes); END $$;

-- The id is derived as event.Rules.ChargeID derives it. Even a small ledger has 500 declines to retry.
INSERT INTO charges (
    id, account_id, order_id, period, amount_minor, currency, customer_id, named_method_id, description, state, reason, reason_code, attempt,
    intent_id, intent_created_at, method_id, baseline, retries, paid_at, refunded_minor, disputed, created_at, changed_at)
SELECT 'chg_' || left(encode(sha256(
           int4send(7) || 'default' || int4send(7) || 'account' || int4send(length(account)) || account::bytea || int4send(7) || period::bytea), 'hex'), 32),
       account, '', period, 500 + n * 7919 % 20000, 'usd', 'cus_ok_' || account_index, '', '', state,
       CASE state WHEN 'declined' THEN 'insufficient_funds' WHEN 'requires_action' THEN 'authentication_required' ELSE '' END,
       CASE state WHEN 'declined' THEN 'payment_declined' WHEN 'requires_action' THEN 'authentication_required' ELSE '' END, 1,
       'pi_' || left(md5(n::text), 24), date_trunc('second', at), 'pm_ok_' || account_index, '', 0,
       CASE state WHEN 'succeeded' THEN at END, 0, false, at, at
FROM (SELECT current_setting('bench.accounts')::bigint AS accounts) size,
     generate_series(0, 5 * accounts - 1) n,
     LATERAL (SELECT n % accounts AS account_index, (5 + n / accounts)::integer AS month) position,
     LATERAL (SELECT 'acc-ok_' || account_index AS account, '2026-0' || month AS period,
                     make_timestamptz(2026, month + 1, 1, 0, 0, 0, 'UTC') + account_index * interval '40 ms' AS at,
                     CASE WHEN n < 500 OR n % 37 = 0 THEN 'declined' WHEN n % 199 = 0 THEN 'requires_action' ELSE 'succeeded' END AS state) charge;

INSERT INTO history (
    charge_number, at, action, state, reason, reason_code, attempt, amount_minor, currency, customer_id, intent_id, intent_is_new,
    refunded_minor, disputed, actor, note, origin, request_id)
SELECT c.number, c.created_at, line.action, line.state, line.reason, line.reason_code, line.attempt, c.amount_minor, c.currency, c.customer_id,
       line.intent_id, line.action = 'bound', 0, false, 'pod-a', '', line.origin, line.request_id
FROM charges c, LATERAL (VALUES
    ('admitted', 'pending', '', '', 0, '', 'billing/' || c.number % 4 || '/' || c.number / 4, ''),
    ('bound', 'prepared', '', '', 1, c.intent_id, '', ''),
    ('recorded', c.state, c.reason, c.reason_code, 1, c.intent_id, '', 'req_' || right(c.id, 14))
) line (action, state, reason, reason_code, attempt, intent_id, origin, request_id);

DO $$ BEGIN EXECUTE (SELECT string_agg(restore, ';') FROM dropped_indexes); END $$;

INSERT INTO marks SELECT customer_id, intent_created_at - interval '10 s' FROM charges WHERE period = '2026-09';

INSERT INTO dead_letters (id, raw, reason, charge_id, origin)
SELECT 'dl_' || md5(n::text), format('{"accountId":"acc-broken_%s"}', n)::bytea, 'amountCents is missing', '', 'billing/0/' || n
FROM generate_series(0, current_setting('bench.accounts')::bigint / 200) n;
