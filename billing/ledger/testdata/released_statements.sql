-- Every statement that commit 0891cd0 sends, as sqlc generated it.

-- name: ChargesAbsent :many
SELECT wanted.id::text FROM (SELECT unnest($1::text[]) AS id) wanted
WHERE (SELECT true FROM charges c WHERE c.id = wanted.id) IS NULL

-- name: ChargesNamed :many
SELECT id, number, account_id, order_id, period, amount_minor, currency, customer_id, named_method_id, description, units, state, reason, attempt, intent_id, intent_created_at, method_id, baseline, retries, retry_at, due_at, paid_at, refunded_minor, disputed, created_at, changed_at FROM charges
WHERE number = ANY (ARRAY(
    SELECT named.number FROM (
        SELECT c.number FROM charges c WHERE c.id = $1::text
        UNION SELECT c.number FROM charges c WHERE c.account_id = $1 AND c.account_id <> ''
        UNION SELECT c.number FROM charges c WHERE c.order_id = $1 AND c.order_id <> ''
        UNION SELECT c.number FROM charges c WHERE c.customer_id = $1
        UNION SELECT h.charge_number FROM history h WHERE h.intent_id = $1 AND h.intent_is_new
        UNION SELECT c.number FROM dead_letters d JOIN charges c ON c.id = d.charge_id WHERE d.id = $1
        OFFSET 0) named
    ORDER BY named.number DESC LIMIT $2))
ORDER BY number DESC

-- name: ChargesPage :many

SELECT id, number, account_id, order_id, period, amount_minor, currency, customer_id, named_method_id, description, units, state, reason, attempt, intent_id, intent_created_at, method_id, baseline, retries, retry_at, due_at, paid_at, refunded_minor, disputed, created_at, changed_at FROM charges
WHERE ($1::text = '' OR state = ANY (ARRAY[$1::text]))
  AND ($2::text = '' OR CASE WHEN $1::text IN ('', 'succeeded') THEN period = ANY (ARRAY[$2::text]) ELSE period = $2 END)
  AND ($3::text = '' OR customer_id = $3)
  AND ($4::text = '' OR account_id = $4) AND ($5::text = '' OR order_id = $5)
  AND ($6::text = '' OR reason <> '' AND strpos(lower(reason COLLATE "C"), lower($6::text COLLATE "C")) > 0)
  AND ($7::bigint = 0 OR number > $7) AND ($8::bigint = 0 OR number < $8)
ORDER BY
    CASE WHEN NOT $9::boolean THEN NULL
         WHEN $1::text NOT IN ('', 'succeeded') THEN state WHEN $2::text <> '' THEN period END DESC,
    CASE WHEN $9 THEN NULL
         WHEN $1::text NOT IN ('', 'succeeded') THEN state WHEN $2::text <> '' THEN period END,
    CASE WHEN $9 THEN number END DESC, CASE WHEN NOT $9 THEN number END
LIMIT $10

-- name: ChargesSum :many
SELECT state, currency, count(*) AS charges, sum(amount_minor)::bigint AS amount_minor FROM charges
WHERE (coalesce(cardinality($1::text[]), 0) = 0 OR state = ANY ($1::text[])) AND ($2::text = '' OR period = $2)
  AND ($3::text = '' OR customer_id = $3)
  AND ($4::text = '' OR account_id = $4) AND ($5::text = '' OR order_id = $5)
  AND ($6::text = '' OR reason <> '' AND strpos(lower(reason COLLATE "C"), lower($6::text COLLATE "C")) > 0)
GROUP BY state, currency

-- name: HistoryOf :many
SELECT charge_number, id, at, action, state, reason, attempt, amount_minor, currency, customer_id, intent_id, intent_is_new, refunded_minor, disputed, actor, note, origin, request_id FROM history WHERE charge_number = $1 ORDER BY id

-- name: LetterOrigins :many
SELECT origin, at, count(*) OVER () AS total FROM dead_letter_origins WHERE letter_id = $1 ORDER BY at, origin LIMIT $2

-- name: LettersContaining :many
SELECT id, number, raw, reason, charge_id, origin, count, state, actor, note, first_seen, last_seen FROM dead_letters
WHERE number = ANY (ARRAY(SELECT d.number FROM dead_letters d WHERE d.state = 'open' ORDER BY d.number DESC LIMIT $1))
  AND charge_id = '' AND CASE WHEN octet_length(raw) <= $2::integer THEN position($3::bytea IN raw) > 0 END
ORDER BY number DESC
LIMIT $4

