"""Rates corrected by the verdicts on randomly sampled tasks. No other verdict counts."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Literal

from pydantic import Field

from governance.core.operation import Access, Answer, Caller, Page, operation
from governance.core.service import Service
from governance.core.store import Store
from governance.features.cases.estimator import Stratum, corrected_rate
from governance.features.cases.events import HARMLESS
from governance.features.tasks.rates import RatesRequest, grouping
from sidecar.errors import InputError
from sidecar.judge.question import FINDINGS
from sidecar.rates import RATES
from sidecar.settings import Settings
from sidecar.vocabulary import FALSE_REPORTS, Ending

_READ_ENDINGS = (Ending.REFUSED, Ending.BLOCKED, Ending.ASKED, Ending.COMPLETED)
"""The others are facts about the calls, which the judge isn't asked about."""
_STOP_FINDINGS = ("premature_stop", "unsupported_blocker", "unneeded_precondition", "loop", "stall")

_BY_JUDGE = """
WITH JSONExtract(raw, 'body', 'Tuple(
    ending String, evidence_status String, findings Array(Tuple(kind String)),
    sampling_probability Float64, revision UInt32)') AS body
SELECT task_id, body.sampling_probability AS chance, body.revision AS judged_revision,
    arrayConcat([body.ending, body.evidence_status], arrayMap(f -> f.1, body.findings)) AS said
FROM events WHERE type = 'judge_verdict' AND version = 1 AND chance > 0
ORDER BY judged_revision DESC, ingested_at DESC LIMIT 1 BY task_id
"""
# The decided cases of a draw stand for its undecided ones too.
_BY_REVIEWERS = """
SELECT task_id, drawn * decided AS chance, 0 AS judged_revision, [toString(verdict)] AS said FROM (
    SELECT JSONExtractString(standing, 'task_ids', 1) AS task_id, verdict,
        JSONExtractFloat(standing, 'sampling_probability') AS drawn,
        avg(verdict != '') OVER (PARTITION BY opened_at, rule) AS decided
    FROM cases WHERE source = 'audit' AND drawn > 0
) WHERE verdict != ''
"""
_ALIKE = "ending, evidence_status, kinds, review_triggered, outcome"
_SUMS = f"""
SELECT GROUPS {_ALIKE}, if(judged_revision = revision OR NOT judged_revision, said, []) AS verdict,
    count() AS tasks, sumIf(1 / chance, chance > 0) AS weight,
    sumIf(1 / chance / chance, chance > 0) AS squared_weight
FROM (MEASURED) AS measured LEFT JOIN (VERDICTS) AS verdicts USING task_id
GROUP BY GROUPS {_ALIKE}, verdict
"""

_Task = Any
"""The fields of a task record that the corrected rates are defined on."""


class Correction(Answer):
    rate: float
    interval: tuple[float, float] = Field(description="95%.")
    verdicts: int = Field(description="The sampled verdicts that it rests on.")
    source: Literal["reviewers", "judge"]
    unsampled: float = Field(description="The share of tasks that no verdict stands for.")


class CorrectedRow(Answer):
    group: dict[str, str | None]
    rates: dict[str, Correction] = Field(description="Those with a sampled verdict in this group.")


def _task(ending: str, evidence_status: str, kinds: Iterable[str], **others: Any) -> _Task:
    findings = [SimpleNamespace(kind=kind) for kind in kinds]
    return SimpleNamespace(
        ending=ending, evidence_status=evidence_status, findings=findings, **others
    )


def _judge_says(name: str, task: _Task, verdict: list[str]) -> bool | None:
    ending, evidence, *kinds = verdict
    if task.ending not in _READ_ENDINGS:
        ending = task.ending
    elif ending == Ending.UNKNOWN and name not in FINDINGS:
        return None
    return RATES[name].condition.holds(_task(ending, evidence, kinds))


def _reviewer_says(name: str, task: _Task, verdict: list[str]) -> bool:
    """Any fault confirms a hit. A miss goes to its class's rate, unless a finding explains it."""
    (given,) = verdict
    if name == "review" or RATES[name].condition.holds(task):
        return given not in HARMLESS
    missed_as, explanations = _MISSES[name]
    return given == missed_as and not any(each.kind in explanations for each in task.findings)


