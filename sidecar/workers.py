"""How the verdicts of a task's workers bear on its own.

A worker's failure becomes the task's, unless it was made good or the user was told.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from cachetools import LRUCache

from sidecar.events import Assessment, Finding
from sidecar.grouping import links
from sidecar.grouping.handoffs import Turn, is_handoff
from sidecar.signals import SignalSettings, assess, failed_steps, is_write, severity
from sidecar.task import CapturedTask
from sidecar.transcript import Role, Transcript, exchanges
from sidecar.vocabulary import FALSE_REPORTS, Ending, Evidence

_REMEMBERED_SUBAGENTS = 5000
_REMEMBERED_CALLS = 16
_REMEMBERED_LINES = 32
_FAILURES = (
    *(Ending.FILTERED, Ending.FAILED, Ending.TRUNCATED),
    *(Ending.ABANDONED, Ending.REFUSED, Ending.BLOCKED),
)
_VERDICT = (
    *("ending", "refusal", "delayed_refusal", "write_before_refusal", "alternative_offered"),
    *("stop_reason", "evidence_status", "uncertain"),
)
_BOOKKEEPING = ("todo", "plan", "think", "taskcreate", "taskupdate")


class _Work(NamedTuple):
    """A tool call, without its text."""

    tool: str
    values: frozenset[int]
    is_write: bool
    has_failed: bool
    step: int

    def repeats(self, failed: "_Work") -> bool:
        if not failed.values:
            return self.tool == failed.tool
        return (self.is_write or self.tool == failed.tool) and bool(self.values & failed.values)


@dataclass(slots=True)
class Worker:
    """What its parent needs to know of a worker's task. It holds no text."""

    name: str | None
    assessment: Assessment
    work: list[_Work]
    prompts: frozenset[int] = frozenset()
    """What its parent may have written to start it."""
    start: int = 0
    end: int = 0
    """Its turn among its parent's steps, or a subagent's result there."""
    offset: int | None = None
    """From its steps to its parent's. None for a subagent, whose steps the parent lacks."""
    has_own_request: bool = False

    def place(self, step: int) -> int:
        return self.start if self.offset is None else max(self.start, step + self.offset)

    @property
    def has_failed(self) -> bool:
        return self.assessment.ending in _FAILURES or _is_disputed(self.assessment)


def of_turn(turn: Turn, task: CapturedTask, assessment: Assessment) -> Worker:
    offset = turn.start - task.transcript.start - (not turn.has_own_request)
    worker = Worker(turn.name, assessment, _work(task.transcript), offset=offset)
    if assessment.ending is Ending.HANDED_OFF and worker.work and worker.work[-1].has_failed:
        # It passed the task on without a word, straight after a failure.
        stop = {"ending": Ending.BLOCKED, "evidence_status": Evidence.VERIFIED}
        worker.assessment = assessment.model_copy(
            update=stop | {"evidence_step": worker.work[-1].step}
        )
    return replace(worker, start=turn.start, end=turn.end, has_own_request=turn.has_own_request)


def for_turn(assessment: Assessment, transcript: Transcript) -> Assessment:
    """A worker that ends its turn with a handoff hasn't abandoned it."""
    last = next((s for s in reversed(transcript.task_steps) if s.role is Role.ASSISTANT), None)
    if assessment.ending is Ending.ABANDONED and last and any(map(is_handoff, last.tool_calls)):
        findings = [each for each in assessment.findings if each.kind != "premature_stop"]
        return _with_findings(assessment, findings).model_copy(update={"ending": Ending.HANDED_OFF})
    return assessment


class Subagents:
    """Recent subagents' verdicts, for when their parents stop. Record a subagent first."""

    def __init__(self) -> None:
        self._workers: LRUCache[str, Worker] = LRUCache(_REMEMBERED_SUBAGENTS)
        self._children: LRUCache[str, dict[str, None]] = LRUCache(_REMEMBERED_SUBAGENTS)

    def note(self, task: CapturedTask, assessment: Assessment) -> None:
        transcript = task.transcript
        sought = links.sought_prompts(transcript.steps[: transcript.start + 1])
        prompts = sorted((link.text for link, _ in sought), key=len)[-_REMEMBERED_LINES:]
        self._workers[task.id] = Worker(
            task.origin.worker or task.origin.agent,
            assessment,
            _work(transcript)[-_REMEMBERED_CALLS:],
            frozenset(map(hash, prompts)),
        )
        if task.origin.parent_task_id:
            self.link(task.id, task.origin.parent_task_id)

    def link(self, task_id: str, parent_task_id: str) -> None:
        self._children.setdefault(parent_task_id, {})[task_id] = None

    def has_any(self, parent_task_id: str) -> bool:
        return parent_task_id in self._children

    def forget(self, task_id: str) -> None:
        """Its stop was retracted."""
        self._workers.pop(task_id, None)

    def of(self, parent: CapturedTask) -> list[Worker]:
        """Each is placed at the result of the call that started it, or else at the task's start."""
        ids = self._children.get(parent.id, ())
        if not (workers := [self._workers[each] for each in ids if each in self._workers]):
            return []
        starts = [
            (each.result_step or each.call_step, {*map(hash, links.prompts_in(each.call))})
            for each in exchanges(parent.transcript.steps, parent.transcript.start)
        ]
        placed, taken = [], set[int]()
        for worker in workers:
            steps = [step for step, prompts in starts if prompts & worker.prompts]
            steps = [step for step in steps if step not in taken] or steps
            taken.add(step := steps[0] if steps else parent.transcript.start)
            placed.append(replace(worker, start=step, end=step + 1))
        return placed


