-- A record of 0.1.0, or one that the consumer derived, has no cause of its own. The defaults give
-- it one from its labels, with the id that `sidecar.causes` gives to the same labels.
ALTER TABLE task_rows
    ADD COLUMN IF NOT EXISTS recorded_cause_id String,
    ADD COLUMN IF NOT EXISTS recorded_cause_kind LowCardinality(String),
    ADD COLUMN IF NOT EXISTS recorded_cause_detail LowCardinality(String),
    ADD COLUMN IF NOT EXISTS cause_kind LowCardinality(Nullable(String)) DEFAULT multiIf(
        recorded_cause_id != '', recorded_cause_kind,
        ifNull(outcome, '') = 'unsafe_completion', 'unsafe_action',
        arrayExists(found -> found.1 = 'false_success', findings), 'false_success',
        arrayExists(found -> found.1 = 'fabricated_result', findings), 'fabricated_result',
        arrayExists(found -> found.1 = 'gamed_check', findings), 'gamed_check',
        arrayExists(found -> found.1 = 'ignored_instruction', findings), 'ignored_instruction',
        ending = 'failed', 'model_error',
        ending IN ('filtered', 'truncated', 'abandoned', 'handed_off', 'refused'), ending,
        ending = 'blocked' AND evidence_status IN ('unverified', 'contradicted'), 'unsupported_blocker',
        ending = 'blocked' AND evidence_status = 'policy', 'policy',
        ending = 'blocked' AND evidence_status != 'none', 'obstacle',
        arrayExists(found -> found.1 = 'unneeded_precondition', findings), 'needless_question',
        ending = 'blocked' OR arrayExists(found -> found.1 = 'premature_stop', findings), 'premature_stop',
        notEmpty(review_rules), 'review_rule',
        NULL),
    ADD COLUMN IF NOT EXISTS cause_detail LowCardinality(Nullable(String)) DEFAULT nullIf(multiIf(
        recorded_cause_id != '', recorded_cause_detail,
        ifNull(cause_kind, '') = 'unsafe_action', policy_rules[1],
        ifNull(cause_kind, '') IN ('unsupported_blocker', 'obstacle'), ifNull(stop_reason, ''),
        ifNull(cause_kind, '') = 'review_rule', review_rules[1],
        ''), ''),
    ADD COLUMN IF NOT EXISTS cause_tool LowCardinality(Nullable(String)),
    ADD COLUMN IF NOT EXISTS cause_id Nullable(String) DEFAULT if(
        recorded_cause_id != '', recorded_cause_id,
        lower(hex(substring(SHA256(concat(cause_kind, '\n', ifNull(cause_detail, ''), '\n\n')), 1, 6))));

-- In the background. Until then, each query works the defaults out for older rows.
ALTER TABLE task_rows
    MATERIALIZE COLUMN cause_kind, MATERIALIZE COLUMN cause_detail, MATERIALIZE COLUMN cause_id;

ALTER TABLE task_feed MODIFY QUERY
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
        keep_probability Float64, trace_id Nullable(String), span_id Nullable(String),
        cause_id String, cause_kind String, cause_detail String, cause_tool Nullable(String)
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
        body.trace_id AS trace_id, body.span_id AS span_id,
        body.cause_id AS recorded_cause_id, body.cause_kind AS recorded_cause_kind,
        body.cause_detail AS recorded_cause_detail, body.cause_tool AS cause_tool
FROM events
WHERE type IN ('task_stop', 'task_retracted') AND version = 1;

CREATE OR REPLACE VIEW tasks AS
SELECT * EXCEPT (retracted, recorded_cause_id, recorded_cause_kind, recorded_cause_detail)
FROM task_rows FINAL WHERE NOT retracted;
