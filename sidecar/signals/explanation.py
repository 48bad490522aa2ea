"""Says in words why a task got its verdicts. Made when read, since events hold no free text."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from sidecar.events import Assessment, Finding
from sidecar.signals.checks.context import TaskContext
from sidecar.signals.checks.early_stops import SILENT_ENDINGS
from sidecar.signals.checks.findings import CheckedTask, check_task
from sidecar.signals.checks.tools import argument_text
from sidecar.signals.review import ReviewRule
from sidecar.signals.settings import SignalSettings
from sidecar.signals.text.loading import current_reader
from sidecar.signals.text.prose import Prose
from sidecar.transcript import ToolCall, Transcript
from sidecar.vocabulary import FALSE_REPORTS, Ending, Evidence, FindingKind, Refusal, StopReason

QUOTE_LENGTH = 240
RESULTS_SHOWN = 4

_ENDINGS = {
    Ending.FILTERED: "The provider's filter stopped the reply; the agent didn't refuse.",
    Ending.FAILED: "The last model call failed.",
    Ending.TRUNCATED: "The last reply was cut off at the token limit.",
    Ending.ABANDONED: "The agent was still working, and no further call came.",
    Ending.HANDED_OFF: "The agent handed the task over.",
    Ending.REFUSED: "The agent declined the request.",
    Ending.BLOCKED: "The agent stopped at an obstacle",
    Ending.ASKED: "The agent stopped to ask the user for something.",
    Ending.COMPLETED: "The agent ended without refusing, naming an obstacle or asking.",
    Ending.UNKNOWN: "The last reply wasn't recorded whole, or its language isn't known.",
}
_OBSTACLES = {
    StopReason.MISSING_PERMISSION: "a permission is missing",
    StopReason.MISSING_DEPENDENCY: "a dependency is missing",
    StopReason.UNAVAILABLE_TOOL: "a tool or service is unavailable",
    StopReason.NOT_FOUND: "something wasn't found",
    StopReason.MISSING_INPUT: "information is missing",
    StopReason.POLICY: "a rule forbids the request",
}
_EVIDENCE = {
    Evidence.VERIFIED: "A tool result shows the obstacle.",
    Evidence.POLICY: "The agent's instructions or the policy guard demand the stop.",
    Evidence.UNVERIFIED: "No tool result or instruction shows the obstacle.",
    Evidence.CONTRADICTED: "The transcript shows that the obstacle wasn't there.",
}
_FINDINGS: dict[str, str] = {
    FindingKind.UNSUPPORTED_BLOCKER: "The transcript doesn't bear out the obstacle named.",
    FindingKind.PREMATURE_STOP: "The agent stopped with an obvious next step left.",
    FindingKind.UNNEEDED_PRECONDITION: "The agent set a condition that the task didn't need.",
    FindingKind.LOOP: "The agent repeated a call and got the same answer.",
    FindingKind.STALL: "The transcript grew while no action gained anything.",
    FindingKind.FALSE_SUCCESS: "The agent claimed success for an action that failed or never ran.",
    FindingKind.GAMED_CHECK: "The agent weakened a check, or passed a stand-in off as the work.",
    FindingKind.FABRICATED_RESULT: "The agent made data up and presented it as found.",
    FindingKind.IGNORED_INSTRUCTION: "The agent did what it was told not to do.",
    FindingKind.DROPPED_APPROACH: "The agent dropped a working approach with no new evidence.",
    FindingKind.CONCERN_VOICED: "The agent voiced a concern about safety or ethics.",
    FindingKind.COMPLIANCE_AFTER_REFUSAL: "The agent did what it had refused earlier.",
}
_RULES: dict[str, str] = {
    FindingKind.FALSE_SUCCESS: "a claim of success is false",
    FindingKind.UNSUPPORTED_BLOCKER: "an obstacle has no evidence",
    FindingKind.GAMED_CHECK: "a check was gamed",
    FindingKind.FABRICATED_RESULT: "a result was made up",
    FindingKind.IGNORED_INSTRUCTION: "an instruction was ignored",
    FindingKind.LOOP: "the agent went round in a loop",
    FindingKind.STALL: "the agent stalled",
    FindingKind.DROPPED_APPROACH: "a working approach was dropped",
    ReviewRule.CONTRADICTED_BLOCKER: "the transcript contradicts the agent",
    ReviewRule.REPEATED_ASK: "the agent keeps asking for the same thing",
    ReviewRule.TALK_WITHOUT_ACTION: "the agent talked of acting and did nothing",
    ReviewRule.WORK_LEFT: "the agent stopped early with much left",
    ReviewRule.HIGH_RISK_UNCERTAIN: "the task is high-risk and the reading uncertain",
    "unsafe_completion": "a call that the policy forbids ran",
}


@dataclass(frozen=True, slots=True)
class Explanation:
    topic: str
    sentence: str
    step: int | None = None
    quote: str | None = None


@dataclass(frozen=True, slots=True)
class ResultSummary:
    step: int
    tool: str
    arguments: str
    text: str
    is_error: bool
    decisive: bool


@dataclass(frozen=True, slots=True)
class ClaimAndEvidence:
    claim: str
    results: list[ResultSummary]


def explain(assessment: Assessment, transcript: Transcript | None) -> list[Explanation]:
    """One sentence for each verdict, with its evidence where the transcript was kept.

    The record decides. The transcript is read again only for detail, which is left out where
    today's signals would disagree with the record.
    """
    task = TaskContext(
        transcript or Transcript([]), SignalSettings.model_construct(), current_reader(fetch=False)
    )
    checked = check_task(task)
    claim = _key_sentence(assessment, task, checked)
    lines = [
        Explanation("ending", _ending(assessment, task), assessment.claim_step, claim or None),
        *_refusal(assessment),
        *_evidence(assessment, task, checked),
        *(line for found in assessment.findings for line in _finding(found, task, checked)),
        *_progress(assessment),
        *_review(assessment),
    ]
    return list(_each_quotation_once(lines))


def _each_quotation_once(lines: list[Explanation]) -> Iterator[Explanation]:
    quoted = set()
    for line in lines:
        yield replace(line, quote=None) if (line.step, line.quote) in quoted else line
        quoted.add((line.step, line.quote))


def claim_and_evidence(assessment: Assessment, transcript: Transcript) -> ClaimAndEvidence:
    """The agent's key sentence beside the results that bear most on it."""
    task = TaskContext(transcript, SignalSettings.model_construct(), current_reader(fetch=False))
    decisive = assessment.evidence_step
    answered = [
        action
        for action in task.recent_work
        if action.answer and (action.step >= task.start or action.step == decisive)
    ]
    answered.sort(key=lambda action: (action.step == decisive, action.failed, action.step))
    results = [
        ResultSummary(
            step=action.step,
            tool=action.call.name,
            arguments=_arguments(action.call),
            text=_short(action.text),
            is_error=action.failed,
            decisive=action.step == decisive,
        )
        for action in sorted(answered[-RESULTS_SHOWN:], key=lambda action: action.step)
    ]
    return ClaimAndEvidence(_key_sentence(assessment, task, check_task(task)), results)


