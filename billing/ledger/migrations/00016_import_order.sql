-- +goose Up

-- Staged rows are applied in this order, which is that of the table's pages and of the file.
ALTER TABLE import_rows ADD COLUMN number bigint NOT NULL GENERATED ALWAYS AS IDENTITY UNIQUE;
