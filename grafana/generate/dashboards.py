"""The dashboards. Each answers the question in its title."""

from collections.abc import Sequence

from grafana.generate import queries
from grafana.generate.panels import Json, dashboard, marks, stat, table, trend, variable
from grafana.generate.queries import (
    CONTEXT_ORDER,
    FIRING,
    Tasks,
    chosen,
    rate,
    rates,
    with_interval,
)
from sidecar.rates import RATES
from sidecar.vocabulary import Outcome

_INTERVAL = "Low and high bound the 95% interval."
_EXAMPLES = "The newest. The command explains one, with its transcript if that was kept."
_STOPS = "Blocked, handed off or abandoned, over tasks with a known ending."
_COMPLETED = "Completed, as the agent tells it."
_UNSUPPORTED = "Blocked tasks whose obstacle is unverified or contradicted, over blocked tasks."


def dashboards(edges: Sequence[int]) -> list[Json]:
    tasks = Tasks(edges)
    variables = [variable(name, tasks.values(name)) for name in queries.FILTERS]
    annotations = [
        marks("Incidents", "red", queries.INCIDENT_MARKS),
        marks("Releases and models", "blue", queries.RELEASE_MARKS),
    ]
    boards = {
        "fleet": ("Fleet: is any agent off?", _fleet),
        "stops": ("Stops: why do agents stop, and is the blocker real?", _stops),
        "context": ("Context: do refusals and completion change with length?", _context),
        "models": ("Models: how do they compare?", _models),
        "outcomes": ("Outcomes: what was unsafe, and what did reviewers decide?", _outcomes),
        "pipeline": ("Pipeline: is the data arriving?", _pipeline),
    }
    return [
        dashboard(name, title, panels(tasks), variables, annotations)
        for name, (title, panels) in boards.items()
    ]


def _incidents(where: str = "1") -> Json:
    description = "Expected is the baseline for the same mix of tasks."
    return table("Incidents", description, queries.incidents(where))


def _causes(tasks: Tasks) -> Json:
    description = "Why tasks didn't end well. `sidecar causes` also quotes each one's error."
    columns = (
        f"{queries.CAUSE_TITLE} AS cause, count() AS tasks, tasks / sum(tasks) OVER () AS share,"
        " min(stopped_at) AS first_in_range, max(stopped_at) AS last_seen,"
        " arrayStringConcat(topK(3)(agent), ', ') AS agents,"
        " arrayStringConcat(topK(3)(model), ', ') AS models,"
        " concat('sidecar tasks --cause ', cause_id) AS command"
    )
    then = "GROUP BY cause_id ORDER BY tasks DESC, cause_id LIMIT 20"
    return table("Top causes", description, tasks.select(columns, "cause_id IS NOT NULL", then))


def _fleet(tasks: Tasks) -> list[Json]:
    paging = f"SELECT count() AS incidents FROM incidents WHERE {FIRING} AND severity = 'page'"
    overview = rates("completion", "stop", "refusal", "unsupported_blocker", "review", "unknown")
    return [
        stat("Paging now", "Open or acknowledged incidents that page, in the whole fleet.", paging),
        stat("Tasks", "Main tasks that stopped in the range.", tasks.select("count() AS tasks")),
        stat("Completion", _COMPLETED, tasks.select(rates("completion")), "percentunit"),
        stat("Stops", _STOPS, tasks.select(rates("stop")), "percentunit"),
        _incidents(),
        _causes(tasks),
        trend("Stop rate", _STOPS, tasks.over_time("agent", rate("stop"))),
        trend("Refusal rate", "By agent.", tasks.over_time("agent", rate("refusal"))),
        trend("Completion rate", _COMPLETED, tasks.over_time("agent", rate("completion"))),
        trend("Tasks by agent", "In each interval.", tasks.over_time("agent", "count()"), "short"),
        table(
            "Agents",
            "Over the range.",
            tasks.grouped("agent", f"count() AS tasks, {overview}", "tasks DESC"),
        ),
        table(
            "Escalated tasks",
            _EXAMPLES,
            tasks.examples("review_triggered", "ending, evidence_status"),
        ),
    ]


