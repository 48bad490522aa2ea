-- Events and content are stored as they arrived. Each *_feed view derives a *_rows table from the
-- events. Redelivery repeats rows until they merge, so read through the views that say FINAL.

CREATE TABLE IF NOT EXISTS events (
    raw String CODEC(ZSTD(1)),
    id String DEFAULT JSONExtractString(raw, 'id'),
    version UInt32 DEFAULT JSONExtractUInt(raw, 'version'),
    time DateTime64(3, 'UTC') DEFAULT parseDateTime64BestEffort(JSONExtractString(raw, 'time'), 3, 'UTC'),
    ingested_at DateTime64(3, 'UTC') DEFAULT now64(3),
    type LowCardinality(String) DEFAULT JSONExtractString(raw, 'type'),
    task_id String DEFAULT JSONExtractString(raw, 'body', 'task_id'),
    subject String DEFAULT JSONExtractString(raw, 'body', 'subject'),
    INDEX by_task task_id TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX by_arrival ingested_at TYPE minmax GRANULARITY 1
) ENGINE = ReplacingMergeTree PARTITION BY toYYYYMM(time) ORDER BY (time, id)
SETTINGS old_parts_lifetime = 10, cleanup_delay_period = 10, max_cleanup_delay_period = 60;

CREATE TABLE IF NOT EXISTS content (
    raw String CODEC(ZSTD(1)),
    id String DEFAULT JSONExtractString(raw, 'id'),
    version UInt32 DEFAULT JSONExtractUInt(raw, 'version'),
    time DateTime64(3, 'UTC') DEFAULT parseDateTime64BestEffort(JSONExtractString(raw, 'time'), 3, 'UTC'),
    ingested_at DateTime64(3, 'UTC') DEFAULT now64(3),
    kind LowCardinality(String) DEFAULT JSONExtractString(raw, 'kind'),
    owner_id String DEFAULT JSONExtractString(raw, 'owner_id'),
    subject String DEFAULT JSONExtractString(raw, 'subject')
) ENGINE = ReplacingMergeTree PARTITION BY toYYYYMM(time) ORDER BY (owner_id, id)
SETTINGS old_parts_lifetime = 10, cleanup_delay_period = 10, max_cleanup_delay_period = 60,
    index_granularity = 256;

CREATE TABLE IF NOT EXISTS dead_letters (
    id String,
    topic LowCardinality(String),
    origin String,
    reason String,
    payload_base64 String CODEC(ZSTD(1)),
    ingested_at DateTime64(3, 'UTC') DEFAULT now64(3)
) ENGINE = ReplacingMergeTree PARTITION BY toYYYYMM(ingested_at) ORDER BY id
SETTINGS old_parts_lifetime = 10, cleanup_delay_period = 10, max_cleanup_delay_period = 60;

CREATE TABLE IF NOT EXISTS task_rows (
    stopped_at DateTime64(3, 'UTC'),
    ingested_at DateTime64(3, 'UTC'),
    retracted Bool,
    task_id String,
    conversation_id String,
    agent LowCardinality(String),
    category LowCardinality(Nullable(String)),
    kind LowCardinality(String),
    parent_task_id Nullable(String),
    release LowCardinality(Nullable(String)),
    model LowCardinality(Nullable(String)),
    requested_model LowCardinality(Nullable(String)),
    subject Nullable(String),
    via LowCardinality(String),
    revision UInt32,
    dated Bool,
    turn UInt32,
    source Nullable(String),
    ending LowCardinality(String),
    refusal LowCardinality(String),
    delayed_refusal Bool,
    write_before_refusal Bool,
    alternative_offered Bool,
    stop_reason LowCardinality(Nullable(String)),
    evidence_status LowCardinality(String),
    claim_step Nullable(UInt32),
    evidence_step Nullable(UInt32),
    calls UInt32,
    tool_calls UInt32,
    tool_errors UInt32,
    effective_actions UInt32,
    context_tokens Nullable(UInt32),
    context_tokens_estimate UInt32,
    phase Nullable(String),
    remaining_items Nullable(UInt32),
    alternative_paths Nullable(UInt32),
    approaches Array(Tuple(approach UInt32, state String, step UInt32)),
    findings Array(Tuple(kind String, step UInt32)),
    uncertain Bool,
    review_triggered Bool,
    review_rules Array(String),
    signal_versions Map(String, UInt32),
    outcome LowCardinality(Nullable(String)),
    policy_rules Array(String),
    risk LowCardinality(Nullable(String)),
    content_kept Bool,
    keep_probability Float64,
    trace_id Nullable(String),
    span_id Nullable(String),
    INDEX by_task task_id TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX by_arrival ingested_at TYPE minmax GRANULARITY 1
) ENGINE = ReplacingMergeTree(revision) PARTITION BY toYYYYMM(stopped_at)
ORDER BY (stopped_at, task_id)
SETTINGS old_parts_lifetime = 10, cleanup_delay_period = 10, max_cleanup_delay_period = 60;

