-- name: SaveErrorStreak :execrows
UPDATE ledger
SET error_streak = @streak, paused = paused OR @pause_reason::text <> '',
    pause_reason = CASE WHEN paused THEN pause_reason ELSE @pause_reason::text END
WHERE (error_streak ->> 'revision')::bigint = @expected_revision::bigint;
