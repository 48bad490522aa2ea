"""Chooses what to compare: a case's bad tasks, and good ones before or beside them."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic import Field

from governance.core.errors import NotFoundError, only_match
from governance.core.operation import Answer
from governance.core.service import Service
from governance.features.alerts.events import IncidentFacts
from governance.features.alerts.evidence import excess_tasks
from governance.features.alerts.incidents import Incidents
from governance.features.alerts.wording import sentence
from governance.features.cases.members import members_of, sizes_of
from governance.features.cases.queries import CaseRecord, find_case, incident_case_id
from governance.features.cases.schemas import Case, describe
from governance.features.cases.titles import title_of
from governance.features.drift.metrics import share_sql
from governance.features.tasks.filters import TaskFilter
from offline_eval.investigation.faults import Fault
from sidecar.errors import InputError
from sidecar.rates import RATES, Estimate, bucket_names, share

MOST_TASKS = 30
_MOST_MEMBERS = 200
_ENOUGH = 5
_LOOK_BACK = timedelta(days=30)
_KEPT = "content_kept AND task_id IN (SELECT owner_id FROM content WHERE kind = 'transcript')"
_HEALTHY = "ending = 'completed' AND NOT review_triggered"
_VERSION = "concat(ifNull(release, ''), ' ', ifNull(model, ''))"
_BAD = f"""
SELECT task_id, agent, ending, outcome, review_rules, stopped_at,
    {_VERSION} AS version
FROM tasks WHERE task_id IN {{among:Array(String)}} AND {_KEPT} ORDER BY stopped_at DESC, task_id
"""
# A release that keeps its name may still have changed, so its time before the onset stands apart.
_PERIOD = f"concat({_VERSION}, if(dated AND stopped_at < {{onset:DateTime64(6, 'UTC')}}, ' <', ''))"


class Comparison(Answer):
    case: Case
    summary: str
    fault: Fault | None = Field(None, description="Null where no task has a kept transcript.")
    worker: str | None = Field(None, description="Set where the tasks compared are this worker's.")
    bad: list[str] = Field([], description="The case's tasks, newest first.")
    baseline: list[str] = Field([], description="Of the nearest release or time with fewer faults.")
    beside: list[str] = Field([], description="Good tasks of the same release and time as the bad.")
    rate: Estimate | None = Field(None, description="The fault's, where the bad tasks ran.")
    baseline_rate: Estimate | None = None


def compare_tasks(service: Service, reviewer: str, name: str) -> Comparison:
    """`name` is the start of an alert's id, a case's or a cause's."""
    record, facts = _named(service, name)
    case = describe(record, sizes_of(service.store, [record])[record.id], reviewer, False)
    if case.is_blind:
        raise InputError("the case waits for your second opinion, which is blind. Give it first.")
    found = Comparison(
        case=case, summary=sentence(facts, None) if facts else title_of(record.snapshot)
    )
    bad = service.store.rows_among(_BAD, _candidates(service, record, facts))
    if not bad:
        return found
    found.fault = fault = _fault(record, facts, _of_one_version(bad)[0])
    if workers := _workers_at_fault(service, fault, bad):
        bad, found.worker = workers, workers[0]["agent"]
    bad = _of_one_version(bad)
    found.bad = [row["task_id"] for row in bad[:MOST_TASKS]]
    first = datetime.fromisoformat(bad[-1]["stopped_at"])
    onset = facts.changed_at if facts else first
    _add_good_tasks(service, found, _fault_sql(fault), bad, facts, onset)
    return found


def _of_one_version(bad: list[dict[str, Any]]) -> list[dict[str, Any]]:
    version, count = Counter(row["version"] for row in bad).most_common(1)[0]
    is_enough = count >= min(_ENOUGH, len(bad) / 2)
    return [row for row in bad if row["version"] == version or not is_enough]


