-- +goose Up

-- The latest health report of each instance. Instances built for schema version 3 write none.
CREATE TABLE heartbeats (
    instance text NOT NULL,
    source   text NOT NULL,
    version  text NOT NULL,
    phase    text NOT NULL,
    errors   text[] NOT NULL,
    sent_at  timestamptz NOT NULL,
    PRIMARY KEY (instance, source)
) WITH (fillfactor = 50); -- room for updates in place
