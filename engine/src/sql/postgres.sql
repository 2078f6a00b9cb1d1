-- Statements that are sent together are one transaction. Without the lock, one of two engines that
-- start at once would fail in spite of IF NOT EXISTS.
SELECT pg_advisory_xact_lock(hashtext('musher_outbox'));

CREATE TABLE IF NOT EXISTS musher_outbox (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id text NOT NULL,
    request bytea NOT NULL,
    refusal text
);

CREATE TABLE IF NOT EXISTS musher_results (
    key text PRIMARY KEY,
    id text NOT NULL,
    run bigint NOT NULL,
    seen_at bigint NOT NULL,
    result bytea NOT NULL
);

CREATE INDEX IF NOT EXISTS musher_results_by_age ON musher_results (seen_at);
CREATE INDEX IF NOT EXISTS musher_results_by_run ON musher_results (run);
