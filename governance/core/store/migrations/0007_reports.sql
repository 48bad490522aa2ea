-- Transcripts outside the random sample, which wait here in case a complaint names them. A day's
-- partition expires whole, and is never merged with content that stays.
CREATE TABLE IF NOT EXISTS held_content (
    raw String CODEC(ZSTD(1)),
    id String DEFAULT JSONExtractString(raw, 'id'),
    version UInt32 DEFAULT JSONExtractUInt(raw, 'version'),
    time DateTime64(3, 'UTC') DEFAULT parseDateTime64BestEffort(JSONExtractString(raw, 'time'), 3, 'UTC'),
    ingested_at DateTime64(3, 'UTC') DEFAULT now64(3),
    kind LowCardinality(String) DEFAULT JSONExtractString(raw, 'kind'),
    owner_id String DEFAULT JSONExtractString(raw, 'owner_id'),
    subject String DEFAULT JSONExtractString(raw, 'subject')
) ENGINE = ReplacingMergeTree PARTITION BY toYYYYMMDD(ingested_at) ORDER BY (owner_id, id)
TTL toDateTime(ingested_at) + toIntervalHour(24)
SETTINGS old_parts_lifetime = 10, cleanup_delay_period = 10, max_cleanup_delay_period = 60,
    index_granularity = 256, merge_with_ttl_timeout = 3600;

CREATE VIEW IF NOT EXISTS all_content AS
SELECT raw, id, version, time, kind, owner_id, subject, false AS held FROM content FINAL
UNION ALL
SELECT raw, id, version, time, kind, owner_id, subject, true AS held FROM held_content FINAL;

ALTER TABLE call_rows
    ADD COLUMN IF NOT EXISTS response_key String, ADD COLUMN IF NOT EXISTS conversation_key String;

ALTER TABLE call_rows ADD INDEX IF NOT EXISTS by_response response_key TYPE bloom_filter(0.001) GRANULARITY 1;

ALTER TABLE call_rows ADD INDEX IF NOT EXISTS by_task task_id TYPE bloom_filter(0.001) GRANULARITY 1;

-- Changed in place, so that no event that arrives meanwhile is missed.
ALTER TABLE call_feed MODIFY QUERY
WITH JSONExtract(raw, 'body', 'Tuple(
        task_id String, agent String, model Nullable(String), subject Nullable(String),
        step UInt32, finish Nullable(String), input_tokens Nullable(UInt32),
        output_tokens Nullable(UInt32), status Nullable(UInt32),
        duration_ms Nullable(UInt32), awaits Nullable(String), continues Nullable(String),
        response_key String, conversation_key String
    )') AS body
SELECT
        time, id, ingested_at, body.task_id AS task_id, body.agent AS agent,
        body.model AS model, body.subject AS subject, body.step AS step,
        body.finish AS finish, body.input_tokens AS input_tokens,
        body.output_tokens AS output_tokens, body.status AS status,
        body.duration_ms AS duration_ms, body.awaits AS awaits, body.continues AS continues,
        body.response_key AS response_key, body.conversation_key AS conversation_key
FROM events
WHERE type = 'model_call' AND version = 1;

ALTER TABLE report_rows
    ADD COLUMN IF NOT EXISTS outcome LowCardinality(Nullable(String)),
    ADD COLUMN IF NOT EXISTS comment_id String,
    ADD COLUMN IF NOT EXISTS response_key String,
    ADD COLUMN IF NOT EXISTS conversation_key String,
    ADD COLUMN IF NOT EXISTS given_id String,
    ADD COLUMN IF NOT EXISTS replaces String;

ALTER TABLE report_feed MODIFY QUERY
WITH JSONExtract(raw, 'body', 'Tuple(
        task_id String, rubric_passed Nullable(UInt32), rubric_total Nullable(UInt32),
        risk Nullable(String), feedback Nullable(String), outcome Nullable(String),
        comment_id String, response_key String, conversation_key String, given_id String,
        replaces String
    )') AS body
SELECT
        time, id, ingested_at, body.task_id AS task_id, body.rubric_passed AS rubric_passed,
        body.rubric_total AS rubric_total, body.risk AS risk, body.feedback AS feedback,
        body.outcome AS outcome, body.comment_id AS comment_id,
        body.response_key AS response_key, body.conversation_key AS conversation_key,
        body.given_id AS given_id, body.replaces AS replaces
FROM events
WHERE type = 'task_report' AND version = 1;

-- A report that names its task by another id is replaced by a copy with the task's own.
CREATE VIEW IF NOT EXISTS current_reports AS
SELECT * FROM report_rows FINAL
WHERE id NOT IN (SELECT replaces FROM report_rows WHERE replaces != '');

CREATE OR REPLACE VIEW task_reports AS
SELECT task_id,
    argMax(rubric_passed, time) AS rubric_passed, argMax(rubric_total, time) AS rubric_total,
    argMax(risk, time) AS reported_risk, argMax(feedback, time) AS feedback,
    argMax(outcome, time) AS reported_outcome
FROM report_rows WHERE id NOT IN (SELECT replaces FROM report_rows WHERE replaces != '')
GROUP BY task_id;

-- A view keeps the columns that its `*` stood for when it was made.
CREATE OR REPLACE VIEW calls AS SELECT * FROM call_rows FINAL;
