-- name: EnableNotifications :exec
UPDATE ledger SET notifier_seen_at = now();

-- name: ClaimNotifications :many
-- Claiming also schedules the next attempt, so a failed delivery needs no write. While several charges in a row have one
-- error, their first delivery is delayed, because a pause may still replace those failures by holds.
WITH streak AS (
    SELECT jsonb_object_keys(error_streak -> 'customerIds') AS charge_id FROM ledger
    UNION SELECT jsonb_array_elements_text(error_streak -> 'chargeIdsToHold') FROM ledger
), claimed AS (
    UPDATE notifications
    SET tries = tries + 1, due_at = now() + least(make_interval(secs => @initial_delay_seconds) * 2 ^ least(tries, 20), interval '1 hour')
    WHERE history_id = ANY (ARRAY(
        SELECT due.history_id FROM notifications due
        WHERE due.due_at <= now() AND NOT (
            due.tries = 0 AND due.due_at > now() - interval '5 minutes' AND (SELECT count(*) FROM streak) > 1 AND due.charge_number = ANY (ARRAY(
                SELECT c.number FROM charges c WHERE c.id = ANY (ARRAY(SELECT streak.charge_id FROM streak)) AND c.state = 'failed')))
        ORDER BY due.due_at LIMIT @row_limit FOR UPDATE SKIP LOCKED))
    RETURNING history_id, charge_number
)
SELECT sqlc.embed(history), sqlc.embed(charges),
       (history.state = 'failed' AND coalesce((
           SELECT later.action = 'paused' FROM history later
           WHERE later.charge_number = history.charge_number AND later.id > history.id ORDER BY later.id LIMIT 1), false))::boolean AS is_withdrawn
FROM claimed
JOIN history ON history.charge_number = claimed.charge_number AND history.id = claimed.history_id
JOIN charges ON charges.number = claimed.charge_number
ORDER BY history.id;

-- name: DeleteNotifications :exec
DELETE FROM notifications WHERE history_id = ANY (@history_ids::bigint[]);