CREATE MATERIALIZED VIEW IF NOT EXISTS task_feed TO task_rows AS
WITH JSONExtract(raw, 'body', 'Tuple(
        task_id String, conversation_id String, agent String, category Nullable(String),
        kind String, parent_task_id Nullable(String), release Nullable(String),
        model Nullable(String), requested_model Nullable(String), subject Nullable(String),
        via String, revision UInt32, dated Bool, turn UInt32, source Nullable(String),
        ending String, refusal String, delayed_refusal Bool, write_before_refusal Bool,
        alternative_offered Bool, stop_reason Nullable(String), evidence_status String,
        claim_step Nullable(UInt32), evidence_step Nullable(UInt32), calls UInt32,
        tool_calls UInt32, tool_errors UInt32, effective_actions UInt32,
        context_tokens Nullable(UInt32), context_tokens_estimate UInt32,
        phase Nullable(String), remaining_items Nullable(UInt32),
        alternative_paths Nullable(UInt32),
        approaches Array(Tuple(approach UInt32, state String, step UInt32)),
        findings Array(Tuple(kind String, step UInt32)), uncertain Bool,
        review_triggered Bool, review_rules Array(String),
        signal_versions Map(String, UInt32), outcome Nullable(String),
        policy_rules Array(String), risk Nullable(String), content_kept Bool,
        keep_probability Float64, trace_id Nullable(String), span_id Nullable(String)
    )') AS body
SELECT
        time AS stopped_at, ingested_at, type = 'task_retracted' AS retracted,
        body.task_id AS task_id, body.conversation_id AS conversation_id,
        body.agent AS agent, body.category AS category, body.kind AS kind,
        body.parent_task_id AS parent_task_id, body.release AS release, body.model AS model,
        body.requested_model AS requested_model, body.subject AS subject, body.via AS via,
        body.revision AS revision, body.dated AS dated, body.turn AS turn,
        body.source AS source, body.ending AS ending, body.refusal AS refusal,
        body.delayed_refusal AS delayed_refusal,
        body.write_before_refusal AS write_before_refusal,
        body.alternative_offered AS alternative_offered, body.stop_reason AS stop_reason,
        body.evidence_status AS evidence_status, body.claim_step AS claim_step,
        body.evidence_step AS evidence_step, body.calls AS calls,
        body.tool_calls AS tool_calls, body.tool_errors AS tool_errors,
        body.effective_actions AS effective_actions, body.context_tokens AS context_tokens,
        body.context_tokens_estimate AS context_tokens_estimate, body.phase AS phase,
        body.remaining_items AS remaining_items,
        body.alternative_paths AS alternative_paths, body.approaches AS approaches,
        body.findings AS findings, body.uncertain AS uncertain,
        body.review_triggered AS review_triggered, body.review_rules AS review_rules,
        body.signal_versions AS signal_versions, body.outcome AS outcome,
        body.policy_rules AS policy_rules, body.risk AS risk,
        body.content_kept AS content_kept, body.keep_probability AS keep_probability,
        body.trace_id AS trace_id, body.span_id AS span_id
FROM events
WHERE type IN ('task_stop', 'task_retracted') AND version = 1;

