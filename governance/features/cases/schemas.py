"""A case, as the API returns it."""

from collections.abc import Iterable
from datetime import datetime

from pydantic import Field

from governance.core.decisions import Decision
from governance.core.operation import Answer
from governance.features.cases import events
from governance.features.cases.events import (
    CaseSnapshot,
    Cover,
    Gate,
    Investigation,
    Opinion,
    Remedy,
    Reproduction,
    Source,
    Stage,
    State,
    Verdict,
)
from governance.features.cases.members import Size
from governance.features.cases.queries import SHORT_ID, CaseRecord
from governance.features.cases.titles import title_of
from sidecar.errors import InputError
from sidecar.times import parse_duration, parse_moment

_HIDDEN_TITLE = "hidden until you decide"
_DONE = {
    "reproduce": "reproduced",
    "classify": "classified",
    "remediate": "remediated",
    "audit": "audited",
}
_GATED = {"pass": "gate passed", "fail": "gate failed", "inconclusive": "gate unclear"}


class Case(Answer):
    """In a blind review, whatever would give the signals' or a colleague's verdict away is null."""

    case_id: str
    revision: int
    state: State
    title: str
    agent: str | None
    category: str | None
    tasks: int
    opened_at: datetime
    updated_at: datetime
    last_seen_at: datetime | None
    assignee: str | None
    is_referred: bool = Field(description="It waits for a second opinion.")
    is_blind: bool
    source: Source | None = None
    rule: str | None = None
    cause_id: str | None = None
    priority: int | None = Field(None, description="1 is the most urgent, and 4 the least.")
    stage: Stage | None = Field(None, description="The step of the loop that was done last.")
    verdict: Verdict | None = None
    opinions: list[Opinion] = []
    recurrences: int = 0
    muted_until: datetime | None = None
    monitor_until: datetime | None = None
    incident_id: str | None = None
    experiment_id: str | None = None
    joined: list[str] = Field([], description="The cases whose tasks it holds too.")
    joined_to: str | None = Field(None, description="The case that stands for it.")
    split_from: str | None = None
    covers: list[Cover] = Field([], description="The kinds of task that don't reopen it.")
    covered_tasks: int = 0
    reproduction: Reproduction | None = None
    investigation: Investigation | None = None
    remedy: Remedy | None = None
    gate: Gate | None = None

    @property
    def is_disputed(self) -> bool:
        return self.verdict is None and len({each.verdict for each in self.opinions}) > 1


def words(name: str) -> str:
    return name.replace("_", " ")


def short_ids(ids: Iterable[str]) -> str:
    return ", ".join(each[:SHORT_ID] for each in ids)


def age(since: datetime, now: datetime) -> str:
    seconds = max((now - since).total_seconds(), 0)
    units = (("d", 86400), ("h", 3600), ("m", 60))
    return next((f"{seconds // size:.0f}{unit}" for unit, size in units if seconds >= size), "now")


def recurrence(result: Reproduction) -> str:
    return f"recurred in {result.recurred:,} of {result.trials:,} trials"


def gate_outcome(gate: Gate) -> str:
    return f"{gate.verdict}, {recurrence(gate.with_fix)}" if gate.with_fix else gate.verdict


def conclusion(found: Investigation) -> str:
    kinds = ", ".join(dict.fromkeys(found.culprit_kinds))
    return f"cause found: {kinds}" if kinds else words(found.outcome)


