"""The list of cases, most urgent first."""

from datetime import UTC, datetime

from pydantic import Field

from governance.core.errors import BadCursorError
from governance.core.operation import Access, Caller, Page, PagedRequest
from governance.core.store import Store
from governance.features.cases.events import Source, State, Verdict
from governance.features.cases.members import sizes_of
from governance.features.cases.queries import records_of
from governance.features.cases.schemas import Case, describe
from governance.features.cases.titles import quoted_titles
from governance.features.tasks.filters import CauseId
from sidecar.errors import InputError

_MAX_SEARCH_WORDS = 8
_OPEN_TO_ALL = "case_id, agent, category, assignee"
_TELLING = (
    "source, rule, detail, verdict, stage, concat('p', toString(priority)),"
    " cause_id, JSONExtractString(standing, 'cause', 'tool')"
)
_IN_TITLE = """ OR NOT is_referred AND cause_id IN (
    SELECT owner_id FROM content WHERE owner_id IN (SELECT cause_id FROM case_rows)
        AND kind = 'cause'
        AND positionCaseInsensitiveUTF8(JSONExtractString(raw, 'body', 'title'), WORD) > 0)
"""
_OF_TASK = """ OR position(standing, WORD) > 0 OR case_id IN (SELECT case_id FROM flag_rows
    WHERE NOT is_moved AND (startsWith(task_id, WORD) OR startsWith(parent_task_id, WORD)))
"""
# One number for the priority and the time, so that a cursor can hold it.
_URGENCY = "priority * 10000000000000 + toUnixTimestamp64Milli(opened_at)"


class CasesRequest(PagedRequest):
    state: list[State] = Field(["open"], min_length=1)
    source: list[Source] = []
    agent: list[str] = []
    cause: list[CauseId] = Field([], description="Causes' ids, or prefixes of them.")
    verdict: list[Verdict] = []
    assignee: str | None = None
    referred: bool = Field(False, description="Only those that wait for a second opinion.")
    muted: bool = Field(False, description="Only those that are muted now.")
    search: str = Field("", max_length=400, description="Words that must all occur, or a task id.")
    blind: bool = Field(
        False, description="Hide verdicts, and the ordering that would reveal them."
    )


class CasePage(Page[Case]):
    remaining: int = Field(description="The cases that match, from this page on.")


def page_of_cases(store: Store, caller: Caller, request: CasesRequest) -> CasePage:
    where, parameters = _conditions(request, caller)
    if request.cursor:
        place, _, parameters["last_id"] = request.cursor.partition(" ")
        if not (place.isascii() and place.isdigit() and len(place) < 18):
            raise BadCursorError
        where += f" AND (place, case_id) > ({place}, {{last_id:String}})"
    rows = store.rows(
        f"SELECT case_id, {'0' if request.blind else _URGENCY} AS place,"
        f" count() OVER () AS remaining FROM cases WHERE {where}"
        f" ORDER BY place, case_id LIMIT {request.limit}",
        **parameters,
    )
    found = records_of(store, [row["case_id"] for row in rows])
    records = [found[row["case_id"]] for row in rows if row["case_id"] in found]
    sizes = sizes_of(store, records)
    quoted = quoted_titles(store, caller, [each.snapshot for each in records])
    remaining = rows[0]["remaining"] if rows else 0
    return CasePage(
        rows=[
            describe(each, sizes[each.id], caller.name, request.blind, quoted) for each in records
        ],
        remaining=remaining,
        next_cursor=f"{rows[-1]['place']} {rows[-1]['case_id']}" if remaining > len(rows) else None,
    )


def _conditions(request: CasesRequest, caller: Caller) -> tuple[str, dict[str, object]]:
    if request.blind and (request.source or request.verdict or request.cause):
        raise InputError("a blind review can't filter by source, cause or verdict")
    lists = {name: getattr(request, name) for name in ("state", "source", "agent", "verdict")}
    parameters: dict[str, object] = {name: values for name, values in lists.items() if values}
    clauses = [f"{name} IN {{{name}:Array(String)}}" for name in parameters]
    if request.cause:
        clauses.append("arrayExists(each -> startsWith(cause_id, each), {cause:Array(String)})")
        parameters["cause"] = request.cause
    if request.verdict or request.cause:
        clauses.append("NOT is_referred")
    if request.assignee:
        clauses.append("assignee = {assignee:String}")
        parameters["assignee"] = request.assignee
    if request.referred:
        clauses.append("is_referred")
    if request.muted:
        clauses.append("muted_until > {now:DateTime64(6, 'UTC')}")
        parameters["now"] = datetime.now(UTC)
    telling = "''" if request.blind else f"if(is_referred, '', concat_ws(' ', {_TELLING}))"
    text = f"concat_ws(' ', {_OPEN_TO_ALL}, {telling})"
    for number, word in enumerate(request.search.split()[:_MAX_SEARCH_WORDS]):
        name = f"{{word{number}:String}}"
        parameters[f"word{number}"] = word
        clause = f"positionCaseInsensitiveUTF8({text}, {name}) > 0"
        if caller.access.allows(Access.REVIEWER) and not request.blind:
            clause += _IN_TITLE.replace("WORD", name)
        if len(word) >= 8 and not word.strip("0123456789abcdef"):
            clause += _OF_TASK.replace("WORD", name)
        clauses.append(f"({clause})")
    return " AND ".join(clauses), parameters
