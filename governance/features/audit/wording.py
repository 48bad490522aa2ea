"""An entry of the chain in an auditor's words: what it was about, what came of it, and why."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC
from typing import Any

from pydantic import ValidationError

from governance.core.decisions import Decision
from governance.features.alerts.events import (
    IncidentFacts,
    IncidentOpened,
    IncidentResolved,
    IncidentUpdated,
    Shift,
)
from governance.features.audit.settings_changes import SettingsChanged
from governance.features.cases import events
from governance.features.cases.schemas import outcome_of, words
from governance.features.cases.titles import title_of

_ONLY_IN_DETAILS = ("note_id", "sha256", "argument_digests", "call_digest")
_RESOLUTIONS = {
    "manual": "resolved by hand",
    "fixed": "its fix is live",
    "recovered": "recovered",
    "retired": "its traffic ended",
    "signal_changed": "its signal changed version",
}


@dataclass(frozen=True)
class Wording:
    subject: str = ""
    outcome: str = ""
    evidence: list[str] = field(default_factory=list)


def in_words(entry: Decision) -> Wording:
    """A kind of entry that has no wording of its own, or an edited one, lists its fields."""
    try:
        if entry.entity.startswith(events.ENTITY_PREFIX):
            return _case(entry)
        if entry.type in (IncidentOpened.type, IncidentUpdated.type):
            return _incident(entry.read(IncidentOpened))
        if entry.type == IncidentResolved.type:
            resolved = entry.read(IncidentResolved)
            when = resolved.resolved_at.astimezone(UTC)
            return Wording(outcome=f"{_RESOLUTIONS[resolved.cause]}, {when:%Y-%m-%d %H:%M} UTC")
        if entry.type == SettingsChanged.type:
            return Wording(outcome="; ".join(_changes(entry.read(SettingsChanged))))
    except (ValidationError, KeyError, TypeError):
        pass
    if entry.entity.startswith("view:"):
        return Wording(evidence=[f"task {entry.body.get('task_id')}"])
    return Wording(outcome="; ".join(_fields(entry.body)))


def _case(entry: Decision) -> Wording:
    case = entry.read(events.CaseDecision).case
    whose = "/".join(filter(None, (case.agent, case.category)))
    task_ids = [task["task_id"] for task in entry.body.get("tasks", [])]
    experiment_id, outcome = None, outcome_of(entry)
    match entry.type:
        case events.CaseOpened.type | events.CaseRecurred.type:
            task_ids, experiment_id = case.task_ids, case.experiment_id
            outcome = f"priority {case.priority}"
        case events.CaseReproduced.type if case.reproduction:
            experiment_id = case.reproduction.experiment_id
        case events.CaseGated.type | events.CaseInvestigated.type if case.gate:
            experiment_id = case.gate.experiment_id
    evidence = [f"task {each}" for each in task_ids]
    evidence += [f"experiment {experiment_id}"] if experiment_id else []
    if entry.type == events.CaseDecided.type:
        outcome += ", closed" if case.state == "closed" else ", left open"
        evidence = evidence or ["no task named"]
    return Wording(" in ".join(filter(None, (title_of(case), whose))), outcome, evidence)


def _incident(facts: IncidentFacts) -> Wording:
    shifts = [_shift(each, is_limit=facts.kind == "limit") for each in facts.shifts]
    release = f", with release {facts.release}" if facts.release else ""
    return Wording(
        "/".join(filter(None, (facts.agent, facts.model))),
        f"{facts.severity}: {'; '.join(shifts) or words(facts.kind)}{release}",
        [f"task {each}" for each in facts.example_task_ids],
    )


def _shift(shift: Shift, *, is_limit: bool) -> str:
    name, after = words(shift.metric), f"{shift.hits_after:,}/{shift.tasks_after:,}"
    if is_limit:
        return f"{name} at {after}, over the limit of {shift.expected:g}"
    return f"{name} {shift.direction}, {shift.hits_before:,}/{shift.tasks_before:,} to {after}"


def _changes(settings: SettingsChanged) -> Iterator[str]:
    for name in settings.changed:
        if name not in settings.values:
            yield f"{name} is back at its default"
        elif isinstance(value := settings.values[name], str):  # Only a digest.
            yield f"{name} was set"
        else:
            yield f"{name} = {value}"


def _fields(body: dict[str, Any]) -> Iterator[str]:
    for name, value in body.items():
        if name in _ONLY_IN_DETAILS or value in (None, [], {}):
            continue
        if isinstance(value, dict):
            parts = [f"{key} = {each}" for key, each in value.items()]
        else:
            parts = value if isinstance(value, list) else [value]
        yield f"{words(name)}: {', '.join(map(str, parts))}"
