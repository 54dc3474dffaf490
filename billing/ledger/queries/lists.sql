-- These statements are planned with their parameter values, so the planner removes each unused
-- condition, and can use a partial index for the others.

-- name: ListCharges :many
-- The rows of one state or period are clustered, but the planner assumes a uniform distribution and would
-- scan the table in number order to find them. "= ANY" hides that the first sort key is constant, so only
-- an index that starts with that key provides the order.
SELECT * FROM charges
WHERE (@state::text = '' OR state = ANY (ARRAY[@state::text]))
  AND (@period::text = '' OR CASE WHEN @state::text IN ('', 'succeeded') THEN period = ANY (ARRAY[@period::text]) ELSE period = @period END)
  AND (@customer_id::text = '' OR customer_id = @customer_id) AND (@currency::text = '' OR currency = @currency)
  AND (@month::text = '' OR period BETWEEN @month AND sqlc.arg(month)::text || '-31')
  AND (@account_id::text = '' OR account_id = @account_id) AND (@order_id::text = '' OR order_id = @order_id)
  AND (@reason::text = '' OR reason <> '' AND strpos(lower(reason COLLATE "C"), lower(sqlc.arg(reason)::text COLLATE "C")) > 0)
  AND (coalesce(cardinality(@reason_codes::text[]), 0) = 0 OR reason <> '' AND reason_code = ANY (@reason_codes::text[]))
  AND (coalesce(cardinality(@numbers::bigint[]), 0) = 0 OR number = ANY (@numbers::bigint[]))
  AND (@above::bigint = 0 OR number > @above) AND (@below::bigint = 0 OR number < @below)
ORDER BY
    CASE WHEN NOT @newest_first::boolean THEN NULL
         WHEN @state::text NOT IN ('', 'succeeded') THEN state WHEN @period::text <> '' THEN period END DESC,
    CASE WHEN @newest_first THEN NULL
         WHEN @state::text NOT IN ('', 'succeeded') THEN state WHEN @period::text <> '' THEN period END,
    CASE WHEN @newest_first THEN number END DESC, CASE WHEN NOT @newest_first THEN number END
LIMIT @row_limit;

-- name: SumCharges :many
SELECT state, currency, count(*) AS charges, sum(amount_minor)::bigint AS amount_minor FROM charges
WHERE (coalesce(cardinality(@states::text[]), 0) = 0 OR state = ANY (@states::text[])) AND (@period::text = '' OR period = @period)
  AND (@customer_id::text = '' OR customer_id = @customer_id) AND (@currency::text = '' OR currency = @currency)
  AND (@month::text = '' OR period BETWEEN @month AND sqlc.arg(month)::text || '-31')
  AND (@account_id::text = '' OR account_id = @account_id) AND (@order_id::text = '' OR order_id = @order_id)
  AND (@reason::text = '' OR reason <> '' AND strpos(lower(reason COLLATE "C"), lower(sqlc.arg(reason)::text COLLATE "C")) > 0)
  AND (coalesce(cardinality(@reason_codes::text[]), 0) = 0 OR reason <> '' AND reason_code = ANY (@reason_codes::text[]))
GROUP BY state, currency;

-- name: FindCharges :many
-- Each branch uses its own index. OFFSET 0 prevents a plan that scans the whole table in number order.
SELECT * FROM charges
WHERE number = ANY (ARRAY(
    SELECT matches.number FROM (
        SELECT c.number FROM charges c WHERE c.id = @search_id::text
        UNION SELECT c.number FROM charges c WHERE c.account_id = @search_id AND c.account_id <> ''
        UNION SELECT c.number FROM charges c WHERE c.order_id = @search_id AND c.order_id <> ''
        UNION SELECT c.number FROM charges c WHERE c.customer_id = @search_id
        UNION SELECT h.charge_number FROM history h WHERE h.intent_id = @search_id AND h.intent_is_new
        UNION SELECT c.number FROM dead_letters d JOIN charges c ON c.id = d.charge_id WHERE d.id = @search_id
        UNION SELECT c.number FROM charges c WHERE c.id > @search_id || '_' AND c.id < @search_id || '_:' -- its supplements
        OFFSET 0) matches
    ORDER BY matches.number DESC LIMIT @row_limit))
ORDER BY number DESC;

