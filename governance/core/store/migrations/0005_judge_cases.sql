-- What the judge found in a task that the signals didn't send to review. Its detail keeps these
-- cases apart from the signals' own.
CREATE MATERIALIZED VIEW IF NOT EXISTS judge_feed TO flag_rows AS
WITH JSONExtract(raw, 'body', 'Tuple(
        agent String, category String, revision UInt32, review_rules Array(String)
    )') AS body
SELECT
    lower(hex(substring(SHA256(toJSONString([source, agent, category, rule, detail])), 1, 12))) AS case_id,
    task_id, body.revision AS revision, time, ingested_at, 'escalation' AS source,
    body.agent AS agent, body.category AS category, body.review_rules[1] AS rule,
    'judge' AS detail, true AS content_kept
FROM events
WHERE type = 'judge_verdict' AND version = 1 AND rule != '';
