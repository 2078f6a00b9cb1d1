-- It has no key, and a table that is in a publication cannot be updated without an identity.
ALTER TABLE musher_format REPLICA IDENTITY FULL;

-- As in format 1, but that a run's labels follow its summary.
CREATE OR REPLACE FUNCTION commit_batch(
    scope smallint[], lease bigint, number bigint, highest_key bigint, new_note bytea,
    event_runs bigint[], event_positions bigint[], event_bytes bytea[],
    keys bigint[], starts timestamptz[], closes timestamptz[], wakes timestamptz[],
    homes smallint[], ids text[], workflows text[], statuses text[], label_sets text[],
    details bytea[],
    receipt_runs bigint[], receipt_ids text[], request_keys text[],
    purged bigint[]
) RETURNS bigint LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    last_commit bigint;
BEGIN
    SELECT CASE WHEN bool_and(epoch = lease) THEN min(commits) END INTO last_commit
    FROM (SELECT epoch, commits FROM partitions WHERE partition = ANY (scope) FOR UPDATE) held;
    IF last_commit IS DISTINCT FROM number - 1 THEN
        RETURN last_commit;
    END IF;

    UPDATE partitions
    SET commits = number, last_key = greatest(last_key, highest_key), note = coalesce(new_note, note)
    WHERE partition = ANY (scope);

    INSERT INTO events SELECT * FROM unnest(event_runs, event_positions, event_bytes);

    IF keys <> '{}' THEN
        INSERT INTO runs
        SELECT key, started_at, closed_at, wake_at, home, id, workflow, status, labels::jsonb, detail
        FROM unnest(keys, starts, closes, wakes, homes, ids, workflows, statuses, label_sets, details)
            AS changed (key, started_at, closed_at, wake_at, home, id, workflow, status, labels, detail)
        ON CONFLICT (key) DO UPDATE
        SET closed_at = excluded.closed_at, wake_at = excluded.wake_at,
            status = excluded.status, detail = excluded.detail,
            -- Keeping the old value spares large labels from being stored again.
            labels = CASE runs.labels WHEN excluded.labels THEN runs.labels ELSE excluded.labels END;
    END IF;

    IF receipt_runs <> '{}' THEN
        INSERT INTO receipts SELECT * FROM unnest(receipt_runs, receipt_ids, request_keys)
        ON CONFLICT DO NOTHING;
    END IF;

    IF purged <> '{}' THEN
        DELETE FROM runs WHERE key = ANY (purged);
        DELETE FROM events WHERE run = ANY (purged);
        DELETE FROM receipts WHERE run = ANY (purged);
    END IF;
    RETURN number;
END $$;
