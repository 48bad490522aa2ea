"""Which tasks a listing or a rate covers."""

from typing import Annotated, Any

from pydantic import Field, StringConstraints

from governance.core.operation import Request
from governance.core.task_lookup import redactor_of
from sidecar.errors import InputError
from sidecar.events.observations import LOST_ENDING
from sidecar.ids import conversation_key
from sidecar.rates import RATES, REPORTED, bucket_names, bucket_sql
from sidecar.settings import Settings
from sidecar.times import Moment
from sidecar.vocabulary import Ending, Evidence, Outcome, StopReason, TaskKind

HAS_LOST_ENDING = f"mapContains(signal_versions, '{LOST_ENDING}')"
MAIN_OR_WORKER = (
    "(kind = 'main' OR kind = 'subagent'"
    " AND agent NOT IN (SELECT DISTINCT agent FROM task_rows WHERE kind = 'main'))"
)
"""A subagent that goes by its parent's name would count that agent's requests twice."""

CauseId = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, min_length=1)]
"""Never empty, since every id starts with the empty string."""

_OF_CAUSE = "arrayExists(id -> ifNull(startsWith(cause_id, id), 0), {cause:Array(String)})"
_OF_CONVERSATION = """(conversation_id IN {conversation_id:Array(String)} OR task_id IN (
    SELECT task_id FROM call_rows
    WHERE conversation_key != '' AND conversation_key IN {conversation_id:Array(String)}))"""
_COLUMNS = (
    "agent",
    "model",
    "release",
    "category",
    "conversation_id",
    "kind",
    "ending",
    "stop_reason",
    "evidence_status",
    "outcome",
)


class TaskFilter(Request):
    """A task must meet every field that is given, and any one value of a list."""

    since: Moment | None = Field(None, description="ISO 8601, or an age such as `7d`.")
    until: Moment | None = None
    agent: list[str] = []
    model: list[str] = []
    release: list[str] = []
    category: list[str] = []
    conversation_id: list[str] = Field([], description="Its id, or its name.")
    context_bucket: list[str] = []
    kind: list[TaskKind] = []
    ending: list[Ending] = []
    stop_reason: list[StopReason] = []
    evidence_status: list[Evidence] = []
    outcome: list[Outcome] = []
    finding: list[str] = []
    cause: list[CauseId] = Field([], description="A cause's id, or the start of one.")
    counted_in: str | None = Field(None, description="A rate's name: only the tasks that hit it.")
    review_triggered: bool | None = None
    content_kept: bool | None = None

    def where(self, settings: Settings, *, is_rated: bool = False) -> tuple[str, dict[str, Any]]:
        """A condition on the `tasks` view, and its parameters.

        Without `kind`, a rate, its hits and a cause cover main tasks and the workers in `agent`.
        """
        bucket = bucket_sql(settings.context_buckets)
        conditions = {
            "since": "stopped_at >= {since:DateTime64(6, 'UTC')}",
            "until": "stopped_at < {until:DateTime64(6, 'UTC')}",
            "context_bucket": bucket + " IN {context_bucket:Array(String)}",
            "finding": "hasAny(findings.kind, {finding:Array(String)})",
            "cause": _OF_CAUSE,
            "review_triggered": "review_triggered = {review_triggered:Bool}",
            "content_kept": "content_kept = {content_kept:Bool}",
        } | {column: f"{column} IN {{{column}:Array(String)}}" for column in _COLUMNS}
        given = {
            name: [str(each) for each in value] if isinstance(value, list) else value
            for name in conditions
            if (value := getattr(self, name)) not in (None, [])
        }
        if self.conversation_id:
            redactor = redactor_of(settings)
            keys = [conversation_key(redactor, name) for name in self.conversation_id if redactor]
            given["conversation_id"], conditions["conversation_id"] = (
                self.conversation_id + keys,
                _OF_CONVERSATION,
            )
        clauses = [conditions[name] for name in given]
        check_names("context bucket", self.context_bucket, bucket_names(settings.context_buckets))
        if self.counted_in:
            check_names("rate", [self.counted_in], [*RATES, *REPORTED])
            clauses.append(_hit(self.counted_in))
        if (is_rated or self.counted_in or self.cause) and not self.kind:
            clauses.append(MAIN_OR_WORKER if self.agent else "kind = 'main'")
        return " AND ".join(clauses) or "1", given


def _hit(rate: str) -> str:
    if rate in RATES:
        return RATES[rate].hit.sql
    return f"task_id IN (SELECT task_id FROM task_reports WHERE {REPORTED[rate].hit.sql})"


def check_names(what: str, given: list[str], known: list[str]) -> None:
    for name in given:
        if name not in known:
            raise InputError(f"unknown {what} {name!r}. Choose from: {', '.join(known)}")
