-- +goose Up

-- The one row about the ledger itself.
CREATE TABLE ledger (
    only_row          boolean PRIMARY KEY DEFAULT true CONSTRAINT ledger_has_one_row CHECK (only_row),
    id                uuid NOT NULL DEFAULT gen_random_uuid(),
    scope             text NOT NULL DEFAULT '',
    identity          text NOT NULL DEFAULT '',
    period_kind       text NOT NULL DEFAULT '',
    stripe_mode       text NOT NULL DEFAULT '',
    caps              json NOT NULL DEFAULT '{}',
    paused            boolean NOT NULL DEFAULT false,
    pause_reason      text NOT NULL DEFAULT '',
    rewound           boolean NOT NULL DEFAULT false,
    repairs_wanted    integer NOT NULL DEFAULT 1,
    repairs_done      integer NOT NULL DEFAULT 0,
    repair_key_id     text NOT NULL DEFAULT '',
    -- Every customer's mark is at least this.
    mark              timestamptz,
    -- When the ledger was last known to have lost no row, and the start time of the server then.
    whole_at          timestamptz,
    whole_server      timestamptz,
    audit_from        timestamptz NOT NULL DEFAULT now(),
    audit_differences integer NOT NULL DEFAULT 0,
    notifier_seen_at  timestamptz,
    CONSTRAINT rewound_ledger_is_paused CHECK (paused OR NOT rewound)
);
INSERT INTO ledger DEFAULT VALUES;

CREATE TABLE charges (
    id                text COLLATE "C" PRIMARY KEY,
    number            bigint NOT NULL GENERATED ALWAYS AS IDENTITY UNIQUE,
    account_id        text COLLATE "C" NOT NULL,
    order_id          text COLLATE "C" NOT NULL,
    period            text COLLATE "C" NOT NULL,
    amount_minor      bigint NOT NULL,
    currency          text COLLATE "C" NOT NULL,
    customer_id       text COLLATE "C" NOT NULL,
    named_method_id   text NOT NULL,
    description       text NOT NULL,
    units             bigint,
    state             text COLLATE "C" NOT NULL,
    reason            text NOT NULL,
    attempt           integer NOT NULL,
    intent_id         text NOT NULL,
    intent_created_at timestamptz,
    method_id         text NOT NULL,
    baseline          text NOT NULL,
    retries           integer NOT NULL,
    retry_at          timestamptz,
    due_at            timestamptz,
    paid_at           timestamptz,
    refunded_minor    bigint NOT NULL,
    disputed          boolean NOT NULL,
    created_at        timestamptz NOT NULL,
    changed_at        timestamptz NOT NULL,
    CONSTRAINT state_is_known CHECK (state = ANY (
        '{pending,prepared,succeeded,processing,requires_action,declined,failed,held,paid_elsewhere,canceled,skipped}'::text[])),
    CONSTRAINT charge_says_who_owes_for_when CHECK ((account_id <> '' OR order_id <> '') AND customer_id <> '' AND period <> ''),
    CONSTRAINT zero_is_never_charged CHECK (
        amount_minor > 0 OR amount_minor = 0 AND state = ANY ('{skipped,paid_elsewhere}'::text[])),
    CONSTRAINT attempt_holds_an_intent CHECK (
        intent_id <> '' OR state <> ALL ('{prepared,succeeded,processing,requires_action,declined}'::text[])),
    CONSTRAINT closed_charge_holds_no_intent CHECK (intent_id = '' OR state <> ALL ('{paid_elsewhere,canceled,skipped}'::text[])),
    CONSTRAINT paid_exactly_when_it_has_a_time CHECK ((paid_at IS NOT NULL) = (state = ANY ('{succeeded,paid_elsewhere}'::text[]))),
    CONSTRAINT only_a_decline_is_retried_by_schedule CHECK (retry_at IS NULL OR state = 'declined'),
    CONSTRAINT only_a_payment_is_reversed CHECK (refunded_minor = 0 AND NOT disputed OR state = 'succeeded')
);
CREATE INDEX charges_by_customer ON charges (customer_id, period);
CREATE INDEX charges_by_account ON charges (account_id) WHERE account_id <> '';
CREATE INDEX charges_by_order ON charges (order_id) WHERE order_id <> '';
CREATE INDEX charges_by_period ON charges (period, number);
CREATE INDEX charges_unpaid ON charges (state, number) WHERE state <> 'succeeded';
-- These two are for listings. A charge that is simply paid never enters them.
CREATE INDEX charges_stopped ON charges (state, period, number) WHERE state NOT IN ('pending', 'prepared', 'succeeded');
CREATE INDEX charges_with_reason ON charges (number) WHERE reason <> '';
CREATE INDEX charges_paid ON charges (intent_created_at, number) WHERE state = 'succeeded';
CREATE INDEX charges_due ON charges (due_at) WHERE due_at IS NOT NULL;

-- Each line shows the charge as the action left it. Charges are never deleted, so a foreign key
-- here or on repeats would only add a row lock to every write.
CREATE TABLE history (
    charge_number  bigint NOT NULL,
    id             bigint NOT NULL GENERATED ALWAYS AS IDENTITY,
    at             timestamptz NOT NULL,
    action         text NOT NULL,
    state          text NOT NULL,
    reason         text NOT NULL,
    attempt        integer NOT NULL,
    amount_minor   bigint NOT NULL,
    currency       text NOT NULL,
    customer_id    text NOT NULL,
    intent_id      text COLLATE "C" NOT NULL,
    -- Set on the line where the charge came to hold the intent.
    intent_is_new  boolean NOT NULL,
    refunded_minor bigint NOT NULL,
    disputed       boolean NOT NULL,
    actor          text NOT NULL,
    note           text NOT NULL,
    origin         text NOT NULL,
    request_id     text NOT NULL,
    PRIMARY KEY (charge_number, id)
);
CREATE INDEX history_by_intent ON history (intent_id) WHERE intent_is_new;

