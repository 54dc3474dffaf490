-- name: ExpediteCharges :exec
-- A locked row is being written, which schedules its next poll.
UPDATE charges SET due_at = @due_at::timestamptz
WHERE id = ANY (ARRAY(
    SELECT later.id FROM charges later
    WHERE later.customer_id = @customer_id::text AND later.state = ANY (@states::text[]) AND later.due_at > @due_at::timestamptz
    FOR UPDATE SKIP LOCKED));
