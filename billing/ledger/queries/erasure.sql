-- name: ListChargesOfOwner :many
SELECT * FROM charges
WHERE number = ANY (ARRAY(
    SELECT c.number FROM charges c WHERE c.account_id = @account_id::text AND c.account_id <> ''
    UNION SELECT c.number FROM charges c WHERE c.customer_id = @customer_id::text
    UNION SELECT c.number FROM charges c WHERE c.adjustment IS NOT NULL AND c.adjustment #>> '{terms,customerId}' = @customer_id::text))
ORDER BY number;

-- name: FindUnusedIDs :many
SELECT candidate.id::text FROM (SELECT unnest(@ids::text[]) AS id) candidate
WHERE NOT EXISTS (
    SELECT FROM (
        SELECT c.id FROM charges c WHERE c.account_id = candidate.id AND c.account_id <> ''
        UNION ALL SELECT c.id FROM charges c WHERE c.order_id = candidate.id AND c.order_id <> ''
        UNION ALL SELECT c.id FROM charges c WHERE c.customer_id = candidate.id
        UNION ALL SELECT c.id FROM charges c WHERE c.adjustment IS NOT NULL AND c.adjustment #>> '{terms,customerId}' = candidate.id
        OFFSET 0) users
    WHERE users.id <> ALL (coalesce(@except_charge_ids::text[], '{}')))
ORDER BY candidate.id COLLATE "C";

-- name: ScanDeadLetters :many
SELECT * FROM dead_letters WHERE number > @after ORDER BY number LIMIT @row_limit;

-- name: GetErasureTimes :many
SELECT requested.id::text AS id, e.erased_at FROM (SELECT unnest(@ids::text[]) AS id) requested
JOIN erasures e ON e.id_hash = hash_id(requested.id);

-- name: BeginErasure :one
-- Allows this transaction to update history. The timeout releases the locks of a suspended command.
SELECT coalesce(max(number), 0)::bigint AS last_charge_number,
       set_config('ehbilling.erasing', 'on', true) AS erasing, set_config('idle_in_transaction_session_timeout', '10s', true) AS idle_timeout
FROM charges;

-- name: RedactCharges :exec
-- Replaces the matches of pattern in a range of charges and their history, whoever they belong to.
WITH redacted_charges AS (
    UPDATE charges SET reason = regexp_replace(charges.reason, @pattern::text, '[erased]', 'g')
    WHERE charges.number > @above::bigint AND charges.number <= @last::bigint AND charges.reason <> '' AND charges.reason ~ @pattern::text
)
UPDATE history h
SET customer_id = CASE WHEN h.customer_id = ANY (@ids::text[]) THEN '[erased]' ELSE h.customer_id END,
    adjustment = CASE WHEN h.adjustment #>> '{terms,customerId}' = ANY (@ids::text[]) THEN erase_adjustment(h.adjustment) ELSE h.adjustment END,
    reason = regexp_replace(h.reason, @pattern::text, '[erased]', 'g'), note = regexp_replace(h.note, @pattern::text, '[erased]', 'g'),
    origin = CASE WHEN h.action = 'imported' THEN regexp_replace(h.origin, @file_pattern::text, '[erased]', 'g') ELSE h.origin END
WHERE h.charge_number > @above::bigint AND h.charge_number <= @last::bigint
  AND (h.customer_id = ANY (@ids::text[]) OR h.adjustment #>> '{terms,customerId}' = ANY (@ids::text[])
       OR h.reason <> '' AND h.reason ~ @pattern::text OR h.note <> '' AND h.note ~ @pattern::text
       OR h.action = 'imported' AND h.origin ~ @file_pattern::text);

-- name: RedactOtherTables :exec
WITH redacted_dead_letters AS (
    UPDATE dead_letters d
    SET reason = regexp_replace(d.reason, @pattern::text, '[erased]', 'g'), coded_reason = regexp_replace(d.coded_reason, @pattern::text, '[erased]', 'g'),
        note = regexp_replace(d.note, @pattern::text, '[erased]', 'g')
    WHERE d.reason ~ @pattern::text OR d.note ~ @pattern::text
), redacted_differences AS (
    UPDATE differences d
    SET detail = regexp_replace(d.detail, @pattern::text, '[erased]', 'g'), note = regexp_replace(d.note, @pattern::text, '[erased]', 'g')
    WHERE d.detail ~ @pattern::text OR d.note ~ @pattern::text
), redacted_heartbeats AS (
    UPDATE heartbeats h SET errors = ARRAY(SELECT regexp_replace(error_text, @pattern::text, '[erased]', 'g') FROM unnest(h.errors) AS error_text)
    WHERE array_to_string(h.errors, ' ') ~ @pattern::text
), redacted_incidents AS (
    UPDATE source_incidents i SET note = regexp_replace(i.note, @pattern::text, '[erased]', 'g') WHERE i.note ~ @pattern::text
)
UPDATE ledger SET pause_reason = regexp_replace(pause_reason, @pattern::text, '[erased]', 'g') WHERE pause_reason ~ @pattern::text;

-- name: RedactText :one
SELECT regexp_replace(@text::text, @pattern::text, '[erased]', 'g')::text;

-- name: LockCharges :many
SELECT id, state, attempt, intent_id FROM charges WHERE id = ANY (@ids::text[]) ORDER BY id FOR UPDATE;

-- name: EraseCharges :exec
-- Mirrors billing.Charge.Erase. The new attempt fails every write that is based on an earlier read.
WITH erased AS (
    UPDATE charges c
    SET account_id = CASE WHEN c.account_id = '' THEN '' ELSE '[erased]' END, order_id = CASE WHEN c.order_id = '' THEN '' ELSE '[erased]' END,
        customer_id = '[erased]', named_method_id = '', method_id = '', replaced_method_id = '', baseline = '', description = '', units = NULL, stripe_options = '',
        reason = c.reason_code, adjustment = erase_adjustment(c.adjustment), attempt = c.attempt + 1,
        collection = c.collection - '{sessionId,cardId,bypassedMethodId}'::text[]
    WHERE c.id = ANY (@charge_ids::text[])
    RETURNING c.*
), erased_history AS (
    UPDATE history h
    SET customer_id = '[erased]', reason = h.reason_code, note = CASE WHEN h.note = '' THEN '' ELSE '[erased]' END, adjustment = erase_adjustment(h.adjustment),
        collection = h.collection - '{sessionId,cardId,bypassedMethodId}'::text[]
    WHERE h.charge_number = ANY (ARRAY(SELECT erased.number FROM erased))
), deleted_notifications AS (
    DELETE FROM notifications n WHERE n.charge_number IN (SELECT erased.number FROM erased)
)
INSERT INTO history (charge_number, at, action, state, reason, reason_code, attempt, amount_minor, currency, customer_id, intent_id, intent_is_new,
                     refunded_minor, disputed, dispute_status, adjustment, collection, actor, note, origin, request_id)
SELECT e.number, now(), 'erased', e.state, e.reason, e.reason_code, e.attempt, e.amount_minor, e.currency, e.customer_id, e.intent_id, false,
       e.refunded_minor, e.disputed, e.dispute_status, e.adjustment, e.collection, @actor::text, @note::text, '', ''
FROM erased e;

-- name: EraseRelatedRows :exec
-- An external payment is kept under the hash of its customer, so that it can still hold a later charge that it matches.
WITH deleted_dead_letters AS (
    DELETE FROM dead_letters d WHERE d.id = ANY (@dead_letter_ids::text[]) OR d.charge_id = ANY (@charge_ids::text[]) AND d.charge_id <> ''
    RETURNING d.id
), deleted_origins AS (
    DELETE FROM dead_letter_origins o WHERE o.letter_id IN (SELECT deleted_dead_letters.id FROM deleted_dead_letters)
), deleted_samples AS (
    DELETE FROM event_samples s
    WHERE s.charge_id = ANY (@charge_ids::text[])
       OR EXISTS (SELECT FROM unnest(@ids::text[]) AS erased_id
                  WHERE position(convert_to(erased_id, 'UTF8') IN s.body || convert_to(s.properties, 'UTF8')) > 0)
), deleted_watermarks AS (
    DELETE FROM marks m WHERE m.customer_id = ANY (@ids::text[])
), erased_payments AS (
    UPDATE external_payments p SET customer_id = hash_id(p.customer_id) WHERE p.customer_id = ANY (@ids::text[])
), erased_differences AS (
    UPDATE differences d
    SET account_id = CASE WHEN d.account_id = ANY (@ids::text[]) OR d.account_id <> '' AND d.charge_id = ANY (@charge_ids::text[]) THEN '[erased]' ELSE d.account_id END,
        order_id = CASE WHEN d.order_id = ANY (@ids::text[]) OR d.order_id <> '' AND d.charge_id = ANY (@charge_ids::text[]) THEN '[erased]' ELSE d.order_id END,
        customer_id = '[erased]', detail = regexp_replace(d.detail, '\mcus_\w+', '[erased]', 'g'), note = CASE WHEN d.note = '' THEN '' ELSE '[erased]' END
    WHERE d.charge_id = ANY (@charge_ids::text[]) OR d.customer_id = ANY (@ids::text[]) OR d.account_id = ANY (@ids::text[])
), streak_charges AS (
    SELECT array_agg(e.key) AS ids FROM ledger l, jsonb_each_text(l.error_streak -> 'customerIds') AS e (key, value)
    WHERE e.key = ANY (@charge_ids::text[]) OR e.value = ANY (@ids::text[])
), erased_streak AS (
    UPDATE ledger l
    SET error_streak = l.error_streak || jsonb_build_object(
        'revision', (l.error_streak ->> 'revision')::bigint + 1, 'customerIds', (l.error_streak -> 'customerIds') - s.ids)
    FROM streak_charges s WHERE s.ids IS NOT NULL
)
INSERT INTO erasures (id_hash, erased_at)
SELECT hash_id(erased.id), clock_timestamp()
FROM (SELECT unnest(@ids::text[]) AS id UNION SELECT deleted_dead_letters.id FROM deleted_dead_letters) erased
ON CONFLICT (id_hash) DO UPDATE SET erased_at = excluded.erased_at;

-- name: PurgeDeadLetter :one
WITH deleted AS (
    DELETE FROM dead_letters d WHERE d.id = @id AND d.state = 'discarded' AND d.last_seen < @last_seen_before::timestamptz RETURNING d.id
), deleted_origins AS (
    DELETE FROM dead_letter_origins o WHERE o.letter_id IN (SELECT deleted.id FROM deleted)
)
SELECT EXISTS (SELECT FROM deleted);
