-- No number is used twice, so a late delete cannot hit a new request.
CREATE TABLE IF NOT EXISTS musher_outbox (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL,
    request BLOB NOT NULL,
    refusal TEXT
);

CREATE TABLE IF NOT EXISTS musher_results (
    key TEXT PRIMARY KEY,
    id TEXT NOT NULL,
    run INTEGER NOT NULL,
    seen_at INTEGER NOT NULL,
    result BLOB NOT NULL
) WITHOUT ROWID;

CREATE INDEX IF NOT EXISTS musher_results_by_age ON musher_results (seen_at);
CREATE INDEX IF NOT EXISTS musher_results_by_run ON musher_results (run);
