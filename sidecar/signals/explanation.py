"""Says in words why a task got its verdicts. Made when read, since events hold no free text."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from sidecar.events import Assessment, Finding
from sidecar.signals.checks.context import TaskContext
from sidecar.signals.checks.early_stops import SILENT_ENDINGS
from sidecar.signals.checks.findings import CheckedTask, check_task
from sidecar.signals.quotations import (
    key_sentence,
    note_on,
    quoted,
    result_at,
    said_at,
    shortened,
    subject_of,
)
from sidecar.signals.review import ReviewRule
from sidecar.signals.settings import SignalSettings
from sidecar.signals.text.loading import current_reader
from sidecar.signals.text.terms import Terms
from sidecar.transcript import Transcript
from sidecar.vocabulary import FALSE_REPORTS, Ending, Evidence, FindingKind, Refusal, StopReason

RETURNED = "This is what"
"""Starts a sentence that only introduces its quotation."""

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
    FindingKind.UNSUPPORTED_BLOCKER: "The transcript doesn't show the obstacle named.",
    FindingKind.PREMATURE_STOP: "The agent stopped with an obvious next step left.",
    FindingKind.UNNEEDED_PRECONDITION: "The agent set a condition that the task didn't need.",
    FindingKind.LOOP: "The agent repeated a call and got the same answer.",
    FindingKind.STALL: "Several replies in a row called tools and made no progress.",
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
    FindingKind.LOOP: "the agent repeated a call",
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


def explain(assessment: Assessment, transcript: Transcript | None) -> list[Explanation]:
    """One sentence for each verdict, with its evidence where the transcript was kept.

    The record decides. The transcript is read again only for detail, which is left out where
    today's signals would disagree with the record.
    """
    task = TaskContext(
        transcript or Transcript([]), SignalSettings.model_construct(), current_reader(fetch=False)
    )
    checked = check_task(task)
    claim = key_sentence(assessment, task, checked)
    subject = subject_of(task, claim)
    lines = [
        Explanation("ending", _ending(assessment, task), assessment.claim_step, claim or None),
        *_refusal(assessment),
        *_evidence(assessment, task, checked, subject),
        *(
            line
            for found in assessment.findings
            for line in _finding(found, task, checked, subject)
        ),
        *_progress(assessment),
        *_review(assessment),
    ]
    return list(_each_quotation_once(lines))


def _each_quotation_once(lines: list[Explanation]) -> Iterator[Explanation]:
    seen = set()
    for line in lines:
        yield replace(line, quote=None) if (line.step, line.quote) in seen else line
        seen.add((line.step, line.quote))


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
    assessment: Assessment, task: TaskContext, checked: CheckedTask, subject: Terms
) -> Iterator[Explanation]:
    status, step = assessment.evidence_status, assessment.evidence_step
    if status not in _EVIDENCE:
        return
    sentence, quote = _EVIDENCE[status], result_at(task, step, subject)
    if (backing := checked.stop.backing) and backing.status is status:
        sentence = backing.why
        quote = shortened(backing.rule.text) if backing.rule else quote
    yield Explanation("evidence", f"{status.capitalize()}: {_lowered(sentence)}", step, quote)


def _finding(
    finding: Finding, task: TaskContext, checked: CheckedTask, subject: Terms
) -> Iterator[Explanation]:
    kind, step = finding.kind, finding.step
    note = note_on(finding, checked)
    general = _FINDINGS.get(kind, f"Your signal {kind} found something here.")
    quote = quoted(note.quote) if note and note.quote else said_at(task, step)
    yield Explanation(kind, note.why if note else general, step, quote)
    if note and (action := note.evidence):
        sentence = f"{RETURNED} {action.call.name} returned."
        yield Explanation("evidence", sentence, action.step, result_at(task, action.step, subject))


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
        yield Explanation("uncertain", "The signals are unsure of this.")


def _lowered(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:]
