-- +goose Up

-- The sums of charges.refunded_minor, so that reports need not read the charges. Writers only append, and so never wait
-- for each other; the sweeper merges the rows. Older instances would drop a new column of total_changes when they compact it.
CREATE TABLE refund_totals (
    period         text COLLATE "C" NOT NULL,
    currency       text COLLATE "C" NOT NULL,
    refunded_minor bigint NOT NULL
);

-- +goose StatementBegin
CREATE FUNCTION count_refund() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO refund_totals VALUES (NEW.period, NEW.currency, NEW.refunded_minor - coalesce(OLD.refunded_minor, 0));
    RETURN NULL;
END $$;
-- +goose StatementEnd
CREATE TRIGGER new_refunds_are_counted AFTER INSERT ON charges
    FOR EACH ROW WHEN (NEW.refunded_minor <> 0) EXECUTE FUNCTION count_refund();
CREATE TRIGGER changed_refunds_are_counted AFTER UPDATE ON charges
    FOR EACH ROW WHEN (NEW.refunded_minor <> OLD.refunded_minor) EXECUTE FUNCTION count_refund();

INSERT INTO refund_totals SELECT period, currency, sum(refunded_minor) FROM charges WHERE refunded_minor <> 0 GROUP BY 1, 2;

-- Unfinished adjustments. A charge that is simply paid never enters it.
CREATE INDEX charges_paid_with_reason ON charges (reason_code) WHERE state = 'succeeded' AND reason <> '';

-- The JSON form of billing.ConflictAmounts. It is '' unless the row is a conflict, and in a row that an older instance inserted.
ALTER TABLE dead_letters ADD COLUMN amounts text NOT NULL DEFAULT '';