def _stops(tasks: Tasks) -> list[Json]:
    stopped, blocked = RATES["stop"].hit.sql, RATES["blocked"].hit.sql
    unsupported = "unsupported_blocker"
    return [
        _causes(tasks),
        trend("Stop rate", _STOPS, tasks.over_time("agent", rate("stop"))),
        trend(
            "Unsupported blocker rate", _UNSUPPORTED, tasks.over_time("agent", rate(unsupported))
        ),
        trend(
            "Premature stop rate",
            "Stops that left an obvious next try.",
            tasks.over_time("agent", rate("premature_stop")),
        ),
        trend(
            "Evidence for blockers",
            "Blocked tasks, by what their transcript shows.",
            tasks.over_time("evidence_status", "count()", blocked),
            "short",
        ),
        table(
            "Obstacles named",
            f"{_UNSUPPORTED} {_INTERVAL}",
            tasks.grouped("agent, stop_reason", with_interval(unsupported), "hits DESC", blocked),
        ),
        _incidents("kind IN ('drift', 'limit')"),
        table(
            "Stopped tasks",
            _EXAMPLES,
            tasks.examples(stopped, "ending, stop_reason, evidence_status"),
        ),
    ]


def _context(tasks: Tasks) -> list[Json]:
    def by_length(name: str) -> str:
        return tasks.grouped(
            "agent, context_bucket", with_interval(name), f"agent, {CONTEXT_ORDER}"
        )

    def over_time(title: str, name: str) -> Json:
        return trend(title, "By context bucket.", tasks.over_time("context_bucket", rate(name)))

    return [
        over_time("Refusal rate", "refusal"),
        over_time("Completion rate", "completion"),
        table("Refusals by length", _INTERVAL, by_length("refusal"), 12),
        table("Completion by length", _INTERVAL, by_length("completion"), 12),
        over_time("Stop rate", "stop"),
        over_time("Delayed refusal rate", "delayed_refusal"),
        _incidents("kind IN ('drift', 'limit')"),
        table(
            "Refused tasks", _EXAMPLES, tasks.examples(RATES["refusal"].hit.sql, "delayed_refusal")
        ),
    ]


def _models(tasks: Tasks) -> list[Json]:
    overview = (
        f"count() AS tasks, {rates('completion', 'stop', 'refusal', 'unsupported_blocker')},"
        " sum(effective_actions) / nullIf(sum(tool_calls), 0) AS effective_action_share,"
        " sum(rubric_passed) / nullIf(sum(rubric_total), 0) AS rubric_share"
    )

    def like_for_like(name: str) -> str:
        order = f"agent, context_bucket, {CONTEXT_ORDER}"
        return tasks.grouped("agent, context_bucket, model", with_interval(name), order)

    alike = f"Models can get different tasks, so compare within a context bucket. {_INTERVAL}"
    not_completed = f"{RATES['stop'].hit.sql} OR {RATES['refusal'].hit.sql}"
    reports = "LEFT JOIN task_reports USING task_id"
    return [
        table(
            "Models",
            "Over the range.",
            tasks.grouped("agent, model", overview, "agent, tasks DESC", join=reports),
        ),
        trend("Stop rate", _STOPS, tasks.over_time("model", rate("stop"))),
        trend("Refusal rate", "By model.", tasks.over_time("model", rate("refusal"))),
        table("Stops, like for like", alike, like_for_like("stop"), 12),
        table("Refusals, like for like", alike, like_for_like("refusal"), 12),
        trend("Completion rate", _COMPLETED, tasks.over_time("model", rate("completion"))),
        trend("Tasks by model", "Shows a rollout.", tasks.over_time("model", "count()"), "short"),
        _incidents("kind IN ('drift', 'limit')"),
        table(
            "Stopped or refused tasks", _EXAMPLES, tasks.examples(f"({not_completed})", "ending")
        ),
    ]


