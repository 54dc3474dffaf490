-- +goose Up

-- A trigger sets paused_at, so that it is also correct for a pause by the previous release.
ALTER TABLE ledger ADD COLUMN paused_at timestamptz;

-- +goose StatementBegin
CREATE FUNCTION set_paused_at() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.paused_at := CASE WHEN NEW.paused THEN now() END;
    RETURN NEW;
END $$;
-- +goose StatementEnd

CREATE TRIGGER ledger_paused_at BEFORE UPDATE OF paused ON ledger
FOR EACH ROW WHEN (OLD.paused <> NEW.paused) EXECUTE FUNCTION set_paused_at();

-- get_pause_fingerprint changes with the reason of the pause, and with the ids and terms of the charges that a pause holds or
-- whose adjustment it delays.
-- +goose StatementBegin
CREATE FUNCTION get_pause_fingerprint(reason text) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT concat_ws(' ', count(*), sum(hashtextextended(concat_ws(' ', c.id, c.customer_id, c.amount_minor, c.currency, c.adjustment -> 'terms'), 0)),
                             get_pause_fingerprint.reason)
            FROM charges c
            WHERE c.state = 'held' AND c.reason_code = 'paused'
               OR c.state = 'succeeded' AND c.reason <> '' AND c.reason_code = 'adjusting' AND get_pause_fingerprint.reason <> '');
END $$;
-- +goose StatementEnd
