-- +goose Up

-- Writers append to repeats, which is cheap, and housekeeping moves its rows here.
CREATE TABLE duplicates (
    charge_number  bigint PRIMARY KEY,
    total          bigint NOT NULL,
    -- The time at which each of the latest origins was first seen, by origin.
    latest_origins jsonb NOT NULL
);
