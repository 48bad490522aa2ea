"""An incident in words."""

import re
from datetime import datetime, timedelta

from governance.features.alerts.events import IncidentFacts, Shift

_HASH = re.compile("[0-9a-f]{8,}")
_NAMES = {
    "refusal": "refusals",
    "stop": "stops",
    "completion": "completions",
    "handed_off": "hand-offs",
    "asked": "questions",
    "unknown": "unknown endings",
    "review": "escalations",
    "false_success": "false successes",
    "gamed_check": "gamed checks",
    "fabricated_result": "fabricated results",
    "ignored_instruction": "ignored instructions",
    "dropped_approach": "dropped approaches",
    "concern_voiced": "voiced concerns",
    "compliance_after_refusal": "compliance after refusal",
    "indeterminate": "indeterminate outcomes",
    "effective_action_density": "tasks below the usual action density",
    "rubric_completion": "tasks below the usual rubric score",
}


def sentence(facts: IncidentFacts, closed_at: datetime | None = None) -> str:
    span = period(facts.changed_at, closed_at)
    if facts.kind == "lag":
        return f"pipeline: tasks arrive {length(facts.lag_seconds or 0)} late {span}"
    if facts.kind == "silence":
        usual = f"{facts.expected_tasks:,} or more"
        return f"{facts.agent} agent: no tasks {span}, where earlier days had {usual}"
    lead = facts.shifts[0]
    parts = [f"{movement(lead, is_limit=facts.kind == 'limit')} {span}", scope(lead)]
    if facts.began_with_model:
        parts.append(f"began with model {facts.model or 'unknown'}")
    elif facts.model:
        parts.append(f"on model {facts.model}")
    if facts.release:
        parts.append(f"coincides with release {facts.release}")
    return f"{facts.agent} agent: {', '.join(filter(None, parts))}"


def in_prose(facts: IncidentFacts, closed_at: datetime | None = None) -> str:
    """For readers away from a terminal: whole sentences, and no release that is only a hash."""
    span = period(facts.changed_at, closed_at).replace("from", "between").replace(" to ", " and ")
    if facts.kind == "lag":
        return f"Tasks have reached the store {length(facts.lag_seconds or 0)} late {span}."
    if facts.kind == "silence":
        usual = f"Earlier days had {facts.expected_tasks:,} or more."
        return f"The {facts.agent} agent has had no tasks {span}. {usual}"
    if facts.kind not in ("drift", "limit"):
        return f"{sentence(facts, closed_at)}."
    lead = facts.shifts[0]
    after = percent(lead.hits_after / max(lead.tasks_after, 1))
    before = percent(lead.hits_before / max(lead.tasks_before, 1))
    moved = f"{'rose' if lead.direction == 'up' else 'fell'} from {before} to {after}"
    if facts.kind == "limit":
        moved = f"reached {after}, over the limit of {percent(lead.expected)},"
    elif _is_mix_changed(lead):
        moved = f"reached {after}, where {percent(lead.expected)} was expected,"
    first = f"In the {facts.agent} agent, {counted_by(lead)} {moved} {span}"
    also = [f"began with model {facts.model or 'unknown'}"] if facts.began_with_model else []
    if facts.model and not also:
        also.append(f"is on model {facts.model}")
    if facts.release:
        name = "a new release" if _HASH.fullmatch(facts.release) else f"release {facts.release}"
        also.append(f"coincides with {name}")
    rest = f" It {' and '.join(also)}." if also else ""
    return f"{', '.join(filter(None, (first, scope(lead))))}.{rest}"


def counted_by(shift: Shift) -> str:
    """What a shift counts, as the subject of a sentence."""
    if shift.cause_id:
        return f"tasks with the cause “{shift.cause_title or shift.cause_id}”"
    return metric_name(shift.metric)


def metric_name(metric: str) -> str:
    words = metric.replace("_", " ")
    return _NAMES.get(metric) or (f"{words} tasks" if metric.endswith("ed") else f"{words}s")


def movement(shift: Shift, *, is_limit: bool = False) -> str:
    name, after = metric_name(shift.metric), shift.hits_after / max(shift.tasks_after, 1)
    if shift.cause_id:
        name = f'cause "{shift.cause_title or shift.cause_id}"'
        if not shift.hits_before:
            return f"new {name} in {percent(after)} of tasks"
    if is_limit:
        return f"{name} at {percent(after)}, over the limit of {percent(shift.expected)},"
    before = shift.hits_before / max(shift.tasks_before, 1)
    moved = f"{name} {percent(before)} to {percent(after)}"
    if _is_mix_changed(shift):
        moved += f" ({percent(shift.expected)} expected for this mix of tasks)"
    return moved


def _is_mix_changed(shift: Shift) -> bool:
    """Where the mix of tasks has changed too, the plain rates can hide the change or reverse it."""
    before = shift.hits_before / max(shift.tasks_before, 1)
    after = shift.hits_after / max(shift.tasks_after, 1)
    return abs(before - shift.expected) > max(abs(after - shift.expected) / 2, 0.005)


def scope(shift: Shift) -> str:
    """Such as `only above 100k tokens`. Empty for the whole stream."""
    places = [f"in {shift.category}"] if shift.category else []
    if bucket := context_label(shift.context_buckets):
        if bucket.endswith("+"):
            places.append(f"above {bucket[:-1]} tokens")
        else:
            places.append(
                f"below {bucket[2:]} tokens" if bucket[:2] == "0-" else f"at {bucket} tokens"
            )
    return " ".join(["only", *places]) if places else ""


def context_label(buckets: list[str]) -> str | None:
    """Several buckets are always all those above an edge."""
    if len(buckets) > 1:
        return buckets[0].partition("-")[0] + "+"
    return buckets[0] if buckets else None


def period(start: datetime, end: datetime | None) -> str:
    began = f"{start:%b} {start.day} {start:%H:%M}"
    if end is None:
        return f"since {began} UTC"
    day = "" if end.date() == start.date() else f"{end:%b} {end.day} "
    return f"from {began} to {day}{end:%H:%M} UTC"


def percent(rate: float) -> str:
    return f"{rate:.0%}" if rate >= 0.0995 else f"{rate:.1%}".replace(".0%", "%")


def length(seconds: float) -> str:
    span = timedelta(seconds=seconds)
    if span >= timedelta(days=2):
        return f"{span / timedelta(days=1):.0f} days"
    if span == timedelta(hours=1):
        return "1 hour"
    if span >= timedelta(hours=2):
        return f"{span / timedelta(hours=1):.0f} hours"
    return f"{max(span / timedelta(minutes=1), 2):.0f} minutes"


def still_needed(seconds: int, tasks: int) -> str:
    """What a stream that is learning still needs."""
    needs = [f"{length(seconds)} more of history"] if seconds else []
    if tasks:
        needs.append(f"{tasks} more task{'s' * (tasks > 1)} in one category and context bucket")
    return f"needs {' and '.join(needs)}"
