-- +goose Up

-- One row follows each commit of an operator action. An instance remembers the latest, so it can tell when a rollback has lost it.
CREATE TABLE operator_actions (at timestamptz PRIMARY KEY);

-- These two identify the database. Any role may call the functions that they use.
-- +goose StatementBegin
CREATE FUNCTION get_database_copy_id() RETURNS text LANGUAGE plpgsql STABLE AS $$ BEGIN
    RETURN concat_ws('/', (pg_control_system()).system_identifier,
        (SELECT oid FROM pg_database WHERE datname = current_database()), to_regclass('ledger')::oid);
END $$;
-- +goose StatementEnd
-- The timeline in pg_control_checkpoint() is not used, because it trails a promotion until the next checkpoint.
-- +goose StatementBegin
CREATE FUNCTION get_database_timeline() RETURNS text LANGUAGE plpgsql STABLE AS $$ BEGIN
    RETURN CASE WHEN pg_is_in_recovery() THEN '' ELSE left(pg_walfile_name(pg_current_wal_insert_lsn()), 8) END;
END $$;
-- +goose StatementEnd

-- The database in which the ledger was last known to have every operator action.
ALTER TABLE ledger ADD COLUMN verified_copy_id text NOT NULL DEFAULT '', ADD COLUMN verified_timeline text NOT NULL DEFAULT '';
UPDATE ledger SET verified_copy_id = get_database_copy_id(), verified_timeline = get_database_timeline();

-- Validated import files whose rows are not all applied yet.
CREATE TABLE imports (
    id        bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    file_name text NOT NULL,
    actor     text NOT NULL,
    note      text NOT NULL
);
CREATE TABLE import_rows (
    charge_id text COLLATE "C" NOT NULL,
    import_id bigint NOT NULL,
    line      bigint NOT NULL,
    request   bytea NOT NULL,
    PRIMARY KEY (charge_id, import_id)
);

-- An instance built for schema version 3 does not read import_rows. It retries an insert that returns no row, until the import is applied.
-- +goose StatementBegin
CREATE FUNCTION skip_staged_charge() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    RETURN CASE WHEN NOT EXISTS (SELECT FROM import_rows WHERE charge_id = NEW.id) THEN NEW END;
END $$;
-- +goose StatementEnd
CREATE TRIGGER staged_charges_are_not_scheduled BEFORE INSERT ON charges
    FOR EACH ROW WHEN (NEW.collection IS NULL AND NEW.state = 'pending') EXECUTE FUNCTION skip_staged_charge();
