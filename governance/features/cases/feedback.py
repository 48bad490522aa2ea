"""What reviewers' verdicts say about the signals, the agents and the reviewers."""

from collections import Counter, defaultdict
from datetime import datetime
from itertools import combinations

from pydantic import Field

from governance.core.operation import Answer, Request
from governance.core.store import Store
from governance.features.cases.events import HARMLESS, VERDICTS, Verdict
from governance.features.cases.sampling import UNFLAGGED
from sidecar.rates import Estimate, share
from sidecar.times import Moment


class FeedbackRequest(Request):
    since: Moment | None = Field(None, description="Verdicts from this time or age.")
    agent: list[str] = []


class TaskLabel(Answer):
    task_id: str
    case_id: str
    reviewer: str
    time: datetime
    verdict: Verdict
    blind: bool
    agent: str
    signals: list[str]
    was_escalated: bool
    rule: str


class Agreement(Answer):
    reviewers: tuple[str, str]
    agreed: Estimate
    kappa: float | None = Field(description="Cohen's. Null where both used one class only.")


class Feedback(Answer):
    """Over the tasks that reviewers opened. Each task counts once, by its latest verdict."""

    tasks: int
    precision: dict[str, Estimate] = Field(description="By signal: how often something was wrong.")
    misses: Estimate = Field(description="The same, in the random sample of unflagged tasks.")
    classes: dict[str, dict[Verdict, Estimate]] = Field(description="By agent.")
    agreement: list[Agreement]


def labels(store: Store, request: FeedbackRequest) -> list[TaskLabel]:
    """Oldest first."""
    rows = store.rows("SELECT * FROM task_labels ORDER BY sequence, task_id")
    return [
        label
        for label in map(TaskLabel.model_validate, rows)
        if (not request.since or label.time >= request.since)
        and (not request.agent or label.agent in request.agent)
    ]


def latest(every: list[TaskLabel]) -> list[TaskLabel]:
    return list({label.task_id: label for label in every}.values())


def feedback(every: list[TaskLabel]) -> Feedback:
    final = latest(every)
    by_signal, by_agent = defaultdict(list), defaultdict(list)
    for label in final:
        by_agent[label.agent].append(label.verdict)
        for signal in label.signals:
            by_signal[signal].append(label)
    return Feedback(
        tasks=len(final),
        precision={signal: _wrong(by_signal[signal]) for signal in sorted(by_signal)},
        misses=_wrong(
            [each for each in final if each.rule == UNFLAGGED and not each.was_escalated]
        ),
        classes={
            agent: {verdict: share(given.count(verdict), len(given)) for verdict in VERDICTS}
            for agent, given in sorted(by_agent.items())
        },
        agreement=_agreement(every),
    )


def _wrong(among: list[TaskLabel]) -> Estimate:
    return share(sum(label.verdict not in HARMLESS for label in among), len(among))


def _agreement(every: list[TaskLabel]) -> list[Agreement]:
    by_task: dict[str, dict[str, Verdict]] = defaultdict(dict)
    for label in every:
        by_task[label.task_id][label.reviewer] = label.verdict
    pairs = defaultdict(list)
    for verdicts in by_task.values():
        for one, other in combinations(sorted(verdicts), 2):
            pairs[one, other].append((verdicts[one], verdicts[other]))
    found = []
    for reviewers, both in sorted(pairs.items()):
        agreed, count = sum(a == b for a, b in both), len(both)
        first, second = (Counter(side) for side in zip(*both, strict=True))
        chance = sum(first[verdict] * second[verdict] for verdict in first) / count**2
        kappa = round((agreed / count - chance) / (1 - chance), 4) if chance < 1 else None
        found.append(Agreement(reviewers=reviewers, agreed=share(agreed, count), kappa=kappa))
    return found