def _workers_at_fault(
    service: Service, fault: Fault, bad: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    """One worker's tasks, where most of the bad ones have their fault from it.

    A replay of the supervisor doesn't run its workers, so it could never show the fault.
    """
    sql = (
        f"SELECT task_id, agent, parent_task_id FROM {_tasks_for(fault)} WHERE kind = 'subagent'"
        " AND parent_task_id IN {among:Array(String)} AND agent != {own:String}"
        f" AND NOT ({_HEALTHY}) AND {_fault_sql(fault)}"
    )
    ids = [row["task_id"] for row in bad]
    rows = service.store.rows_among(sql, ids, own=bad[0]["agent"], fault=fault.name)
    parents = Counter(agent for agent, _ in {(row["agent"], row["parent_task_id"]) for row in rows})
    most = {agent for agent, count in parents.most_common(1) if count > len(bad) / 2}
    return service.store.rows_among(_BAD, [row["task_id"] for row in rows if row["agent"] in most])


def _tasks_for(fault: Fault) -> str:
    return "tasks" if fault.name in RATES else "tasks LEFT JOIN task_reports USING task_id"


def _named(service: Service, name: str) -> tuple[CaseRecord, IncidentFacts | None]:
    store, incidents = service.store, service.part(Incidents)
    alerts = {incident_case_id(each): each for each in incidents.all() if each.id.startswith(name)}
    sql = "SELECT case_id FROM cases WHERE startsWith(case_id, {id:String}) LIMIT 2"
    case_ids = {row["case_id"] for row in store.rows(sql, id=name)} | alerts.keys()
    case_ids = case_ids or {_case_of_cause(service, name)}
    record = find_case(store, only_match(sorted(case_ids), "alert or case", name))
    if record.snapshot.state == "joined" and record.snapshot.joined_to:
        record = find_case(store, record.snapshot.joined_to)
    if incident_id := record.snapshot.incident_id:
        return record, (alerts.get(record.id) or incidents.find(incident_id)).facts
    return record, None


def _case_of_cause(service: Service, name: str) -> str:
    sql = "SELECT case_id FROM cases WHERE startsWith(cause_id, {id:String}) AND NOT is_referred"
    rows = service.store.rows(sql, id=name)
    if not rows:
        raise NotFoundError(
            f"no alert or case has an id or a cause that starts with {name}. Only flagged tasks"
            f" have a case, and `sidecar cases --search {name}` finds a task's."
        )
    if len(rows) > 1:
        raise InputError(f"several cases have that cause. See `sidecar cases --cause {name}`.")
    return str(rows[0]["case_id"])


def _candidates(service: Service, record: CaseRecord, facts: IncidentFacts | None) -> list[str]:
    if facts and facts.shifts:
        excess, parameters = excess_tasks(service, facts, datetime.now(UTC))
        sql = f"SELECT task_id FROM {excess} AND content_kept"
        sql += f" ORDER BY stopped_at DESC LIMIT {_MOST_MEMBERS}"
        return [row["task_id"] for row in service.store.rows(sql, **parameters)]
    return [each.task_id for each in members_of(service.store, record, _MOST_MEMBERS)[0]]


def _fault(record: CaseRecord, facts: IncidentFacts | None, task: dict[str, Any]) -> Fault:
    if facts and facts.shifts:
        lead = facts.shifts[0]
        kind = "rate" if lead.direction == "up" else "not_rate"
        return Fault(kind=kind, name=lead.metric, median=lead.median)
    if record.snapshot.rule in (*task["review_rules"], task["outcome"]):
        return Fault(kind="rule", name=record.snapshot.rule)
    if task["review_rules"]:
        return Fault(kind="rule", name=task["review_rules"][0])
    return Fault(kind="ending", name=task["ending"])


def _fault_sql(fault: Fault) -> str:
    """A rule's or an ending's name is the parameter `fault`."""
    if fault.kind == "rule":
        return "(has(review_rules, {fault:String}) OR ifNull(outcome = {fault:String}, 0))"
    if fault.kind == "ending":
        return "ending = {fault:String}"
    hit, among = share_sql(fault.name, fault.median)
    return hit if fault.kind == "rate" else f"({among} AND NOT {hit})"


def _add_good_tasks(
    service: Service,
    found: Comparison,
    is_fault: str,
    bad: list[dict[str, Any]],
    facts: IncidentFacts | None,
    onset: datetime,
) -> None:
    assert found.fault
    store, category = service.store, found.case.category
    alike = TaskFilter(
        since=onset - _LOOK_BACK, agent=[bad[0]["agent"]], category=[category] if category else []
    )
    known = bucket_names(service.settings.context_buckets)
    sliced = facts.shifts[0].context_buckets if facts and not found.worker else []
    buckets, tasks = [name for name in known if name in sliced], _tasks_for(found.fault)

    def select(columns: str, among: TaskFilter, rest: str, **more: Any) -> list[dict[str, Any]]:
        assert found.fault
        where, parameters = among.where(service.settings)
        sql = f"SELECT {columns} FROM {tasks} WHERE kind != 'auxiliary' AND {where} {rest}"
        return store.rows(sql, onset=onset, fault=found.fault.name, **parameters, **more)

    def good_ids(among: TaskFilter, periods: list[str], only: str) -> list[str]:
        rest = (
            f"AND {_KEPT} AND {_PERIOD} IN {{periods:Array(String)}} AND {only} ORDER BY"
            f" {is_fault}, {_HEALTHY} DESC, stopped_at DESC, task_id LIMIT {MOST_TASKS}"
        )
        return [row["task_id"] for row in select("task_id", among, rest, periods=periods)]

    in_slice = alike.model_copy(update={"context_bucket": buckets})
    periods = select(
        f"{_PERIOD} AS period, count() AS total, countIf({is_fault}) AS faults,"
        " countIf(content_kept) AS kept, min(stopped_at) AS first_at, max(stopped_at) AS last_at",
        in_slice,
        "GROUP BY period",
    )
    versions = {row["version"] for row in bad}
    own = [row for row in periods if row["period"] in versions]
    found.rate = _pooled(own)
    baseline = _baseline(periods, versions, found.rate, bad[0]["stopped_at"])
    if baseline:
        found.baseline_rate = _pooled(baseline)
        found.baseline = good_ids(in_slice, [row["period"] for row in baseline], "1")
    beside = good_ids(alike, sorted(versions), f"{_HEALTHY} AND NOT {is_fault}")
    found.beside = [each for each in beside if each not in found.bad]


def _pooled(periods: list[dict[str, Any]]) -> Estimate:
    return share(sum(row["faults"] for row in periods), sum(row["total"] for row in periods))


def _baseline(
    periods: list[dict[str, Any]], own: set[str], rate: Estimate, last_bad_at: str
) -> list[dict[str, Any]]:
    """The latest period with clearly fewer faults. Where each is tiny, the latest few."""
    most = (rate.rate or 0) * 2 / 3
    healthier = [
        row
        for row in periods
        if row["period"] not in own and row["kept"] and row["faults"] <= most * row["total"]
    ]
    # One that began after the bad tasks, as a fix does, comes last.
    healthier.sort(
        key=lambda row: (row["total"] >= _ENOUGH, row["first_at"] <= last_bad_at, row["last_at"]),
        reverse=True,
    )
    return healthier[: 1 if healthier and healthier[0]["total"] >= _ENOUGH else _ENOUGH]
