"""The API's operations on tasks, rates and the pipeline's state."""

import json
from datetime import UTC, datetime
from typing import Any

from pydantic import Field

from governance.core.errors import BadCursorError, NotFoundError, only_match
from governance.core.operation import Access, Answer, Caller, Page, PagedRequest, Request, operation
from governance.core.service import Service
from governance.core.store import Store
from governance.core.task_lookup import IdKind, Match, Sought, find_tasks, redactor_of
from governance.core.transcripts import read_transcripts
from governance.features.tasks.filters import TaskFilter
from governance.features.tasks.horizon import HorizonRequest, TurnRow, turn_rows
from governance.features.tasks.rates import RateRow, RatesRequest, rate_rows
from governance.features.tasks.reports import UnmatchedReport, task_comments, unmatched_reports
from governance.features.tasks.search import MAX_SEARCH_LENGTH, Search
from governance.features.tasks.transcript_access import record_view
from governance.features.tasks.usage import TaskRow, with_usage
from governance.features.tasks.warnings import find_warnings
from sidecar.capture.warnings import CaptureWarning
from sidecar.events import JudgeVerdict, TaskRecord
from sidecar.ids import TaskKeys
from sidecar.transcript import Transcript

_LISTED_ID = 8
_END_OF_TIME = datetime.max.replace(tzinfo=UTC)


class TasksRequest(TaskFilter, PagedRequest):
    search: str = Field(
        "",
        max_length=MAX_SEARCH_LENGTH,
        description="A phrase, `tool:NAME`, `model:NAME`, `agent:NAME` or `id:ID`."
        " The text of transcripts is searched only for a reviewer or an admin.",
    )


@operation("GET", "/tasks", Access.VIEWER)
def list_tasks(service: Service, caller: Caller, request: TasksRequest) -> Page[TaskRow]:
    """Task records with their tokens and duration, newest first."""
    where, parameters = request.where(service.settings)
    if request.search:
        with_text = caller.access.allows(Access.REVIEWER)
        search, redactor = Search.parse(request.search), redactor_of(service.settings)
        matches, sought = search.where(where, redactor, with_text=with_text)
        where, parameters = f"{where} AND {matches}", parameters | sought
    if request.cursor:
        time, _, parameters["last_id"] = request.cursor.partition(" ")
        try:
            parameters["last_time"] = datetime.fromisoformat(time)
        except ValueError:
            raise BadCursorError from None
        where += (
            " AND stopped_at <= {last_time:DateTime64(6, 'UTC')}"
            " AND (stopped_at < {last_time:DateTime64(6, 'UTC')} OR task_id < {last_id:String})"
        )
    rows = service.store.rows(
        f"SELECT * FROM tasks WHERE {where} ORDER BY stopped_at DESC, task_id DESC"
        f" LIMIT {request.limit + 1}",
        **parameters,
    )
    shown = rows[: request.limit]
    has_more = len(rows) > len(shown)
    return Page[TaskRow](
        rows=with_usage(service.store, [TaskRecord.model_validate(row) for row in shown]),
        next_cursor=f"{shown[-1]['stopped_at']} {shown[-1]['task_id']}" if has_more else None,
    )


class TaskRequest(Request):
    task_id: str = Field(
        min_length=1,
        description="A task's id or its start, a response id, a trace id or a conversation's name.",
    )


class TaskDetail(Answer):
    record: TaskRow
    found_by: IdKind = Field("task", description="What the id turned out to be.")
    transcript: Transcript | None = Field(description="Null when not kept, expired or erased.")
    is_incomplete: bool = Field(False, description="Part of the transcript is lost or late.")
    report: dict[str, Any] = Field(description="Rubric results, risk, feedback and true outcome.")
    comments: list[str] = []
    judge_verdicts: list[JudgeVerdict]
    judge_explanations: list[str]


