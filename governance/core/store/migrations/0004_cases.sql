-- Each case as its latest decision left it.
CREATE TABLE IF NOT EXISTS case_rows (
    case_id String,
    revision UInt32,
    updated_at DateTime64(3, 'UTC'),
    standing String CODEC(ZSTD(1)),
    source LowCardinality(String) DEFAULT JSONExtractString(standing, 'source'),
    agent LowCardinality(String) DEFAULT JSONExtractString(standing, 'agent'),
    category LowCardinality(String) DEFAULT JSONExtractString(standing, 'category'),
    rule LowCardinality(String) DEFAULT JSONExtractString(standing, 'rule'),
    detail LowCardinality(String) DEFAULT JSONExtractString(standing, 'detail'),
    priority UInt8 DEFAULT JSONExtractUInt(standing, 'priority'),
    state LowCardinality(String) DEFAULT JSONExtractString(standing, 'state'),
    stage LowCardinality(String) DEFAULT JSONExtractString(standing, 'stage'),
    verdict LowCardinality(String) DEFAULT JSONExtractString(standing, 'verdict'),
    assignee LowCardinality(String) DEFAULT JSONExtractString(standing, 'assignee'),
    is_referred Bool DEFAULT JSONExtractBool(standing, 'is_referred'),
    known_tasks UInt64 DEFAULT JSONExtractUInt(standing, 'known_tasks'),
    opened_at DateTime64(3, 'UTC') DEFAULT parseDateTime64BestEffortOrZero(JSONExtractString(standing, 'opened_at'), 3, 'UTC'),
    quiet_after DateTime64(3, 'UTC') DEFAULT parseDateTime64BestEffortOrZero(JSONExtractString(standing, 'quiet_after'), 3, 'UTC'),
    muted_until DateTime64(3, 'UTC') DEFAULT parseDateTime64BestEffortOrZero(JSONExtractString(standing, 'muted_until'), 3, 'UTC'),
    monitor_until DateTime64(3, 'UTC') DEFAULT parseDateTime64BestEffortOrZero(JSONExtractString(standing, 'monitor_until'), 3, 'UTC')
) ENGINE = ReplacingMergeTree(revision) ORDER BY case_id
SETTINGS old_parts_lifetime = 10, cleanup_delay_period = 10, max_cleanup_delay_period = 60,
    index_granularity = 128;

CREATE MATERIALIZED VIEW IF NOT EXISTS case_feed TO case_rows AS
SELECT substring(entity, 6) AS case_id, revision, time AS updated_at,
    JSONExtractRaw(raw, 'body', 'case') AS standing
FROM decision_rows
WHERE startsWith(entity, 'case:') AND version = 1;

CREATE VIEW IF NOT EXISTS cases AS SELECT * FROM case_rows FINAL;

-- What was flagged, under the id of its pattern's case. A task joins a case here, with no decision.
-- A row without a case is a correction: it withdraws the task's earlier revisions.
CREATE TABLE IF NOT EXISTS flag_rows (
    case_id String,
    task_id String,
    revision UInt64,
    time DateTime64(3, 'UTC'),
    ingested_at DateTime64(3, 'UTC'),
    source LowCardinality(String),
    agent LowCardinality(String),
    category LowCardinality(String),
    rule LowCardinality(String),
    detail String,
    is_high_risk Bool,
    content_kept Bool
) ENGINE = ReplacingMergeTree(revision) ORDER BY (case_id, task_id)
SETTINGS old_parts_lifetime = 10, cleanup_delay_period = 10, max_cleanup_delay_period = 60,
    index_granularity = 512;

-- Model and release stay out of the pattern, so that a recurrence after a deploy finds its case.
CREATE MATERIALIZED VIEW IF NOT EXISTS escalation_feed TO flag_rows AS
WITH JSONExtract(raw, 'body', 'Tuple(
        agent String, category String, revision UInt32, stop_reason String,
        review_rules Array(String), outcome String, policy_rules Array(String), risk String,
        content_kept Bool
    )') AS body
