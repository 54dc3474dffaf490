-- +goose Up

-- The JSON form of billing.Decoding, or '' if it is empty.
ALTER TABLE dead_letters ADD COLUMN decoding text NOT NULL DEFAULT '';

-- A few billed events of each source, on which a changed mapping is tested. A newer event overwrites its slot.
CREATE TABLE event_samples (
    source     text NOT NULL,
    slot       integer NOT NULL,
    charge_id  text COLLATE "C" NOT NULL,
    body       bytea NOT NULL,
    properties text NOT NULL,
    origin     text NOT NULL,
    PRIMARY KEY (source, slot)
);

-- How many events the mapping of each source has ignored.
CREATE TABLE ignored_events (
    source text PRIMARY KEY,
    count  bigint NOT NULL
);