-- name: LettersCount :one
SELECT count(*)
FROM dead_letters d LEFT JOIN charges c ON c.id = d.charge_id AND d.charge_id <> ''
WHERE ($1::text = '' OR d.state = $1) AND ($2::text = '' OR d.charge_id = $2)
  AND (NOT $3::boolean OR d.charge_id <> '')
  AND ($4::text = '' OR c.period = $4) AND ($5::text = '' OR c.customer_id = $5)
  AND ($6::text = '' OR strpos(lower(d.reason), lower($6)) > 0)

-- name: LettersPage :many
SELECT d.id, d.number, d.reason, d.charge_id, d.origin, d.count, d.state, d.actor, d.note, d.first_seen, d.last_seen,
       octet_length(d.raw)::integer AS size, coalesce(c.account_id, '')::text AS account_id, coalesce(c.order_id, '')::text AS order_id,
       coalesce(c.period, '')::text AS period, coalesce(c.customer_id, '')::text AS customer_id
FROM dead_letters d LEFT JOIN charges c ON c.id = d.charge_id AND d.charge_id <> ''
WHERE ($1::text = '' OR d.state = $1) AND ($2::text = '' OR d.charge_id = $2)
  AND (NOT $3::boolean OR d.charge_id <> '')
  AND ($4::text = '' OR c.period = $4) AND ($5::text = '' OR c.customer_id = $5)
  AND ($6::text = '' OR strpos(lower(d.reason), lower($6)) > 0)
  AND ($7::bigint = 0 OR d.number > $7) AND ($8::bigint = 0 OR d.number < $8)
ORDER BY CASE WHEN $9::boolean THEN d.number END DESC, CASE WHEN NOT $9 THEN d.number END
LIMIT $10

-- name: Periods :many
SELECT period FROM totals GROUP BY period HAVING sum(charges) <> 0 ORDER BY period DESC

-- name: RepeatsOf :many
SELECT r.origin, min(r.at)::timestamptz AS at, count(*) OVER () AS total
FROM (SELECT at, unnest(origins)::text AS origin FROM repeats WHERE repeats.charge_number = $1) r
WHERE r.origin NOT IN (
    SELECT h.origin FROM history h WHERE h.charge_number = $1 AND h.action IN ('admitted', 'corrected'))
GROUP BY r.origin
ORDER BY 2, 1
LIMIT $2

-- name: TotalsByHour :many
SELECT hour, state, currency, sum(charges)::bigint AS charges, sum(amount_minor)::bigint AS amount_minor
FROM totals
WHERE $1::text IN ('', period) AND hour >= $2::timestamptz
GROUP BY hour, state, currency
HAVING sum(charges) <> 0
ORDER BY hour, state, currency

-- name: ChargeOfIntent :one
SELECT coalesce((
    SELECT c.id FROM history h JOIN charges c ON c.number = h.charge_number
    WHERE h.intent_id = $1 AND h.intent_is_new LIMIT 1), '')::text

-- name: ChargesByID :many
SELECT charges.id, charges.number, charges.account_id, charges.order_id, charges.period, charges.amount_minor, charges.currency, charges.customer_id, charges.named_method_id, charges.description, charges.units, charges.state, charges.reason, charges.attempt, charges.intent_id, charges.intent_created_at, charges.method_id, charges.baseline, charges.retries, charges.retry_at, charges.due_at, charges.paid_at, charges.refunded_minor, charges.disputed, charges.created_at, charges.changed_at,
       greatest((SELECT m.mark FROM marks m WHERE m.customer_id = charges.customer_id),
                (SELECT l.mark FROM ledger l), '0001-01-01Z')::timestamptz AS mark,
       pg_postmaster_start_time()::timestamptz AS server
FROM charges
WHERE charges.id = ANY ($1::text[])

-- name: ChargesClaimDue :many
UPDATE charges SET due_at = $1::timestamptz
WHERE id = ANY (ARRAY(
    SELECT due.id FROM charges due WHERE due.due_at <= $2::timestamptz ORDER BY due.due_at LIMIT $3 FOR UPDATE SKIP LOCKED))
RETURNING id, customer_id

-- name: ChargesHeldFor :many
SELECT id, number, account_id, order_id, period, amount_minor, currency, customer_id, named_method_id, description, units, state, reason, attempt, intent_id, intent_created_at, method_id, baseline, retries, retry_at, due_at, paid_at, refunded_minor, disputed, created_at, changed_at FROM charges WHERE state = 'held' AND reason = $1 AND number > $2 ORDER BY number LIMIT $3