-- Events for a charge that already had a row; those that came together share a line.
-- An origin appears again when its partition is read again.
CREATE TABLE repeats (
    charge_number bigint NOT NULL,
    at            timestamptz NOT NULL DEFAULT now(),
    origins       text[] NOT NULL
);
CREATE INDEX repeats_by_charge ON repeats (charge_number);

-- +goose StatementBegin
CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION '% on % is not allowed', TG_OP, TG_TABLE_NAME USING ERRCODE = 'restrict_violation';
END $$;
-- +goose StatementEnd
CREATE TRIGGER history_is_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON history EXECUTE FUNCTION refuse_change();
-- A customer's mark counts on the rows before it, so a deleted charge could be billed again.
CREATE TRIGGER charges_are_never_deleted BEFORE DELETE OR TRUNCATE ON charges EXECUTE FUNCTION refuse_change();

-- Before its mark, each intent of a customer is canceled or held by a charge.
CREATE TABLE marks (
    customer_id text COLLATE "C" PRIMARY KEY,
    mark        timestamptz NOT NULL
);

CREATE TABLE dead_letters (
    id         text COLLATE "C" PRIMARY KEY,
    number     bigint NOT NULL GENERATED ALWAYS AS IDENTITY UNIQUE,
    raw        bytea NOT NULL,
    reason     text NOT NULL CONSTRAINT letter_has_a_reason CHECK (reason <> ''),
    charge_id  text COLLATE "C" NOT NULL,
    origin     text NOT NULL,
    count      bigint NOT NULL DEFAULT 1,
    state      text NOT NULL DEFAULT 'open'
        CONSTRAINT letter_state_is_known CHECK (state IN ('open', 'replayed', 'applied', 'discarded')),
    actor      text NOT NULL DEFAULT '',
    note       text NOT NULL DEFAULT '',
    first_seen timestamptz NOT NULL DEFAULT now(),
    last_seen  timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX dead_letters_open ON dead_letters (number) WHERE state = 'open';
CREATE INDEX dead_letters_by_charge ON dead_letters (charge_id) WHERE charge_id <> '';

CREATE TABLE dead_letter_origins (
    letter_id text COLLATE "C" NOT NULL,
    origin    text NOT NULL,
    at        timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (letter_id, origin)
);

-- Lines of history that NOTIFY_URL has yet to accept.
CREATE TABLE notifications (
    history_id    bigint PRIMARY KEY,
    charge_number bigint NOT NULL,
    tries         integer NOT NULL DEFAULT 0,
    due_at        timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX notifications_due ON notifications (due_at);

-- When the fleet's next Stripe slot starts.
CREATE TABLE stripe_budget (
    only_row  boolean PRIMARY KEY DEFAULT true CONSTRAINT budget_has_one_row CHECK (only_row),
    next_slot timestamptz NOT NULL DEFAULT now()
);
INSERT INTO stripe_budget DEFAULT VALUES;

-- Leases on work that one pod does for all.
CREATE TABLE jobs (
    name       text PRIMARY KEY,
    holder     text NOT NULL,
    held_until timestamptz NOT NULL
);

-- Counts and sums by the hour in which charges were admitted, so that reports need not read the charges.
-- Writers only append to total_changes, and so never wait for each other; the sweeper folds it into folded_totals.
CREATE TABLE total_changes (
    period       text COLLATE "C" NOT NULL,
    hour         timestamptz NOT NULL,
    state        text COLLATE "C" NOT NULL,
    currency     text COLLATE "C" NOT NULL,
    charges      bigint NOT NULL,
    amount_minor bigint NOT NULL
);
CREATE TABLE folded_totals (
    period       text COLLATE "C" NOT NULL,
    hour         timestamptz NOT NULL,
    state        text COLLATE "C" NOT NULL,
    currency     text COLLATE "C" NOT NULL,
    charges      bigint NOT NULL,
    amount_minor bigint NOT NULL,
    PRIMARY KEY (period, hour, state, currency)
);
CREATE VIEW totals AS
SELECT period, hour, state, currency, charges, amount_minor FROM folded_totals
UNION ALL
SELECT period, hour, state, currency, charges, amount_minor FROM total_changes;

-- +goose StatementBegin
CREATE FUNCTION count_charges() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO total_changes
    SELECT period, date_bin('1 hour', created_at, 'epoch'), state, currency, count(*), sum(amount_minor)
    FROM added GROUP BY 1, 2, 3, 4;
    IF TG_OP = 'UPDATE' THEN
        INSERT INTO total_changes
        SELECT period, date_bin('1 hour', created_at, 'epoch'), state, currency, -count(*), -sum(amount_minor)
        FROM removed GROUP BY 1, 2, 3, 4;
    END IF;
    RETURN NULL;
END $$;
-- +goose StatementEnd
CREATE TRIGGER new_charges_are_counted AFTER INSERT ON charges
    REFERENCING NEW TABLE AS added EXECUTE FUNCTION count_charges();
CREATE TRIGGER changed_charges_are_counted AFTER UPDATE ON charges
    REFERENCING OLD TABLE AS removed NEW TABLE AS added EXECUTE FUNCTION count_charges();