def outcome_of(decision: Decision) -> str:
    case = decision.read(events.CaseDecision).case
    match decision.type:
        case events.CaseDecided.type | events.CaseLabelled.type:
            muted = f"muted until {case.muted_until:%Y-%m-%d}" if case.muted_until else None
            blind = "blind" if decision.body["blind"] else None
            covers = "covering tasks like these" if decision.body.get("covers") else None
            return ", ".join(filter(None, (words(decision.body["verdict"]), covers, blind, muted)))
        case events.CaseReproduced.type if case.reproduction:
            return recurrence(case.reproduction)
        case events.CaseInvestigated.type if case.investigation:
            found = case.investigation
            # Once a fix is live or the case is closed, its gate is that earlier fix's.
            is_own = found.culprit_kinds and case.stage == "regress" and case.state != "closed"
            gate = f"; gate: {gate_outcome(case.gate)}" if case.gate and is_own else ""
            return conclusion(found) + gate
        case events.CaseJoined.type:
            others = [case.joined_to] if case.joined_to else case.joined
            return f"with case {short_ids(others)}"
        case events.CaseMerged.type:
            return (
                f"{'into' if case.joined_to else 'with'} case {short_ids(decision.body['others'])}"
            )
        case events.CaseSplit.type:
            return f"from case {short_ids(decision.body['others'])}"
        case events.CaseOpened.type if case.split_from:
            return f"split from case {short_ids([case.split_from])}"
        case events.CaseRemediated.type:
            return words(case.remedy or "")
        case events.CaseGated.type if case.gate:
            return gate_outcome(case.gate)
        case events.CaseMonitored.type if case.monitor_until:
            return f"until {case.monitor_until:%Y-%m-%d}"
    return ""


def status_of(case: Case, now: datetime) -> str:
    """What the case waits for, or how it ended."""
    if case.is_referred:
        return "2nd opinion"
    if case.is_disputed:
        return "disputed"
    if case.muted_until and case.muted_until > now:
        return "muted"
    if case.state == "closed" and case.covers:
        return "covered"
    if case.state != "open":
        return case.state
    if case.stage == "monitor":
        return "to audit"
    if case.stage in (None, "discover"):
        return "recurred" if case.recurrences else "new"
    if case.stage == "regress":
        return _GATED[case.gate.verdict] if case.gate else "gated"
    if case.stage == "reproduce" and case.reproduction and not case.reproduction.recurred:
        return "not reproduced"
    if case.stage == "reproduce" and case.investigation:
        return words(case.investigation.outcome)
    return _DONE[case.stage or ""]


def is_hidden(case: CaseSnapshot, reviewer: str, wants_blind: bool) -> bool:
    """Whether verdicts are hidden: always for a second opinion, and only until it is decided."""
    has_decided = any(each.reviewer == reviewer for each in case.opinions)
    return (wants_blind or case.is_referred) and not has_decided


def describe(
    record: CaseRecord,
    size: Size,
    reviewer: str,
    wants_blind: bool,
    quoted: dict[str, str] | None = None,
) -> Case:
    case = record.snapshot
    is_blind = is_hidden(case, reviewer, wants_blind)
    shown = ("state", "agent", "category", "opened_at", "assignee", "is_referred")
    return Case(
        case_id=record.id,
        revision=record.revision,
        title=_HIDDEN_TITLE if is_blind else title_of(case, quoted),
        cause_id=case.cause.id if case.cause and not is_blind else None,
        tasks=size.tasks,
        covered_tasks=0 if is_blind else size.covered,
        updated_at=record.updated_at,
        last_seen_at=size.last_seen_at,
        is_blind=is_blind,
        **{
            name: value
            for name, value in case
            if name in shown or (not is_blind and name in Case.model_fields)
        },
    )


def parse_until(text: str, now: datetime) -> datetime:
    """Read a length of time from now, or a date."""
    try:
        return now + parse_duration(text)
    except ValueError:
        try:
            return parse_moment(text.strip())
        except ValueError:
            raise InputError(f"{text!r} is neither a time such as 7d nor a date") from None


def check_replayable(case: Case, *, with_fix: bool) -> None:
    """Raises InputError before any model is called."""
    if case.state == "closed":
        raise InputError("the case is closed. Reopen it first.")
    if case.source == "experiment" and not with_fix:
        raise InputError("this case is an experiment's. To repeat it, use `sidecar eval run`.")