-- name: FindChargeNumbers :many
-- Each id is looked up by itself: for a whole array, the planner would scan the table.
SELECT matches.number
FROM (SELECT unnest(@ids::text[]) AS id) listed,
LATERAL (
    SELECT c.number, c.state FROM charges c WHERE c.account_id = listed.id AND c.account_id <> ''
    UNION ALL SELECT c.number, c.state FROM charges c WHERE c.order_id = listed.id AND c.order_id <> ''
    UNION ALL SELECT c.number, c.state FROM charges c WHERE c.customer_id = listed.id
    UNION ALL SELECT c.number, c.state
    FROM (SELECT listed.id WHERE starts_with(listed.id, 'chg_')
          UNION ALL SELECT a.id FROM charges a WHERE a.adjustment IS NOT NULL AND a.adjustment #>> '{terms,customerId}' = listed.id) whole,
    LATERAL (SELECT c.number, c.state FROM charges c WHERE c.id = whole.id
             UNION ALL SELECT c.number, c.state FROM charges c WHERE c.id > whole.id || '_' AND c.id < whole.id || '_:' OFFSET 0) c
    OFFSET 0) matches
WHERE coalesce(cardinality(@states::text[]), 0) = 0 OR matches.state = ANY (@states::text[]);

-- name: FindMissingChargeIDs :many
SELECT requested.id::text FROM (SELECT unnest(@ids::text[]) AS id) requested
WHERE (SELECT true FROM charges c WHERE c.id = requested.id) IS NULL;

-- name: ListHistory :many
SELECT * FROM history WHERE charge_number = @charge_number ORDER BY id;

-- name: ListDeadLetters :many
SELECT d.id, d.number, d.reason_code, d.reason, d.charge_id, d.origin, d.count, d.state, d.actor, d.note, d.first_seen, d.last_seen,
       octet_length(d.raw)::integer AS size, coalesce(c.account_id, '')::text AS account_id, coalesce(c.order_id, '')::text AS order_id,
       coalesce(c.period, '')::text AS period, coalesce(c.customer_id, '')::text AS customer_id, coalesce(c.state, '')::text AS charge_state,
       (CASE WHEN d.charge_id = '' THEN substr(d.raw, 1, @max_bytes::integer) END)::bytea AS raw_prefix, d.amounts
FROM dead_letters d LEFT JOIN charges c ON c.id = d.charge_id AND d.charge_id <> ''
WHERE (@state::text = '' OR d.state = @state) AND (@charge_id::text = '' OR d.charge_id = @charge_id)
  AND (NOT @conflicts::boolean OR d.charge_id <> '')
  AND (@period::text = '' OR starts_with(c.period, @period)) AND (@customer_id::text = '' OR c.customer_id = @customer_id)
  AND (coalesce(cardinality(@reason_codes::text[]), 0) = 0 OR d.reason_code = ANY (@reason_codes::text[]))
  AND (@reason::text = '' OR strpos(lower(d.reason), lower(@reason)) > 0)
  AND (@above::bigint = 0 OR d.number > @above) AND (@below::bigint = 0 OR d.number < @below)
ORDER BY CASE WHEN @newest_first::boolean THEN d.number END DESC, CASE WHEN NOT @newest_first THEN d.number END
LIMIT @row_limit;

-- name: CountDeadLetters :one
SELECT count(*)
FROM dead_letters d LEFT JOIN charges c ON c.id = d.charge_id AND d.charge_id <> ''
WHERE (@state::text = '' OR d.state = @state) AND (@charge_id::text = '' OR d.charge_id = @charge_id)
  AND (NOT @conflicts::boolean OR d.charge_id <> '')
  AND (@period::text = '' OR starts_with(c.period, @period)) AND (@customer_id::text = '' OR c.customer_id = @customer_id)
  AND (coalesce(cardinality(@reason_codes::text[]), 0) = 0 OR d.reason_code = ANY (@reason_codes::text[]))
  AND (@reason::text = '' OR strpos(lower(d.reason), lower(@reason)) > 0);

-- name: SearchDeadLetters :many
-- raw has no index, so the search covers only the newest dead letters, and skips large ones.
-- A body with a backslash may contain the text in escaped form; the caller checks those.
SELECT * FROM dead_letters
WHERE number = ANY (ARRAY(SELECT d.number FROM dead_letters d WHERE d.state = 'open' ORDER BY d.number DESC LIMIT @search_limit))
  AND charge_id = '' AND CASE WHEN octet_length(raw) <= @max_bytes::integer THEN position(@text::bytea IN raw) > 0 OR position('\x5c'::bytea IN raw) > 0 END
ORDER BY position(@text::bytea IN raw) = 0, number DESC
LIMIT @row_limit;

-- name: ListDeadLetterOrigins :many
SELECT origin, at, count(*) OVER () AS total FROM dead_letter_origins WHERE letter_id = @letter_id ORDER BY at, origin LIMIT @row_limit;

-- name: GetHourlyTotals :many
SELECT hour, state, currency, sum(charges)::bigint AS charges, sum(amount_minor)::bigint AS amount_minor
FROM totals
WHERE starts_with(period, @period::text) AND hour >= @since::timestamptz
GROUP BY hour, state, currency
HAVING sum(charges) <> 0
ORDER BY hour, state, currency;

-- name: ListPeriods :many
SELECT period FROM totals GROUP BY period HAVING sum(charges) <> 0 ORDER BY period DESC;