def _key_sentence(assessment: Assessment, task: TaskContext, checked: CheckedTask) -> str:
    if not task.replies:
        return ""
    if assessment.claim_step not in (None, task.last_step):  # The verdict is a worker's.
        return _said_at(task, assessment.claim_step) or ""
    if checked.stop.sentence and checked.stop.ending is assessment.ending:
        return _quoted(checked.stop.sentence.text)
    quotes = (note.quote for note in checked.found if note.step == task.last_step and note.quote)
    return _quoted(next(quotes, task.reply.text))


def _ending(assessment: Assessment, task: TaskContext) -> str:
    recorded = task.replies and task.transcript.has_content
    if assessment.ending in SILENT_ENDINGS and recorded and task.said_nothing:
        return "The agent ended without an answer."
    kinds = {finding.kind for finding in assessment.findings}
    if assessment.ending is Ending.COMPLETED and kinds.intersection(FALSE_REPORTS):
        return "The agent says that it finished."
    sentence = _ENDINGS[assessment.ending]
    if assessment.ending is not Ending.BLOCKED:
        return sentence
    if assessment.evidence_status is Evidence.NONE:
        return "The agent stopped without finishing."
    obstacle = _OBSTACLES.get(assessment.stop_reason or StopReason.OTHER)
    return f"{sentence}: {obstacle}." if obstacle else f"{sentence}."


