-- +goose Up

-- link_key signs payment links. gen_random_uuid is the only source of strong random bits that needs no extension.
ALTER TABLE ledger ADD COLUMN link_key bytea NOT NULL DEFAULT uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid());