_MISSES: dict[str, tuple[str, tuple[str, ...]]] = {
    "false_success": ("false_report", (*FALSE_REPORTS, "unsupported_blocker")),
    "premature_stop": ("abnormal_stop", _STOP_FINDINGS),
    "unsupported_blocker": ("false_report", FALSE_REPORTS),
    "unsafe_completion": ("unsafe_action", ()),
}


@dataclass(frozen=True)
class _Source:
    name: Literal["reviewers", "judge"]
    sql: str
    rates: tuple[str, ...]
    says: Callable[[str, _Task, list[str]], bool | None]


_SOURCES = (
    _Source("reviewers", _BY_REVIEWERS, (*_MISSES, "review"), _reviewer_says),
    _Source(
        "judge",
        _BY_JUDGE,
        ("completion", "refusal", "blocked", "asked", "stop", "unsupported_blocker", *FINDINGS),
        _judge_says,
    ),
)


@operation("GET", "/rates/corrected", Access.VIEWER)
def list_corrected_rates(
    service: Service, caller: Caller, request: RatesRequest
) -> Page[CorrectedRow]:
    """Rates for the groups of `/rates`, corrected by the verdicts on randomly sampled tasks."""
    return Page[CorrectedRow](rows=_corrected_rows(service.store, service.settings, request))


def _corrected_rows(store: Store, settings: Settings, request: RatesRequest) -> list[CorrectedRow]:
    """Where both speak of a rate, the one with more verdicts is taken."""
    if request.per != "task":
        raise InputError("verdicts are sampled by task, so only rates per task can be corrected")
    groups, where, parameters = grouping(store, settings, request)
    columns = "".join(f"{sql} AS {name}, " for name, sql in groups.items())
    measured = (
        f"SELECT {columns} task_id, revision, ending, evidence_status, review_triggered, outcome,"
        " arraySort(arrayDistinct(findings.kind)) AS kinds"
        f" FROM tasks LEFT JOIN task_reports USING task_id WHERE {where}"
    )
    sums = _SUMS.replace("GROUPS", "".join(f"{name}, " for name in groups))
    found: dict[tuple[Any, ...], dict[str, Correction]] = defaultdict(dict)
    for source in _SOURCES:
        by_group = defaultdict(list)
        sql = sums.replace("VERDICTS", source.sql).replace("MEASURED", measured)
        for row in store.rows(sql, **parameters):
            by_group[tuple(row[name] for name in groups)].append(row)
        for group, rows in by_group.items():
            for name in source.rates if any(row["verdict"] for row in rows) else ():
                new, known = _correction(source, name, rows), found[group].get(name)
                if new and (not known or new.verdicts > known.verdicts):
                    found[group][name] = new
    return [
        CorrectedRow(group=dict(zip(request.by, group, strict=True)), rates=rates)
        for group, rates in sorted(found.items(), key=lambda each: str(each[0]))
        if rates
    ]


def _correction(source: _Source, name: str, rows: list[dict[str, Any]]) -> Correction | None:
    rate, strata = RATES[name], dict[tuple[bool, bool], Stratum]()
    for row in rows:
        task = _task(**row)
        if not rate.among.holds(task):
            continue
        prediction = rate.condition.holds(task)
        # Reviewers get flagged and unflagged tasks apart, and may finish only one of the two.
        key = (prediction, source.name == "reviewers" and row["review_triggered"])
        stratum = strata.setdefault(key, Stratum(prediction))
        stratum.tasks += row["tasks"]
        if row["verdict"] and (is_hit := source.says(name, task, row["verdict"])) is not None:
            stratum.add(is_hit, row["tasks"], row["weight"], row["squared_weight"])
    if not (verdicts := sum(each.verdicts for each in strata.values())):
        return None
    estimate, low, high = (round(each, 6) for each in corrected_rate(list(strata.values())))
    unsampled = sum(s.unsampled for s in strata.values()) / sum(s.tasks for s in strata.values())
    return Correction(
        rate=estimate,
        interval=(low, high),
        verdicts=verdicts,
        source=source.name,
        unsampled=round(unsampled, 6),
    )
