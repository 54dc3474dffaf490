-- +goose Up
-- A billing.ErrorStreak, which all instances share.
ALTER TABLE ledger ADD COLUMN error_streak jsonb NOT NULL DEFAULT '{"revision": 0}';
