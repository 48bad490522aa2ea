"""Finds the agents whose rates say little: their tasks are mostly unjudged, or never stop."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from governance.core.service import Service
from governance.features.tasks.filters import HAS_LOST_ENDING, TaskFilter
from governance.features.tasks.reports import report_warnings
from sidecar.capture.warnings import CaptureWarning, WarningLog, counter_warnings
from sidecar.delivery.recent_counts import WINDOW_SECONDS

_MAX_AGENTS = 100
_MIN_TASKS = 3
"""Fewer abandoned tasks, or side calls, are no sign of a wrong setting."""
_IDLE_SECONDS = 60
_RECENT = f"ingested_at > now() - {WINDOW_SECONDS}"
_ENDINGS = f"""
SELECT agent, count() AS total, max(ingested_at) AS last_at,
    countIf(kind = 'auxiliary') AS side_calls,
    countIf(kind != 'auxiliary' AND ending = 'abandoned') AS abandoned,
    countIf(kind != 'auxiliary' AND ending = 'unknown' AND NOT {HAS_LOST_ENDING}) AS unknown,
    countIf({HAS_LOST_ENDING}) AS lost,
    anyIf(via, ending = 'unknown') AS unknown_via
FROM tasks WHERE {{where}} GROUP BY agent
HAVING lost OR side_calls = total OR 2 * greatest(abandoned, unknown) > total - side_calls
ORDER BY total DESC LIMIT {_MAX_AGENTS}
"""
# Not FINAL: a repeated row changes none of these.
_UNSTOPPED = f"""
SELECT agent, sum(its_calls) AS calls, max(its_last) AS last_at
FROM (
    SELECT agent, uniqExact(id) AS its_calls, max(time) AS its_time, max(ingested_at) AS its_last
    FROM call_rows
    WHERE {_RECENT} AND agent NOT IN (SELECT agent FROM task_rows WHERE {_RECENT})
    GROUP BY agent, task_id
)
GROUP BY agent HAVING countIf(its_time < now() - {_IDLE_SECONDS}) >= 2
ORDER BY calls DESC LIMIT {_MAX_AGENTS}
"""

_FINISHING_TOOL = (
    "most likely as the agent ends on a tool call.",
    "Add that tool to finishing_tools under [signals] (SIDECAR_SIGNALS_FINISHING_TOOLS).",
)
_LOST_CALLS = (
    "as the sidecar lost calls, or restarted, while they ran.",
    "`sidecar status` beside the agent names the losses and their remedies.",
)
_UNREAD_REPLY = (
    "most likely as the last reply was empty, or came from a background call.",
    "See one with `sidecar tasks --ending unknown`. Stream background calls, or turn them off.",
)
_UNKNOWN_CAUSES = {
    "otlp": (
        "most likely as the spans hold no messages.",
        "In the agent, set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT, or the switch that"
        " docs/opentelemetry.md names for its instrumentation.",
    ),
    "file": (
        "most likely as the log holds no text of the replies.",
        "Export it with its messages. `sidecar tasks --ending unknown` shows what was read.",
    ),
    "sdk": (
        "most likely as no model call was recorded inside the task.",
        "Pass the client through `sidecar.wrap`, or give the messages to `task.record`.",
    ),
}


def find_warnings(service: Service, among: TaskFilter | None = None) -> list[CaptureWarning]:
    """About the last day. With a filter, endings are those of its tasks, however old."""
    agents = among.agent if among else []
    found = [*counter_warnings(service.spool.recent_counts()), *_in_store(service, among)]
    return [each for each in found if not agents or each.agent in (None, *agents)]


def _in_store(service: Service, among: TaskFilter | None = None) -> Iterator[CaptureWarning]:
    where, parameters = among.where(service.settings) if among else (_RECENT, {})
    for row in service.store.rows(_ENDINGS.format(where=where), **parameters):
        tasks = row["total"] - row["side_calls"]
        if row["lost"]:
            said = f"{row['lost']:,} of {row['total']:,} tasks ended as unknown"
            yield _warning("lost_endings", row, row["lost"], said, *_LOST_CALLS)
        if 2 * row["unknown"] > tasks:
            causes = _UNKNOWN_CAUSES.get(row["unknown_via"], _UNREAD_REPLY)
            said = f"{row['unknown']:,} of {tasks:,} tasks ended as unknown"
            yield _warning("mostly_unknown", row, row["unknown"], said, *causes)
        elif row["abandoned"] >= _MIN_TASKS and 2 * row["abandoned"] > tasks:
            said = f"{row['abandoned']:,} of {tasks:,} tasks ended as abandoned"
            yield _warning("mostly_abandoned", row, row["abandoned"], said, *_FINISHING_TOOL)
        elif not tasks and row["total"] >= _MIN_TASKS and not (among and among.kind):
            said = f"all {row['total']:,} tasks are side calls, which rates leave out"
            cause = "most likely as its main calls go elsewhere, or its job is titles or summaries."
            fix = "Point its main model at the sidecar too, or use `rates --kind auxiliary`."
            yield _warning("only_side_calls", row, row["total"], said, cause, fix)
    yield from report_warnings(service.store)
    for row in service.store.rows(_UNSTOPPED):
        said = f"{row['calls']:,} calls arrived and no task has stopped"
        yield _warning("no_task_stopped", row, row["calls"], said, *_FINISHING_TOOL)


def _warning(
    reason: str, row: dict[str, Any], count: int, said: str, cause: str, fix: str
) -> CaptureWarning:
    facts = {"agent": row["agent"], "last_at": row["last_at"], "count": count}
    return CaptureWarning(reason=reason, detail=f"{said}, {cause}", fix=fix, **facts)


class StoreWarningLog:
    """The agent's port logs the warnings that come from counters."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._log = WarningLog(since=datetime.now(UTC))

    def write(self) -> None:
        self._log.write(_in_store(self._service))
