-- +goose Up

-- scan is the progress of the latest repair. scans_done is repairs_done, counting only the repairs that also loaded the
-- external payments, which an instance built for schema version 3 does not do.
ALTER TABLE ledger ADD COLUMN scan jsonb NOT NULL DEFAULT '{}', ADD COLUMN scans_done integer NOT NULL DEFAULT 0,
    ADD COLUMN newest_external_payment_at timestamptz;
UPDATE ledger SET scans_done = repairs_done;

-- The Stripe account's payments that lack ehbilling's metadata, did not fail and were not refunded.
CREATE TABLE external_payments (
    id           text COLLATE "C" PRIMARY KEY,
    intent_id    text NOT NULL,
    customer_id  text COLLATE "C" NOT NULL,
    currency     text COLLATE "C" NOT NULL,
    amount_minor bigint NOT NULL,
    created_at   timestamptz NOT NULL,
    -- The charge that was held for the payment or is marked paid by it. It is set just before that charge's row is inserted.
    charge_id    text COLLATE "C" NOT NULL DEFAULT ''
);
CREATE INDEX external_payments_by_terms ON external_payments (customer_id, currency, amount_minor, charge_id, created_at);

-- The differences from Stripe that a comparison found, until a later one finds them resolved.
CREATE TABLE differences (
    charge_id       text COLLATE "C" NOT NULL,
    kind            text COLLATE "C" NOT NULL,
    payment_id      text COLLATE "C" NOT NULL,
    account_id      text NOT NULL,
    order_id        text NOT NULL,
    period          text NOT NULL,
    customer_id     text NOT NULL,
    currency        text NOT NULL,
    amount_minor    bigint NOT NULL,
    detail          text NOT NULL,
    occurred_at     timestamptz NOT NULL,
    acknowledged_at timestamptz,
    acknowledged_by text NOT NULL DEFAULT '',
    note            text NOT NULL DEFAULT '',
    PRIMARY KEY (charge_id, kind, payment_id)
);

-- The queue that the ledger was billing before this migration, or ''. A hub or a topic would have positions.
ALTER TABLE ledger ADD COLUMN upgraded_queue text NOT NULL DEFAULT '';
UPDATE ledger SET upgraded_queue = coalesce(
    (SELECT regexp_replace(origin, '/[^/]*$', '') FROM history WHERE action = 'admitted' ORDER BY charge_number DESC LIMIT 1), '')
WHERE NOT EXISTS (SELECT FROM positions);
