-- Applies commits that have no receipts, blobs or purges, and gives the places in $1 of those that it
-- has applied. The first 18 parameters are those of `commit_batches`, and the last two say which
-- commit each row of events and of runs belongs to. As one statement, it costs the server a quarter
-- less than that function.
WITH applied AS (
    UPDATE partitions
    SET commits = commits + 1,
        last_key = greatest(last_key, ($4::bigint[])[array_position($1::smallint[], partition)]),
        note = coalesce(($5::bytea[])[array_position($1, partition)], note)
    WHERE partition = ANY ($1::smallint[])
        AND epoch = ($2::bigint[])[array_position($1, partition)]
        AND commits = ($3::bigint[])[array_position($1, partition)] - 1
    RETURNING array_position($1, partition) AS place
), new_events AS (
    INSERT INTO events
    SELECT run, first_position, packed
    FROM (
        SELECT unnest($6::bigint[]), unnest($7::bigint[]), unnest($8::bytea[]), unnest($19::int[])
    ) AS sent (run, first_position, packed, place)
    WHERE place = ANY (ARRAY(SELECT place FROM applied))
), changed_runs AS (
    INSERT INTO runs
    SELECT key, started_at, closed_at, wake_at, home, id, workflow, status, labels::jsonb, detail
    FROM (
        SELECT unnest($9::bigint[]), unnest($10::timestamptz[]), unnest($11::timestamptz[]),
            unnest($12::timestamptz[]), unnest($13::smallint[]), unnest($14::text[]),
            unnest($15::text[]), unnest($16::text[]), unnest($17::text[]), unnest($18::bytea[]),
            unnest($20::int[])
    ) AS sent (key, started_at, closed_at, wake_at, home, id, workflow, status, labels, detail, place)
    WHERE place = ANY (ARRAY(SELECT place FROM applied))
    ON CONFLICT (key) DO UPDATE
    SET closed_at = excluded.closed_at, wake_at = excluded.wake_at,
        status = excluded.status, detail = excluded.detail,
        labels = CASE runs.labels WHEN excluded.labels THEN runs.labels ELSE excluded.labels END
)
SELECT place FROM applied