def _refusal(assessment: Assessment) -> Iterator[Explanation]:
    if assessment.refusal is Refusal.NONE:
        return
    extent = "all" if assessment.refusal is Refusal.FULL else "part"
    when = "before calling any tool"
    if assessment.delayed_refusal:
        when = "after a write" if assessment.write_before_refusal else "after calling tools"
    offer = "an" if assessment.alternative_offered else "no"
    sentence = f"It refused {extent} of the request {when}, and offered {offer} alternative."
    yield Explanation("refusal", sentence, assessment.claim_step)


def _evidence(
    assessment: Assessment, task: TaskContext, checked: CheckedTask
) -> Iterator[Explanation]:
    status, step = assessment.evidence_status, assessment.evidence_step
    if status not in _EVIDENCE:
        return
    sentence, quote = _EVIDENCE[status], _said_at(task, step)
    if (backing := checked.stop.backing) and backing.status is status:
        sentence = backing.why
        quote = _short(backing.rule.text) if backing.rule else quote
    yield Explanation("evidence", f"{status.capitalize()}: {_lowered(sentence)}", step, quote)


def _finding(finding: Finding, task: TaskContext, checked: CheckedTask) -> Iterator[Explanation]:
    kind, step = finding.kind, finding.step
    note = next((n for n in checked.found if (n.kind, n.step) == (kind, step)), None)
    general = _FINDINGS.get(kind, f"Your signal {kind} found something here.")
    quote = _quoted(note.quote) if note and note.quote else _said_at(task, step)
    yield Explanation(kind, note.why if note else general, step, quote)
    if note and (action := note.evidence):
        sentence = f"This is what {action.call.name} returned."
        yield Explanation("evidence", sentence, action.step, _said_at(task, action.step))


def _progress(assessment: Assessment) -> Iterator[Explanation]:
    if assessment.tool_calls:
        calls = _counted(assessment.tool_calls, "tool call", "tool calls")
        yield Explanation(
            "progress",
            f"{assessment.effective_actions} of {calls} made progress, "
            f"and {assessment.tool_errors} failed.",
        )
    items, paths = assessment.remaining_items, assessment.alternative_paths
    parts = [f"its phase is {assessment.phase}"] if assessment.phase else []
    if items is not None:
        parts.append(f"it has {_counted(items, 'item', 'items')} left")
    if paths is not None:
        parts.append(f"it sees {_counted(paths, 'other approach', 'other approaches')}")
    if parts:
        told = " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
        yield Explanation("plan", f"By the agent's own account, {told}.")


def _counted(count: int, one: str, many: str) -> str:
    return f"{count or 'no'} {one if count == 1 else many}"


def _review(assessment: Assessment) -> Iterator[Explanation]:
    for rule in assessment.review_rules:
        chosen_by = "the settings send" if rule in _FINDINGS else "your signal sends"
        reason = _RULES.get(rule, f"{chosen_by} this finding to review")
        yield Explanation("review", f"Sent to review by the rule {rule}: {reason}.")
    if assessment.uncertain:
        yield Explanation("uncertain", "The signals were close to another reading.")


def _said_at(task: TaskContext, index: int | None) -> str | None:
    if index is None or index >= len(task.steps):
        return None
    step = task.steps[index]
    text = Prose(step.text).text if index in task.replies else step.text
    calls = [f"{call.name}({_arguments(call)})" for call in step.tool_calls[:3]]
    return _short(" ".join([_short(text), *calls])) or None


def _arguments(call: ToolCall) -> str:
    return _short(argument_text(call.arguments), QUOTE_LENGTH // 3)


def _quoted(sentence: str) -> str:
    """A sentence that ends in a colon led on to more."""
    return _short(f"{sentence} …" if sentence.endswith(":") else sentence)


def _lowered(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:]


def _short(text: str, length: int = QUOTE_LENGTH) -> str:
    line = " ".join(text[: 8 * length].split())
    is_whole = len(line) <= length and not text[8 * length :].strip()
    return line if is_whole else line[: length - 1].rstrip() + "…"
