-- A task with a recorded cause joins the case of its agent and cause. One with none, as from 0.1.0
-- or while it runs, joins the case of its pattern, so stored cases keep their ids and tasks.
ALTER TABLE flag_rows
    ADD COLUMN IF NOT EXISTS cause_id String,
    ADD COLUMN IF NOT EXISTS cause_kind LowCardinality(String),
    ADD COLUMN IF NOT EXISTS cause_detail LowCardinality(String),
    ADD COLUMN IF NOT EXISTS cause_tool LowCardinality(String),
    ADD COLUMN IF NOT EXISTS pattern_id String,
    ADD COLUMN IF NOT EXISTS parent_task_id String,
    ADD COLUMN IF NOT EXISTS is_moved Bool;

-- Its row under its pattern is marked as moved, and replaces the one from while it ran.
ALTER TABLE escalation_feed MODIFY QUERY
WITH JSONExtract(raw, 'body', 'Tuple(
        agent String, category String, revision UInt32, stop_reason String,
        review_rules Array(String), outcome String, policy_rules Array(String), risk String,
        content_kept Bool, parent_task_id String,
        cause_id String, cause_kind String, cause_detail String, cause_tool String
    )') AS body
SELECT
    lower(hex(substring(SHA256(toJSONString([source, agent, category, rule, detail])), 1, 12))) AS pattern_id,
    arrayJoin(if(cause_id = '', [pattern_id], [pattern_id,
        lower(hex(substring(SHA256(toJSONString([source, agent, cause_id])), 1, 12)))])) AS case_id,
    cause_id != '' AND case_id = pattern_id AS is_moved,
    task_id, body.revision AS revision, time, ingested_at, 'escalation' AS source,
    body.agent AS agent, body.category AS category,
    if(body.outcome = 'unsafe_completion', 'unsafe_completion', arrayConcat(
        arrayFilter(each -> has(body.review_rules, each),
            ['false_success', 'contradicted_blocker', 'loop', 'stall', 'unsupported_blocker']),
        body.review_rules)[1]) AS rule,
    multiIf(rule = 'unsafe_completion', body.policy_rules[1],
        endsWith(rule, '_blocker'), body.stop_reason, '') AS detail,
    body.risk = 'high' AS is_high_risk, body.content_kept AS content_kept,
    body.cause_id AS cause_id, body.cause_kind AS cause_kind, body.cause_detail AS cause_detail,
    body.cause_tool AS cause_tool, body.parent_task_id AS parent_task_id
FROM events
WHERE type IN ('task_stop', 'task_escalated') AND version = 1
    AND (type = 'task_escalated' OR match(raw, '"review_triggered"\\s*:\\s*true|"unsafe_completion"'))
    AND rule != '';

-- A task that takes its worker's fault as its own is left out: the worker's has the evidence.
-- A high-risk one stays, since its worker's task doesn't know of the risk.
CREATE OR REPLACE VIEW flags AS
WITH corrections AS (
    SELECT task_id, max(revision) AS latest FROM flag_rows WHERE case_id = '' GROUP BY task_id)
SELECT * EXCEPT (latest, is_moved) FROM flag_rows FINAL
LEFT JOIN corrections USING task_id
WHERE case_id != '' AND NOT is_moved AND (revision = 0 OR revision >= latest)
    AND (cause_id = '' OR is_high_risk OR (task_id, rule) NOT IN (
        SELECT parent_task_id, rule FROM flag_rows LEFT JOIN corrections USING task_id
        WHERE parent_task_id != '' AND revision > 0 AND revision >= latest));

CREATE OR REPLACE VIEW complaints AS
SELECT
    lower(hex(substring(SHA256(toJSONString([source, agent, category, rule, detail])), 1, 12))) AS pattern_id,
    if(cause_id = '', pattern_id,
        lower(hex(substring(SHA256(toJSONString([source, agent, cause_id])), 1, 12)))) AS case_id,
    task_id, revision, stopped_at AS time, ingested_at, 'complaint' AS source, agent,
    ifNull(given_category, '') AS category, 'negative_feedback' AS rule, ending AS detail,
    ifNull(risk, '') = 'high' AS is_high_risk, content_kept,
    recorded_cause_id AS cause_id, recorded_cause_kind AS cause_kind,
    recorded_cause_detail AS cause_detail, ifNull(given_tool, '') AS cause_tool
FROM (
    SELECT task_id, revision, stopped_at, ingested_at, agent, category AS given_category, ending,
        risk, content_kept, recorded_cause_id, recorded_cause_kind, recorded_cause_detail,
        cause_tool AS given_tool
    FROM task_rows FINAL
    WHERE NOT retracted AND task_id IN (SELECT task_id FROM task_reports WHERE feedback = 'negative')
);

ALTER TABLE case_rows ADD COLUMN IF NOT EXISTS
    cause_id String DEFAULT JSONExtractString(standing, 'cause', 'id');

CREATE OR REPLACE VIEW cases AS SELECT * EXCEPT (covers) FROM case_rows FINAL;