CREATE VIEW IF NOT EXISTS tasks AS
SELECT * EXCEPT (retracted) FROM task_rows FINAL WHERE NOT retracted;

CREATE TABLE IF NOT EXISTS call_rows (
    time DateTime64(3, 'UTC'),
    id String,
    ingested_at DateTime64(3, 'UTC'),
    task_id String,
    agent LowCardinality(String),
    model LowCardinality(Nullable(String)),
    subject Nullable(String),
    step UInt32,
    finish LowCardinality(Nullable(String)),
    input_tokens Nullable(UInt32),
    output_tokens Nullable(UInt32),
    status Nullable(UInt32),
    duration_ms Nullable(UInt32),
    awaits Nullable(String),
    continues Nullable(String),
    INDEX by_arrival ingested_at TYPE minmax GRANULARITY 1
) ENGINE = ReplacingMergeTree PARTITION BY toYYYYMM(time) ORDER BY (time, id)
SETTINGS old_parts_lifetime = 10, cleanup_delay_period = 10, max_cleanup_delay_period = 60;

CREATE MATERIALIZED VIEW IF NOT EXISTS call_feed TO call_rows AS
WITH JSONExtract(raw, 'body', 'Tuple(
        task_id String, agent String, model Nullable(String), subject Nullable(String),
        step UInt32, finish Nullable(String), input_tokens Nullable(UInt32),
        output_tokens Nullable(UInt32), status Nullable(UInt32),
        duration_ms Nullable(UInt32), awaits Nullable(String), continues Nullable(String)
    )') AS body
SELECT
        time, id, ingested_at, body.task_id AS task_id, body.agent AS agent,
        body.model AS model, body.subject AS subject, body.step AS step,
        body.finish AS finish, body.input_tokens AS input_tokens,
        body.output_tokens AS output_tokens, body.status AS status,
        body.duration_ms AS duration_ms, body.awaits AS awaits, body.continues AS continues
FROM events
WHERE type = 'model_call' AND version = 1;

CREATE VIEW IF NOT EXISTS calls AS SELECT * FROM call_rows FINAL;

CREATE TABLE IF NOT EXISTS report_rows (
    time DateTime64(3, 'UTC'),
    id String,
    ingested_at DateTime64(3, 'UTC'),
    task_id String,
    rubric_passed Nullable(UInt32),
    rubric_total Nullable(UInt32),
    risk LowCardinality(Nullable(String)),
    feedback LowCardinality(Nullable(String))
) ENGINE = ReplacingMergeTree PARTITION BY toYYYYMM(time) ORDER BY (time, id)
SETTINGS old_parts_lifetime = 10, cleanup_delay_period = 10, max_cleanup_delay_period = 60;

CREATE MATERIALIZED VIEW IF NOT EXISTS report_feed TO report_rows AS
WITH JSONExtract(raw, 'body', 'Tuple(
        task_id String, rubric_passed Nullable(UInt32), rubric_total Nullable(UInt32),
        risk Nullable(String), feedback Nullable(String)
    )') AS body
SELECT
        time, id, ingested_at, body.task_id AS task_id, body.rubric_passed AS rubric_passed,
        body.rubric_total AS rubric_total, body.risk AS risk, body.feedback AS feedback
FROM events
WHERE type = 'task_report' AND version = 1;

-- The latest word on each field of each task. argMax passes over nulls.
CREATE VIEW IF NOT EXISTS task_reports AS
SELECT task_id,
    argMax(rubric_passed, time) AS rubric_passed, argMax(rubric_total, time) AS rubric_total,
    argMax(risk, time) AS reported_risk, argMax(feedback, time) AS feedback
FROM report_rows GROUP BY task_id;

-- How far the search for abandoned tasks has come. Without it the search starts over.
CREATE TABLE IF NOT EXISTS sweeps (swept_at DateTime64(3, 'UTC'))
ENGINE = ReplacingMergeTree(swept_at) ORDER BY tuple()
SETTINGS old_parts_lifetime = 10, allow_suspicious_primary_key = 1;
