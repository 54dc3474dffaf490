-- +goose Up

-- A hash of each customer, account, order and dead letter id that was erased. What is older than erased_at is not stored again.
CREATE TABLE erasures (
    id_hash   text COLLATE "C" PRIMARY KEY,
    erased_at timestamptz NOT NULL
);

-- An adjustment can name a customer that no row has. A charge that is simply paid never enters this index.
CREATE INDEX charges_by_adjusted_customer ON charges ((adjustment #>> '{terms,customerId}')) WHERE adjustment IS NOT NULL;

-- +goose StatementBegin
CREATE FUNCTION hash_id(id text) RETURNS text LANGUAGE sql STABLE AS $$
SELECT encode(sha256(convert_to(id, 'UTF8')), 'hex') $$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION is_erased_since(id text, since timestamptz) RETURNS boolean LANGUAGE plpgsql STABLE AS $$ BEGIN
    RETURN EXISTS (SELECT FROM erasures WHERE id_hash = hash_id(id) AND erased_at >= since);
END $$;
-- +goose StatementEnd

-- The lock waits for an erasure of the charge that has not committed yet.
-- +goose StatementBegin
CREATE FUNCTION is_charge_erased(charge_id text) RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN
    RETURN coalesce((SELECT customer_id = '[erased]' FROM charges WHERE id = charge_id FOR KEY SHARE), false);
END $$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION erase_adjustment(adjustment jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE AS $$
SELECT jsonb_set(adjustment - 'replaced' - 'pendingRefund', '{terms,customerId}', '"[erased]"') $$;
-- +goose StatementEnd

-- History stays append-only, except that a transaction that sets ehbilling.erasing may replace its ids and text.
DROP TRIGGER history_is_append_only ON history;
CREATE TRIGGER history_is_append_only BEFORE DELETE OR TRUNCATE ON history EXECUTE FUNCTION refuse_change();
CREATE TRIGGER history_is_updated_only_by_erasure BEFORE UPDATE ON history
    WHEN (current_setting('ehbilling.erasing', true) IS DISTINCT FROM 'on') EXECUTE FUNCTION refuse_change();
CREATE TRIGGER history_keeps_its_facts
    BEFORE UPDATE OF charge_number, at, action, state, reason_code, attempt, amount_minor, currency, intent_id, refunded_minor, disputed, actor
    ON history EXECUTE FUNCTION refuse_change();

-- These triggers also stop a writer that read its values before the erasure, and an instance built for schema version 3.
CREATE TRIGGER erased_charges_stay_erased AFTER UPDATE ON charges
    FOR EACH ROW WHEN (OLD.customer_id = '[erased]' AND NEW.customer_id <> '[erased]') EXECUTE FUNCTION refuse_change();

-- +goose StatementBegin
CREATE FUNCTION skip_erased_dead_letter() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF NEW.charge_id <> '' AND is_charge_erased(NEW.charge_id) OR is_erased_since(NEW.id, '-infinity') THEN
        RETURN NULL;
    END IF;
    RETURN NEW;
END $$;
-- +goose StatementEnd
CREATE TRIGGER erased_dead_letters_stay_erased BEFORE INSERT ON dead_letters FOR EACH ROW EXECUTE FUNCTION skip_erased_dead_letter();

-- +goose StatementBegin
CREATE FUNCTION erase_new_difference() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF is_charge_erased(NEW.charge_id) THEN
        NEW.account_id := CASE WHEN NEW.account_id = '' THEN '' ELSE '[erased]' END;
        NEW.order_id := CASE WHEN NEW.order_id = '' THEN '' ELSE '[erased]' END;
        NEW.detail := regexp_replace(NEW.detail, '\mcus_\w+', '[erased]', 'g');
        NEW.customer_id := '[erased]';
    ELSIF is_erased_since(NEW.customer_id, NEW.occurred_at) THEN
        NEW.customer_id := '[erased]';
    END IF;
    RETURN NEW;
END $$;
-- +goose StatementEnd
CREATE TRIGGER new_differences_are_erased BEFORE INSERT ON differences FOR EACH ROW EXECUTE FUNCTION erase_new_difference();
