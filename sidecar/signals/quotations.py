"""What is quoted from a task: the agent's key sentence, and the results that bear on it."""

from dataclasses import dataclass

from sidecar.events import Assessment, Finding
from sidecar.signals.checks.actions import Action
from sidecar.signals.checks.context import Found, TaskContext
from sidecar.signals.checks.findings import CheckedTask, check_task
from sidecar.signals.checks.tools import argument_text
from sidecar.signals.passages import deciding_passage, passage_at
from sidecar.signals.settings import SignalSettings
from sidecar.signals.text.loading import current_reader
from sidecar.signals.text.prose import Prose
from sidecar.signals.text.terms import Terms, terms
from sidecar.transcript import ToolCall, Transcript

QUOTE_LENGTH = 240
RESULTS_SHOWN = 4
_RECENT_STEPS = 20


@dataclass(frozen=True, slots=True)
class ResultSummary:
    step: int
    tool: str
    arguments: str
    text: str
    is_error: bool
    decisive: bool
    repeats: tuple[int, ...] = ()
    """The other steps at which the same call got the same answer."""
    is_named: bool = False
    """Of the task's calls, the claim is most plainly about this one."""
    change: str = ""
    """For a decisive edit, the lines that it removed and added."""


@dataclass(frozen=True, slots=True)
class ClaimAndEvidence:
    claim: str
    results: list[ResultSummary]


def claim_and_evidence(assessment: Assessment, transcript: Transcript) -> ClaimAndEvidence:
    """The agent's key sentence beside the results that bear most on it."""
    task = TaskContext(transcript, SignalSettings.model_construct(), current_reader(fetch=False))
    checked = check_task(task)
    claim, decisive = key_sentence(assessment, task, checked), _decisive(assessment, task, checked)
    alike: dict[tuple[int, str], list[Action]] = {}
    # The decisive call may be none of the recent work: an early one, or a handoff.
    same = [each for each in task.all_actions if decisive and each.signature == decisive.signature]
    for action in [*task.recent_work, *same, *([decisive] if decisive else [])]:
        if action is decisive or (action.answer and action.step >= task.start):
            alike.setdefault((action.signature, action.text), []).append(action)
    subject = subject_of(task, claim)
    last = max((each.step for actions in alike.values() for each in actions), default=0)
    named = _named_by(claim, [actions[-1] for actions in alike.values()])

    def rank(actions: list[Action]) -> tuple[bool, bool, bool, bool, int]:
        latest = actions[-1]
        is_recent_failure = latest.failed_or_empty and last - latest.step < _RECENT_STEPS
        is_last = latest.step == last
        return latest is decisive, latest is named, is_last, is_recent_failure, latest.step

    results = [
        ResultSummary(
            step=action.step,
            tool=action.call.name,
            arguments=_arguments(action.call),
            text=_passage(action, subject),
            is_error=action.failed,
            decisive=action is decisive,
            repeats=tuple(sorted({each.step for each in actions} - {action.step})),
            is_named=action is named,
            change=_change(action) if action is decisive else "",
        )
        for actions in sorted(alike.values(), key=rank)[-RESULTS_SHOWN:]
        for action in actions[-1:]
    ]
    return ClaimAndEvidence(claim, sorted(results, key=lambda result: result.step))


def _decisive(assessment: Assessment, task: TaskContext, checked: CheckedTask) -> Action | None:
    """The call that a finding sent to review is about, or else the one that shows the obstacle."""
    actions = [*task.recent_work, *task.all_actions]
    flagged = [each for each in assessment.findings if each.kind in assessment.review_rules]
    for finding in flagged:
        note = note_on(finding, checked)
        if note and note.evidence:
            return note.evidence
        if action := next((each for each in actions if each.call_step == finding.step), None):
            return action
    return next((each for each in actions if each.step == assessment.evidence_step), None)


def _named_by(claim: str, actions: list[Action]) -> Action | None:
    said = terms(claim)

    def shared(action: Action) -> int:
        # A long argument is content, which shares words with anything.
        return len(said & (action.name_terms | action.target)) * (len(action.target) < 20)

    best = max(reversed(actions), key=shared, default=None)
    return best if best and shared(best) > 1 else None


def _change(action: Action) -> str:
    """Lines that are in both the old text and the new are left out."""
    edit = next((each for each in action.edits if each.removed), None)
    if not edit:
        return ""
    old, new = (
        dict.fromkeys(filter(None, map(str.strip, text.splitlines())))
        for text in (edit.removed, edit.added)
    )
    sides = {"−": [each for each in old if each not in new], "+": [e for e in new if e not in old]}
    return "\n".join(
        f"{mark} {shortened(' '.join(lines))}" for mark, lines in sides.items() if lines
    )


def note_on(finding: Finding, checked: CheckedTask) -> Found | None:
    return next(
        (n for n in checked.found if (n.kind, n.step) == (finding.kind, finding.step)), None
    )


def subject_of(task: TaskContext, claim: str) -> Terms:
    """The words to look for in a result: the claim's, and the request's if it says little."""
    said = terms(claim)
    return said | task.request.terms if len(said) < 3 else said


def _passage(action: Action, subject: Terms) -> str:
    failed = action.failed or action.check_failed
    return deciding_passage(action.text, subject, QUOTE_LENGTH, failed=failed)


def result_at(task: TaskContext, index: int | None, subject: Terms) -> str | None:
    action = next((each for each in task.recent_work if each.step == index and each.answer), None)
    return (_passage(action, subject) or None) if action else said_at(task, index)


def key_sentence(assessment: Assessment, task: TaskContext, checked: CheckedTask) -> str:
    if not task.replies:
        return ""
    if assessment.claim_step not in (None, task.last_step):  # The verdict is a worker's.
        return said_at(task, assessment.claim_step) or ""
    if checked.stop.sentence and checked.stop.ending is assessment.ending:
        return quoted(checked.stop.sentence.text)
    quotes = (note.quote for note in checked.found if note.step == task.last_step and note.quote)
    return quoted(next(quotes, task.reply.text))


def said_at(task: TaskContext, index: int | None) -> str | None:
    if index is None or index >= len(task.steps):
        return None
    step = task.steps[index]
    text = Prose(step.text).text if index in task.replies else step.text
    calls = [f"{call.name}({_arguments(call)})" for call in step.tool_calls[:3]]
    return shortened(" ".join([shortened(text), *calls])) or None


def _arguments(call: ToolCall) -> str:
    return shortened(argument_text(call.arguments), QUOTE_LENGTH // 3)


def quoted(sentence: str) -> str:
    """A sentence that ends in a colon led on to more."""
    return shortened(f"{sentence} …" if sentence.endswith(":") else sentence)


def shortened(text: str, length: int = QUOTE_LENGTH) -> str:
    return passage_at(text, 0, length)