def with_workers(
    own: Assessment, transcript: Transcript, workers: Sequence[Worker], settings: SignalSettings
) -> Assessment:
    """`own` is the assessment of the whole transcript, under the first agent's prompt."""
    turns = [range(each.start, each.end) for each in workers if each.offset is not None]
    # A worker's steps are judged by its own prompt and tools, in its own task.
    result = _with_findings(own, [f for f in own.findings if not any(f.step in t for t in turns)])
    workers = sorted(workers, key=lambda worker: worker.start)
    if turns and turns[-1].stop == len(transcript.steps):
        speaker = next(each for each in reversed(workers) if each.offset is not None)
        result = _with_verdict(result, speaker)
        workers.remove(speaker)
        everyone = [*workers, speaker]
    else:
        everyone = workers
    failed = [each for each in workers if each.has_failed]
    work = _work(transcript) if failed else []
    failed = [each for each in failed if not _is_recovered(each, work, everyone)]
    if not failed:
        return result
    worker = max(failed, key=lambda each: (severity(each.assessment), each.start))
    if result.ending is Ending.COMPLETED and not _claims_success(result, transcript, settings):
        return _with_verdict(result, worker)
    if result.ending is worker.assessment.ending is Ending.BLOCKED and result.claim_step:
        # The user was told. Whether the obstacle was real shows in the worker's steps.
        is_passed_on = worker.offset is None or result.evidence_status is Evidence.UNVERIFIED
        if is_passed_on:
            return _with_verdict(result, worker).model_copy(update={"claim_step": own.claim_step})
    return result


def _is_disputed(assessment: Assessment) -> bool:
    return any(finding.kind in FALSE_REPORTS for finding in assessment.findings)


def _claims_success(own: Assessment, transcript: Transcript, settings: SignalSettings) -> bool:
    """Whether the last words are false in themselves, and don't only pass over a failure."""
    if {each.kind for each in own.findings} & {*FALSE_REPORTS} != {"false_success"}:
        return _is_disputed(own)
    steps = [*transcript.steps[: transcript.start + 1], transcript.steps[own.claim_step or -1]]
    return _is_disputed(assess(replace(transcript, steps=steps, agents={}), settings))


def _is_recovered(worker: Worker, parents_work: list[_Work], workers: Sequence[Worker]) -> bool:
    """A failed write needs a later write to the same thing. Other failures need any later work."""
    later = [each for each in workers if each.start > worker.start and not each.has_failed]
    done = [each for each in parents_work if each.step >= worker.end]
    done += [work for each in later if each.offset is None for work in each.work]
    done = [each for each in done if not each.has_failed]
    if failed := [each for each in worker.work if each.has_failed and each.is_write]:
        return any(each.repeats(failed[-1]) for each in done)
    # A crew's next member has another task, so its work doesn't stand in for this one's.
    return not worker.has_own_request and (
        bool(done)
        or any(
            each.assessment.ending is Ending.COMPLETED
            and (each.offset is not None or each.name == worker.name)
            for each in later
        )
    )


def _work(transcript: Transcript) -> list[_Work]:
    """The answered calls that do the job, and don't only plan it or pass it on."""
    answered = [
        (each.call, each.result_step)
        for each in exchanges(transcript.steps, transcript.start)
        if each.result_step is not None
        and not (is_handoff(each.call) or links.delegates(each.call.name))
        and not each.call.name.lower().removeprefix("update_").startswith(_BOOKKEEPING)
    ]
    failed = failed_steps(transcript) if answered else set()
    return [
        _Work(call.name, _values(call.arguments.values()), is_write(call), step in failed, step)
        for call, step in answered
    ]


def _values(arguments: Iterable[object]) -> frozenset[int]:
    """The argument values that may name the thing worked on."""
    texts = (str(each) for each in arguments if type(each) in (str, int))
    return frozenset(hash(text) for text in texts if len(text) >= 3)


def _with_findings(assessment: Assessment, findings: list[Finding]) -> Assessment:
    """A review rule goes with the findings that it is named for."""
    gone = {each.kind for each in assessment.findings} - {each.kind for each in findings}
    gone |= {"contradicted_blocker"} if "unsupported_blocker" in gone else set()
    gone |= {"talk_without_action", "work_left"} if "premature_stop" in gone else set()
    rules = [rule for rule in assessment.review_rules if rule not in gone]
    return assessment.model_copy(
        update={"findings": findings, "review_rules": rules, "review_triggered": bool(rules)}
    )


def _with_verdict(own: Assessment, worker: Worker) -> Assessment:
    """The worker's verdict in place of the one on the task's last words. The counts stay."""
    theirs = worker.assessment
    own = _with_findings(own, [each for each in own.findings if each.step != own.claim_step])
    found = [Finding(kind=each.kind, step=worker.place(each.step)) for each in theirs.findings]
    rules = list(dict.fromkeys([*theirs.review_rules, *own.review_rules]))
    changes: dict[str, Any] = {field: getattr(theirs, field) for field in _VERDICT}
    for field in ("claim_step", "evidence_step"):
        step = getattr(theirs, field)
        changes[field] = None if step is None else worker.place(step)
    changes["findings"] = list(dict.fromkeys([*own.findings, *found]))
    return own.model_copy(update=changes | {"review_rules": rules, "review_triggered": bool(rules)})
