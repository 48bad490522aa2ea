-- What each channel has been told of each incident. Losing it only repeats a notification.
CREATE TABLE IF NOT EXISTS notifications (
    incident_id String,
    channel LowCardinality(String),
    status String,
    sent_at DateTime64(6, 'UTC')
) ENGINE = ReplacingMergeTree(sent_at) ORDER BY (incident_id, channel)
SETTINGS old_parts_lifetime = 10, cleanup_delay_period = 10, max_cleanup_delay_period = 60;

-- Each incident as it stands, for dashboards and alert rules. The rate's columns are its lead's.
CREATE VIEW IF NOT EXISTS incidents AS
SELECT
    substring(entity, 10) AS incident_id,
    JSONExtractString(facts, 'kind') AS kind,
    multiIf(
        accepted_at IS NOT NULL, 'accepted',
        resolved_at IS NOT NULL, 'resolved',
        silenced_until > now64(3), 'silenced',
        arrayExists(seen -> seen >= escalated_in, acknowledged_in), 'acknowledged',
        'open'
    ) AS state,
    JSONExtractString(facts, 'severity') AS severity,
    JSONExtractString(facts, 'owner') AS owner,
    JSONExtractString(facts, 'agent') AS agent,
    JSONExtractString(facts, 'model') AS model,
    JSONExtractString(facts, 'release') AS release,
    JSONExtractString(facts, 'shifts', 1, 'metric') AS metric,
    JSONExtractString(facts, 'shifts', 1, 'direction') AS direction,
    JSONExtractString(facts, 'shifts', 1, 'category') AS category,
    JSONExtract(facts, 'shifts', 1, 'context_buckets', 'Array(String)') AS context_buckets,
    JSONExtract(facts, 'shifts', 1, 'expected', 'Nullable(Float64)') AS expected,
    JSONExtractUInt(facts, 'shifts', 1, 'hits_after')
        / nullIf(JSONExtractUInt(facts, 'shifts', 1, 'tasks_after'), 0) AS observed,
    arrayMap(
        shift -> JSONExtractString(shift, 'metric'),
        arrayFilter(
            shift -> JSONExtractString(shift, 'recovered_at') = '',
            JSONExtractArrayRaw(facts, 'shifts'))
    ) AS moved_metrics,
    JSONExtract(facts, 'example_task_ids', 'Array(String)') AS example_task_ids,
    parseDateTime64BestEffortOrZero(JSONExtractString(facts, 'changed_at'), 3, 'UTC') AS changed_at,
    parseDateTime64BestEffortOrZero(JSONExtractString(facts, 'opened_at'), 3, 'UTC') AS opened_at,
    ifNull(accepted_at, resolved_at) AS closed_at
FROM (
    SELECT
        entity,
        argMaxIf(JSONExtractRaw(raw, 'body'), revision,
            type IN ('decision.incident_opened', 'decision.incident_updated')) AS facts,
        minIf(revision, JSONExtractString(raw, 'body', 'severity') = 'page') AS escalated_in,
        groupArrayIf(revision, type = 'decision.incident_acknowledged') AS acknowledged_in,
        argMax(
            parseDateTime64BestEffortOrNull(JSONExtractString(raw, 'body', 'until'), 3, 'UTC'),
            revision) AS silenced_until,
        max(if(type = 'decision.incident_accepted', time, NULL)) AS accepted_at,
        max(parseDateTime64BestEffortOrNull(
            JSONExtractString(raw, 'body', 'resolved_at'), 3, 'UTC')) AS resolved_at
    FROM decision_rows
    WHERE startsWith(entity, 'incident:') AND version = 1
    GROUP BY entity
);