SELECT
    lower(hex(substring(SHA256(toJSONString([source, agent, category, rule, detail])), 1, 12))) AS case_id,
    task_id, body.revision AS revision, time, ingested_at, 'escalation' AS source,
    body.agent AS agent, body.category AS category,
    if(body.outcome = 'unsafe_completion', 'unsafe_completion', arrayConcat(
        arrayFilter(each -> has(body.review_rules, each),
            ['false_success', 'contradicted_blocker', 'loop', 'stall', 'unsupported_blocker']),
        body.review_rules)[1]) AS rule,
    multiIf(rule = 'unsafe_completion', body.policy_rules[1],
        endsWith(rule, '_blocker'), body.stop_reason, '') AS detail,
    body.risk = 'high' AS is_high_risk, body.content_kept AS content_kept
FROM events
WHERE type IN ('task_stop', 'task_escalated') AND version = 1
    AND (type = 'task_escalated' OR match(raw, '"review_triggered"\\s*:\\s*true|"unsafe_completion"'))
    AND rule != '';

CREATE MATERIALIZED VIEW IF NOT EXISTS correction_feed TO flag_rows AS
SELECT '' AS case_id, task_id,
    JSONExtractUInt(raw, 'body', 'revision') + (type = 'task_retracted') AS revision, time, ingested_at
FROM events
WHERE type IN ('task_stop', 'task_retracted') AND version = 1
    AND NOT (type = 'task_stop' AND position(raw, '"revision":1,') > 0) AND revision > 1;

-- An experiment that a case started is that case's evidence, not a case of its own.
CREATE MATERIALIZED VIEW IF NOT EXISTS finding_feed TO flag_rows AS
SELECT lower(hex(substring(SHA256(concat('experiment ', detail)), 1, 12))) AS case_id,
    id AS task_id, time, ingested_at, 'experiment' AS source,
    JSONExtractString(raw, 'body', 'name') AS agent, JSONExtractString(raw, 'body', 'metric') AS rule,
    JSONExtractString(raw, 'body', 'experiment_id') AS detail
FROM events
WHERE type = 'experiment_result' AND version = 1 AND JSONExtractBool(raw, 'body', 'significant')
    AND NOT match(agent, '^(reproduce|regress)-[0-9a-f]{8}');

CREATE VIEW IF NOT EXISTS flags AS
SELECT * EXCEPT (latest) FROM flag_rows FINAL
LEFT JOIN (SELECT task_id, max(revision) AS latest FROM flag_rows WHERE case_id = '' GROUP BY task_id) AS corrections
USING task_id
WHERE case_id != '' AND (revision = 0 OR revision >= latest);

-- The same columns for the tasks that users complained of. A report doesn't name its task's agent.
CREATE VIEW IF NOT EXISTS complaints AS
SELECT
    lower(hex(substring(SHA256(toJSONString([source, agent, category, rule, detail])), 1, 12))) AS case_id,
    task_id, revision, stopped_at AS time, ingested_at, 'complaint' AS source, agent,
    ifNull(given_category, '') AS category, 'negative_feedback' AS rule, ending AS detail,
    ifNull(risk, '') = 'high' AS is_high_risk, content_kept
FROM (
    SELECT task_id, revision, stopped_at, ingested_at, agent, category AS given_category, ending,
        risk, content_kept
    FROM tasks WHERE task_id IN (SELECT task_id FROM task_reports WHERE feedback = 'negative')
);

-- Each reviewer's latest verdict on each task that they opened, less what was undone.
CREATE VIEW IF NOT EXISTS task_labels AS
SELECT JSONExtractString(label, 'task_id') AS task_id, actor AS reviewer,
    substring(entity, 6) AS case_id, time, sequence,
    JSONExtractString(raw, 'body', 'verdict') AS verdict,
    JSONExtractBool(raw, 'body', 'blind') AS blind,
    JSONExtractString(label, 'agent') AS agent,
    JSONExtract(label, 'signals', 'Array(String)') AS signals,
    JSONExtractBool(label, 'was_escalated') AS was_escalated,
    JSONExtractString(raw, 'body', 'case', 'rule') AS rule
FROM decision_rows ARRAY JOIN JSONExtractArrayRaw(raw, 'body', 'tasks') AS label
WHERE type IN ('decision.case_decided', 'decision.case_labelled') AND version = 1
    AND (entity, revision) NOT IN (
        SELECT entity, JSONExtractUInt(raw, 'body', 'undoes') FROM decision_rows
        WHERE type = 'decision.case_undone')
ORDER BY sequence DESC LIMIT 1 BY task_id, reviewer;
