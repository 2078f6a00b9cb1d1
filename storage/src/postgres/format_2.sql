-- It has no key, and a table that is in a publication cannot be updated without an identity.
ALTER TABLE musher_format REPLICA IDENTITY FULL;

-- The pieces of large values. They come compressed.
CREATE TABLE blobs (
    run bigint,
    number bigint,
    sealed bytea NOT NULL,
    PRIMARY KEY (run, number)
);

ALTER TABLE blobs ALTER sealed SET STORAGE EXTERNAL;

-- Applies one commit to each of these partitions, or to none of them. Returns true if they have it
-- now, false if they have neither it nor the one before, and null if any epoch is over. A partition
-- that is named twice has two epochs, so one of them is.
CREATE FUNCTION commit_batches(
    scope smallint[], leases bigint[], numbers bigint[], highest_keys bigint[], notes bytea[],
    event_runs bigint[], event_positions bigint[], event_bytes bytea[],
    keys bigint[], starts timestamptz[], closes timestamptz[], wakes timestamptz[],
    homes smallint[], ids text[], workflows text[], statuses text[], label_sets text[],
    details bytea[],
    receipt_runs bigint[], receipt_ids text[], request_keys text[],
    blob_runs bigint[], blob_numbers bigint[], blob_bytes bytea[],
    purged bigint[]
) RETURNS boolean LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    is_held boolean;
    is_next boolean;
    is_done boolean;
BEGIN
    SELECT bool_and(epoch = leases[place]) AND count(*) = cardinality(scope),
        bool_and(commits = numbers[place] - 1), bool_and(commits = numbers[place])
    INTO is_held, is_next, is_done
    FROM (
        SELECT epoch, commits, array_position(scope, partition) AS place
        FROM partitions WHERE partition = ANY (scope) ORDER BY partition FOR UPDATE
    ) held;
    IF is_held IS NOT TRUE THEN
        RETURN NULL;
    ELSIF NOT is_next THEN
        RETURN is_done;
    END IF;

    UPDATE partitions
    SET commits = commits + 1,
        last_key = greatest(last_key, highest_keys[array_position(scope, partition)]),
        note = coalesce(notes[array_position(scope, partition)], note)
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

    IF blob_runs <> '{}' THEN
        INSERT INTO blobs SELECT * FROM unnest(blob_runs, blob_numbers, blob_bytes);
    END IF;

    IF purged <> '{}' THEN
        DELETE FROM runs WHERE key = ANY (purged);
        DELETE FROM events WHERE run = ANY (purged);
        DELETE FROM blobs WHERE run = ANY (purged);
        DELETE FROM receipts WHERE run = ANY (purged);
    END IF;
    RETURN true;
END $$;