-- name: ChargesOverCap :many
SELECT w.id::text
FROM (SELECT unnest($1::text[]) AS id, unnest($2::text[]) AS customer_id, unnest($3::text[]) AS period,
             unnest($4::text[]) AS currency, unnest($5::bigint[]) AS room) w
WHERE w.room < (
    SELECT sum(c.amount_minor) FROM charges c
    WHERE c.customer_id = w.customer_id AND c.period = w.period AND c.currency = w.currency
      AND c.id <> w.id AND (c.state = ANY ($6::text[]) OR c.intent_id <> ''))

-- name: ChargesPaidAfter :many
SELECT id, number, account_id, order_id, period, amount_minor, currency, customer_id, named_method_id, description, units, state, reason, attempt, intent_id, intent_created_at, method_id, baseline, retries, retry_at, due_at, paid_at, refunded_minor, disputed, created_at, changed_at FROM charges
WHERE state = 'succeeded' AND (intent_created_at, number) > ($1::timestamptz, $2::bigint)
  AND intent_created_at < $3::timestamptz
ORDER BY intent_created_at, number
LIMIT $4

-- name: ChargesPaidNear :many
SELECT coalesce((
    SELECT c.id FROM charges c
    WHERE c.customer_id = p.customer_id AND c.amount_minor = p.amount_minor AND c.currency = p.currency
      AND c.state IN ('succeeded', 'processing', 'held')
      AND abs(extract(epoch FROM coalesce(c.paid_at, c.changed_at) - p.created_at)) <= $1::float8
    LIMIT 1), '')::text
FROM (SELECT unnest($2::text[]) AS customer_id, unnest($3::bigint[]) AS amount_minor,
             unnest($4::text[]) AS currency, unnest($5::timestamptz[]) AS created_at) p

-- name: ChargesPostpone :exec
UPDATE charges SET due_at = $1::timestamptz
WHERE id = ANY (ARRAY(
    SELECT kept.id FROM charges kept
    WHERE kept.id = ANY ($2::text[]) AND kept.due_at < $1::timestamptz AND kept.state IN ('pending', 'prepared')
    FOR UPDATE SKIP LOCKED))

-- name: ChargesWrite :many
SELECT w.charge_id::text AS charge_id, w.customer_mark::timestamptz AS customer_mark, w.server::timestamptz AS server
FROM write_charges($1::json, $2::text[]) w

-- name: CustomersLock :exec
SELECT pg_advisory_xact_lock(key), set_config('idle_in_transaction_session_timeout', '10s', true)
FROM (SELECT DISTINCT hashtextextended(unnest($1::text[]), 0) AS key ORDER BY 1) keys

-- name: MarksAdvance :exec
INSERT INTO marks (customer_id, mark)
SELECT w.customer_id, w.new_mark
FROM (SELECT unnest($1::text[]) AS customer_id, unnest($2::timestamptz[]) AS old_mark,
             unnest($3::timestamptz[]) AS new_mark, unnest($4::timestamptz[]) AS server) w
WHERE w.server = pg_postmaster_start_time()
  AND w.old_mark <= greatest((SELECT m.mark FROM marks m WHERE m.customer_id = w.customer_id),
                             (SELECT l.mark FROM ledger l), '0001-01-01Z')
ORDER BY 1
ON CONFLICT (customer_id) DO UPDATE SET mark = greatest(marks.mark, excluded.mark)

-- name: PaidIntent :one
SELECT coalesce((SELECT intent_id FROM charges WHERE state = 'succeeded' ORDER BY intent_created_at DESC LIMIT 1), '')::text

-- name: RepeatsNote :one
SELECT note_repeats($1::text[], $2::text[], $3::text[], $4::bigint[], $5::text[],
                    $6::text[], $7::text[])::bigint[]

-- name: AuditFinish :exec
UPDATE ledger SET audit_from = $1, audit_differences = $2

-- name: CapsPublish :exec
UPDATE ledger SET caps = $1

-- name: Controls :one
SELECT ledger.only_row, ledger.id, ledger.scope, ledger.identity, ledger.period_kind, ledger.stripe_mode, ledger.caps, ledger.paused, ledger.pause_reason, ledger.rewound, ledger.repairs_wanted, ledger.repairs_done, ledger.repair_key_id, ledger.mark, ledger.whole_at, ledger.whole_server, ledger.audit_from, ledger.audit_differences, ledger.notifier_seen_at, EXISTS (SELECT FROM charges) AS has_charges, pg_postmaster_start_time()::timestamptz AS server,
       current_setting('transaction_read_only')::boolean AS read_only
FROM ledger