@operation("GET", "/tasks/{task_id}", Access.REVIEWER)
def show_task(service: Service, caller: Caller, request: TaskRequest) -> TaskDetail:
    """One task in full, with its redacted transcript."""
    store = service.store
    match = _named_task(service, request.task_id)
    record = find_task(store, match.task_id)
    reports = store.rows(
        "SELECT * EXCEPT (task_id) FROM task_reports WHERE task_id = {id:String}", id=record.task_id
    )
    verdicts, explanations = judge_opinions(store, record.task_id)
    stored, comments = (
        read_transcripts(store, [record.task_id]),
        task_comments(store, record.task_id),
    )
    if stored.whole or comments:
        record_view(service, caller, record.task_id)
    return TaskDetail(
        record=with_usage(store, [record])[0],
        found_by=match.kind,
        transcript=stored.whole.get(record.task_id),
        is_incomplete=bool(stored.incomplete),
        comments=comments,
        report={name: value for row in reports for name, value in row.items() if value is not None},
        judge_verdicts=verdicts,
        judge_explanations=explanations,
    )


def _named_task(service: Service, given: str) -> Match:
    store, given = service.store, given.strip()
    if store.value("SELECT 1 FROM task_rows WHERE task_id = {id:String} LIMIT 1", id=given):
        return Match(given, "task")
    if len(given) >= _LISTED_ID:  # The commonest case, which spares searching every other kind.
        sql = "SELECT DISTINCT task_id FROM tasks WHERE startsWith(task_id, {id:String}) LIMIT 2"
        if len(rows := store.rows(sql, id=given)) == 1:
            return Match(rows[0]["task_id"], "task")
    redactor = redactor_of(service.settings)
    keys = TaskKeys.of(given, redactor) if redactor else TaskKeys(given, "", "")
    for match in find_tasks(store, service.settings, [Sought(keys, _END_OF_TIME)]).values():
        if not store.value("SELECT 1 FROM tasks WHERE task_id = {id:String}", id=match.task_id):
            raise NotFoundError(f"{given} belongs to task {match.task_id}, which is still running")
        return match
    try:
        return Match(find_task(store, keys.plain or given).task_id, "task")
    except NotFoundError as error:
        others = "Nor is it a response's id, a trace id or a conversation's name"
        needs_key = "To look up a response or a conversation, set SIDECAR_HASH_KEY"
        raise NotFoundError(f"{error}. {others if redactor else needs_key}.") from None


def judge_opinions(store: Store, task_id: str) -> tuple[list[JudgeVerdict], list[str]]:
    """The judge's verdicts on a task, and those of its explanations that are still kept."""
    rows = store.rows(
        "SELECT DISTINCT raw FROM events"
        " WHERE task_id = {id:String} AND type = 'judge_verdict' AND version = 1",
        id=task_id,
    )
    verdicts = [JudgeVerdict(**json.loads(row["raw"])["body"]) for row in rows]
    bodies = content_bodies(store, task_id, "explanation") if verdicts else []
    return verdicts, [str(body.get("text", "")) for body in bodies]


def find_task(store: Store, id_prefix: str) -> TaskRecord:
    rows = store.rows(
        "SELECT * FROM tasks WHERE task_id = {id:String} ORDER BY stopped_at DESC LIMIT 1",
        id=id_prefix,
    ) or store.rows(
        "SELECT * FROM tasks WHERE startsWith(task_id, {id:String}) LIMIT 2", id=id_prefix
    )
    return TaskRecord.model_validate(only_match(rows, "task", id_prefix))


def content_bodies(store: Store, owner_id: str, kind: str) -> list[dict[str, Any]]:
    """The bodies of what is kept for a task, case or experiment, oldest first."""
    rows = store.rows(
        "SELECT raw FROM all_content"
        " WHERE owner_id = {owner:String} AND kind = {kind:String} AND version = 1 ORDER BY time",
        owner=owner_id,
        kind=kind,
    )
    return [json.loads(row["raw"])["body"] for row in rows]