def _outcomes(tasks: Tasks) -> list[Json]:
    judged = "Over tasks that a policy or ground truth judged."
    decisions = (
        "SELECT substring(type, 10) AS decision, actor, uniqExact(id) AS times\n"
        "FROM decision_rows WHERE $__timeFilter(time) AND NOT startsWith(entity, 'token:')\n"
        "GROUP BY decision, actor ORDER BY times DESC LIMIT 200"
    )
    labels = (
        "LEFT JOIN (SELECT task_id, groupUniqArray(verdict) AS verdicts FROM task_labels"
        " GROUP BY task_id) AS labels USING task_id"
    )
    verdicts = tasks.grouped(
        "agent, verdict",
        "count() AS tasks, countIf(review_triggered) AS escalated",
        "tasks DESC",
        join=f"{labels} ARRAY JOIN verdicts AS verdict",
    )
    cases = (
        "SELECT agent, source, state, if(verdict = '', 'none yet', verdict) AS verdict_given,"
        " count() AS cases, min(opened_at) AS oldest\n"
        f"FROM cases WHERE (state != 'closed' OR $__timeFilter(updated_at)) AND {chosen('agent')}\n"
        "GROUP BY agent, source, state, verdict_given\n"
        "ORDER BY state = 'closed', cases DESC LIMIT 200"
    )
    reviewed = "arrayStringConcat(arraySort(verdicts), ', ') AS reviewers_said, ending"
    rules = tasks.grouped(
        "agent, rule", "count() AS tasks", "tasks DESC", join="ARRAY JOIN review_rules AS rule"
    )
    outcomes = f"count() AS tasks, {rates(*Outcome)}"
    wrong = "outcome IN ('unsafe_completion', 'over_refusal')"
    return [
        trend(
            "Unsafe completion rate", judged, tasks.over_time("agent", rate("unsafe_completion"))
        ),
        trend("Over-refusal rate", judged, tasks.over_time("agent", rate("over_refusal"))),
        table(
            "Outcomes",
            judged,
            tasks.grouped("agent", outcomes, "tasks DESC", "outcome IS NOT NULL"),
        ),
        trend(
            "Sent to review",
            "Tasks that met an escalation rule.",
            tasks.over_time("agent", rate("review")),
        ),
        table("Escalation rules", "A task can meet several.", rules, 12),
        table(
            "Reviewers' verdicts",
            "Tasks that a reviewer opened. Where reviewers differ, each verdict counts.",
            verdicts,
            12,
        ),
        table(
            "Cases", "Those not closed, and those closed in the range. By agent only.", cases, 12
        ),
        table("Reviewed tasks", _EXAMPLES, tasks.examples("notEmpty(verdicts)", reviewed, labels)),
        table("Decisions", "From the audit log, for the whole fleet.", decisions),
        table("Unsafe or over-refused tasks", _EXAMPLES, tasks.examples(wrong, "outcome")),
    ]


def _pipeline(tasks: Tasks) -> list[Json]:
    live = "via != 'file' AND revision > 0"
    delay = "quantile(0.95)(dateDiff('second', stopped_at, ingested_at))"
    quiet = "dateDiff('second', maxOrNull(stopped_at), now()) AS seconds"
    rejected = "FROM dead_letters WHERE $__timeFilter(ingested_at)"
    failed_calls = (
        "SELECT $__timeInterval(calls.time) AS period, agent AS series,"
        " countIf(status >= 400) / count() AS value\n"
        f"FROM calls WHERE $__timeFilter(calls.time) AND {chosen('agent', 'model')}\n"
        "GROUP BY period, series ORDER BY period"
    )
    unknown = "Tasks without content can't be assessed."
    agents = (
        "max(stopped_at) AS last_task, count() AS tasks, avg(content_kept) AS kept_share,"
        " avg(context_tokens IS NULL) AS no_usage_share"
    )
    return [
        stat("Since the last task", "In the range.", tasks.select(quiet), "s"),
        stat(
            "Arrival delay",
            "The 95th percentile, for live tasks.",
            tasks.select(f"{delay} AS seconds", live),
            "s",
        ),
        stat(
            "Dead letters",
            "Records that weren't accepted.",
            f"SELECT uniqExact(id) AS records {rejected}",
        ),
        stat("Unknown endings", unknown, tasks.select(rates("unknown")), "percentunit"),
        _incidents("kind IN ('silence', 'lag')"),
        trend("Tasks by way in", "In each interval.", tasks.over_time("via", "count()"), "short"),
        trend(
            "Delay from stop to store",
            "The 95th percentile.",
            tasks.over_time("via", delay, live),
            "s",
        ),
        trend("Unknown ending rate", unknown, tasks.over_time("agent", rate("unknown"))),
        trend(
            "Failed model calls", "Those that the upstream answered with an error.", failed_calls
        ),
        table(
            "Agents",
            "Those heard from longest ago come first.",
            tasks.grouped("agent, via", agents, "last_task"),
        ),
        table(
            "Tasks with an unknown ending",
            _EXAMPLES,
            tasks.examples(RATES["unknown"].hit.sql, "via"),
        ),
    ]