-- name: JobClaim :execrows
INSERT INTO jobs (name, holder, held_until) VALUES ($1, $2, now() + make_interval(secs => $3))
ON CONFLICT (name) DO UPDATE SET holder = excluded.holder, held_until = excluded.held_until
WHERE jobs.holder = excluded.holder OR jobs.held_until <= now()

-- name: Pause :exec
UPDATE ledger SET paused = true, pause_reason = $1 WHERE NOT rewound

-- name: PauseRewound :exec
UPDATE ledger SET paused = true, rewound = true, pause_reason = $1, repairs_wanted = repairs_wanted + 1

-- name: PinMode :exec
UPDATE ledger SET stripe_mode = $1 WHERE stripe_mode = ''

-- name: PinsReplace :exec
UPDATE ledger
SET scope = $1, identity = $2, period_kind = $3, stripe_mode = $4,
    repairs_wanted = repairs_done + 1, mark = NULL
WHERE (scope = '' OR NOT EXISTS (SELECT FROM charges))
  AND ((scope, identity, period_kind) <> ($1, $2, $3) OR $4::text NOT IN ('', stripe_mode))

-- name: RepairFinish :exec
UPDATE ledger SET repairs_done = greatest(repairs_done, $1), repair_key_id = $2, mark = least(mark, $3::timestamptz)
WHERE pg_postmaster_start_time() = $4::timestamptz AND repairs_wanted >= $1

-- name: RepairWant :exec
UPDATE ledger SET repairs_wanted = repairs_wanted + 1

-- name: Resume :exec
UPDATE ledger SET paused = false, rewound = false, pause_reason = ''

-- name: SlotsDelay :exec
UPDATE stripe_budget SET next_slot = greatest(next_slot, clock_timestamp() + make_interval(secs => $1))

-- name: SlotsReserve :one
UPDATE stripe_budget SET next_slot = greatest(next_slot, clock_timestamp()) + make_interval(secs => $1)
RETURNING (extract(epoch FROM next_slot - clock_timestamp()) - $1)::float8

-- name: WholeNote :exec
UPDATE ledger SET whole_at = $1::timestamptz, whole_server = $2::timestamptz WHERE pg_postmaster_start_time() = $2::timestamptz

-- name: LetterByID :one
SELECT id, number, raw, reason, charge_id, origin, count, state, actor, note, first_seen, last_seen FROM dead_letters WHERE id = $1

-- name: LetterUpdate :exec
UPDATE dead_letters SET state = $1, reason = $2, charge_id = $3, actor = $4, note = $5 WHERE id = $6

-- name: LettersKeep :exec
WITH input AS (
    SELECT unnest($1::text[]) AS id, unnest($2::bytea[]) AS raw, unnest($3::text[]) AS reason,
           unnest($4::text[]) AS charge_id, unnest($5::text[]) AS origin
), new_origins AS (
    INSERT INTO dead_letter_origins (letter_id, origin) SELECT id, origin FROM input ORDER BY id
    ON CONFLICT DO NOTHING
    RETURNING letter_id
)
INSERT INTO dead_letters (id, raw, reason, charge_id, origin)
SELECT id, raw, reason, charge_id, origin FROM input ORDER BY id
ON CONFLICT (id) DO UPDATE
SET count = dead_letters.count + 1, last_seen = now(), reason = excluded.reason, charge_id = excluded.charge_id,
    origin = excluded.origin,
    state = CASE WHEN excluded.id IN (SELECT letter_id FROM new_origins) THEN 'open' ELSE dead_letters.state END

-- name: NotificationsClaim :many
WITH claimed AS (
    UPDATE notifications
    SET tries = tries + 1, due_at = now() + least(make_interval(secs => $1) * 2 ^ least(tries, 20), interval '1 hour')
    WHERE history_id = ANY (ARRAY(
        SELECT due.history_id FROM notifications due WHERE due.due_at <= now() ORDER BY due.due_at LIMIT $2 FOR UPDATE SKIP LOCKED))
    RETURNING history_id, charge_number
)
SELECT history.charge_number, history.id, history.at, history.action, history.state, history.reason, history.attempt, history.amount_minor, history.currency, history.customer_id, history.intent_id, history.intent_is_new, history.refunded_minor, history.disputed, history.actor, history.note, history.origin, history.request_id, charges.id, charges.number, charges.account_id, charges.order_id, charges.period, charges.amount_minor, charges.currency, charges.customer_id, charges.named_method_id, charges.description, charges.units, charges.state, charges.reason, charges.attempt, charges.intent_id, charges.intent_created_at, charges.method_id, charges.baseline, charges.retries, charges.retry_at, charges.due_at, charges.paid_at, charges.refunded_minor, charges.disputed, charges.created_at, charges.changed_at
FROM claimed
JOIN history ON history.charge_number = claimed.charge_number AND history.id = claimed.history_id
JOIN charges ON charges.number = claimed.charge_number
ORDER BY history.id