def kept_transcript(store: Store, task_id: str) -> Transcript | None:
    return read_transcripts(store, [task_id]).whole.get(task_id)


class TaskIds(Request):
    task_ids: list[str] = Field(max_length=100_000)


@operation("POST", "/tasks/known", Access.VIEWER)
def known_tasks(service: Service, caller: Caller, request: TaskIds) -> TaskIds:
    """Which of these task ids the store already holds."""
    rows = service.store.rows_among(
        "SELECT DISTINCT task_id FROM task_rows WHERE task_id IN {among:Array(String)}",
        request.task_ids,
    )
    return TaskIds(task_ids=[row["task_id"] for row in rows])


@operation("POST", "/tasks/records", Access.VIEWER)
def task_records(service: Service, caller: Caller, request: TaskIds) -> Page[TaskRecord]:
    """The records of these tasks. An id that names none is left out."""
    sql = "SELECT * FROM tasks WHERE task_id IN {among:Array(String)}"
    rows = service.store.rows_among(sql, request.task_ids)
    return Page[TaskRecord](rows=[TaskRecord.model_validate(row) for row in rows])


@operation("GET", "/rates", Access.VIEWER)
def list_rates(service: Service, caller: Caller, request: RatesRequest) -> Page[RateRow]:
    """Every rate for each group, with its count and 95% interval."""
    return Page[RateRow](rows=rate_rows(service.store, service.settings, request))


@operation("GET", "/horizon", Access.VIEWER)
def failure_by_turn(service: Service, caller: Caller, request: HorizonRequest) -> Page[TurnRow]:
    """For each turn, the conversations that first failed there, and the share failed by then."""
    return Page[TurnRow](rows=turn_rows(service.store, service.settings, request))


class Status(Answer):
    is_serving: bool
    tasks: int
    calls: int
    transcripts: int
    held_transcripts: int = Field(0, description="Held for `hold_hours`, in case of a complaint.")
    reports: int = 0
    unmatched_reports: int = Field(0, description="Those whose id names no stopped task yet.")
    newest_unmatched: list[UnmatchedReport] = []
    last_stop_at: datetime | None
    backlog: int = Field(description="Records in this machine's spool.")
    dead_letters: int
    schema_version: int
    counters: dict[str, int] = Field(description="What this machine relayed, and what it dropped.")
    warnings: list[CaptureWarning] = Field([], description="About the last 24 hours.")


_TOTALS = """
SELECT (SELECT count() FROM tasks) AS tasks,
    (SELECT count() FROM calls) AS calls,
    (SELECT uniqExact(owner_id) FROM content WHERE kind = 'transcript') AS transcripts,
    (SELECT uniqExact(owner_id) FROM held_content WHERE kind = 'transcript') AS held_transcripts,
    (SELECT count() FROM current_reports) AS reports,
    (SELECT maxOrNull(stopped_at) FROM tasks) AS last_stop_at,
    (SELECT count() FROM dead_letters FINAL) AS dead_letters,
    (SELECT max(version) FROM migrations) AS schema_version
"""


@operation("GET", "/status", Access.VIEWER)
def show_status(service: Service, caller: Caller, request: Request) -> Status:
    """What is stored, what waits, and what was dropped."""
    totals = service.store.rows(_TOTALS)[0]
    unmatched, newest = unmatched_reports(service.store) if totals["reports"] else (0, [])
    return Status(
        **totals,
        unmatched_reports=unmatched,
        newest_unmatched=newest,
        is_serving=service.is_serving,
        backlog=service.spool.backlog(),
        counters=service.spool.counters(),
        warnings=find_warnings(service),
    )


@operation("GET", "/warnings", Access.VIEWER)
def list_warnings(service: Service, caller: Caller, request: TaskFilter) -> Page[CaptureWarning]:
    """What the rates of these tasks leave out or can't judge, with the likely cause and the fix."""
    return Page[CaptureWarning](rows=find_warnings(service, request))