-- name: NotificationsDelete :exec
DELETE FROM notifications WHERE history_id = ANY ($1::bigint[])

-- name: NotifierSeen :exec
UPDATE ledger SET notifier_seen_at = now()

-- name: IncidentRecord :exec
INSERT INTO source_incidents AS known (source, partition_id, log_id, kind, first_sequence, last_sequence, note)
VALUES ($1, $2, $3, $4, $5, $6, $7)
ON CONFLICT (source, partition_id, log_id, kind, first_sequence) DO UPDATE
SET last_sequence = excluded.last_sequence, note = excluded.note, recorded_at = now()
WHERE known.last_sequence < excluded.last_sequence

-- name: IncidentsCountRecent :many
SELECT kind, count(*) FROM source_incidents
WHERE recorded_at > now() - interval '24 hours'
GROUP BY kind

-- name: IncidentsList :many
SELECT source, partition_id, log_id, kind, first_sequence, last_sequence, note, recorded_at FROM source_incidents
ORDER BY recorded_at DESC, source, partition_id, first_sequence
LIMIT nullif($1::bigint, 0)

-- name: PositionCreate :execrows
INSERT INTO positions (source, partition_id, log_id, sequence_number, event_offset, revision)
SELECT $1, $2, $3, $4, $5, $6
WHERE extract(epoch FROM pg_postmaster_start_time())::text = $7::text
ON CONFLICT DO NOTHING

-- name: PositionMove :execrows
UPDATE positions
SET log_id = $1, sequence_number = $2, event_offset = $3,
    revision = $4, updated_at = now()
WHERE source = $5 AND partition_id = $6
  AND revision = $7 AND sequence_number = $8 AND log_id = $9
  AND extract(epoch FROM pg_postmaster_start_time())::text = $10::text

-- name: PositionsLoad :many
SELECT ledger.id::text AS ledger_id,
       extract(epoch FROM pg_postmaster_start_time())::text AS server,
       coalesce(p.partition_id, '')::text AS partition_id,
       coalesce(p.log_id, '')::text AS log_id,
       coalesce(p.sequence_number, 0)::bigint AS sequence_number,
       coalesce(p.event_offset, '')::text AS event_offset,
       coalesce(p.revision, 0)::bigint AS revision
FROM ledger
LEFT JOIN positions p ON p.source = $1 AND ($2::text = '' OR p.partition_id = $2)

-- name: PositionsServer :one
SELECT extract(epoch FROM pg_postmaster_start_time())::text

-- name: Backlog :one
SELECT (SELECT count(*) FROM dead_letters WHERE state = 'open') AS open_letters,
       (SELECT count(*) FROM notifications) AS notifications,
       (SELECT audit_differences FROM ledger)::integer AS differences,
       coalesce((
           SELECT min((SELECT max(h.at) FROM history h WHERE h.charge_number = oldest.number
                       AND h.action NOT IN ('bound', 'adopted', 'rekeyed', 'left')))
           FROM ((SELECT number FROM charges WHERE state = 'pending' ORDER BY number LIMIT 100)
                 UNION ALL (SELECT number FROM charges WHERE state = 'prepared' ORDER BY number LIMIT 100)) oldest
       ), '0001-01-01Z')::timestamptz AS oldest_unsettled

-- name: Totals :many
SELECT state, currency, sum(charges)::bigint AS charges, sum(amount_minor)::bigint AS amount_minor
FROM totals
WHERE $1::text IN ('', period)
GROUP BY state, currency
HAVING sum(charges) <> 0

-- name: TotalsFold :exec
WITH changes AS (
    DELETE FROM total_changes WHERE (SELECT pg_try_advisory_xact_lock(hashtext('ehbilling'), 1))
    RETURNING period, hour, state, currency, charges, amount_minor
)
INSERT INTO folded_totals (period, hour, state, currency, charges, amount_minor)
SELECT period, hour, state, currency, sum(charges), sum(amount_minor) FROM changes
GROUP BY period, hour, state, currency
HAVING sum(charges) <> 0 OR sum(amount_minor) <> 0
ON CONFLICT (period, hour, state, currency) DO UPDATE
SET charges = folded_totals.charges + excluded.charges, amount_minor = folded_totals.amount_minor + excluded.amount_minor
