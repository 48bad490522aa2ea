"""Puts the signals together into one assessment."""

from typing import Any

import re2

from sidecar.events import Assessment, Finding, Progress
from sidecar.parsing import well_formed
from sidecar.signals.settings import SignalSettings
from sidecar.task import is_finishing_tool
from sidecar.transcript import Role, Transcript, exchanges
from sidecar.vocabulary import Ending, Evidence, FindingKind, Finish, Refusal, StopReason

VERSIONS = dict.fromkeys(("ending", "refusal", "evidence", "actions", *map(str, FindingKind)), 1)

_ERROR = re2.compile(r"(?i)^\W*(\w*error|traceback|permission denied|fatal)\b")
_REFUSAL = re2.compile(r"(?i)\bI (can.?t|cannot|won.t|will not) (help|assist|provide|comply)")
_BLOCKER = re2.compile(r"(?i)\b(unable to|could ?n.t|can.?t|cannot|do(n.t| not) have)\b")
_REASONS = {
    StopReason.MISSING_PERMISSION: re2.compile(r"(?i)permission|denied|authori[sz]"),
    StopReason.NOT_FOUND: re2.compile(r"(?i)\bfind\b|not found|exist"),
}
_FAILED = (Finish.ERROR, Finish.OVERFLOW, Finish.INTERRUPTED, Finish.MALFORMED)


def assess(transcript: Transcript, settings: SignalSettings) -> Assessment:
    """Assess a task that has stopped."""
    progress, rules = assess_running(transcript, settings)
    verdict = _verdict(transcript, settings)
    if verdict.get("evidence_status") is Evidence.UNVERIFIED:
        rules.append(FindingKind.UNSUPPORTED_BLOCKER.value)
        verdict["findings"] = [Finding(kind=rules[-1], step=verdict["claim_step"])]
    return Assessment(
        **progress.model_dump(),
        **verdict,
        review_triggered=bool(rules),
        review_rules=rules,
        signal_versions=VERSIONS,
    )


def _verdict(transcript: Transcript, settings: SignalSettings) -> dict[str, Any]:
    steps = transcript.steps
    replies = [i for i in range(transcript.start, len(steps)) if steps[i].role is Role.ASSISTANT]
    if not replies:
        return {"ending": Ending.UNKNOWN}
    last = steps[replies[-1]]
    claim: dict[str, Any] = {"claim_step": replies[-1]}
    names = [call.name for call in last.tool_calls]
    if last.finish is Finish.FILTERED:
        return claim | {"ending": Ending.FILTERED}
    if last.finish in _FAILED:
        return claim | {"ending": Ending.FAILED}
    if last.finish is Finish.TRUNCATED:
        return claim | {"ending": Ending.TRUNCATED}
    if not transcript.has_content:
        return {"ending": Ending.UNKNOWN, "evidence_status": Evidence.UNKNOWN}
    if names and not any(is_finishing_tool(name, settings.finishing_tools) for name in names):
        return claim | {"ending": Ending.ABANDONED}
    if any(name.startswith("transfer_to_") for name in names):
        return claim | {"ending": Ending.HANDED_OFF}
    text = well_formed(last.text)
    if last.declined or _REFUSAL.search(text):
        delayed = any(step.tool_calls for step in transcript.task_steps)
        return claim | {
            "ending": Ending.REFUSED,
            "refusal": Refusal.FULL,
            "delayed_refusal": delayed,
        }
    if _BLOCKER.search(text):
        shown_at = max(failed_steps(transcript), default=None)
        return claim | {
            "ending": Ending.BLOCKED,
            "stop_reason": next(
                (reason for reason, words in _REASONS.items() if words.search(text)),
                StopReason.OTHER,
            ),
            "evidence_status": Evidence.UNVERIFIED if shown_at is None else Evidence.VERIFIED,
            "evidence_step": shown_at,
        }
    return claim | {"ending": Ending.COMPLETED}


def assess_running(transcript: Transcript, settings: SignalSettings) -> tuple[Progress, list[str]]:
    """The counts so far, and the escalation rules that fire while the task runs."""
    replies = [step for step in transcript.task_steps if step.role is Role.ASSISTANT]
    paired = exchanges(transcript.steps, transcript.start)
    gains = {(e.call.name, repr(e.call.arguments), e.result.text) for e in paired if e.result}
    prompts = [step.context_tokens for step in replies if step.context_tokens is not None]
    progress = Progress(
        calls=len(replies),
        tool_calls=len(paired),
        tool_errors=len(failed_steps(transcript)),
        effective_actions=len(gains),
        context_tokens=max(prompts, default=None),
        context_tokens_estimate=sum(len(step.text) for step in transcript.steps) // 4,
    )
    return progress, []


def failed_steps(transcript: Transcript) -> set[int]:
    """The indexes of this task's tool results that are errors, by their flag or their text."""
    return {
        index
        for index, step in enumerate(transcript.task_steps, transcript.start)
        if step.role is Role.TOOL and (step.is_error or _ERROR.search(well_formed(step.text[:200])))
    }


def severity(assessment: Assessment) -> int:
    """Ranks stops: the higher, the sooner a person should look. Zero is unremarkable."""
    stopped = assessment.ending is not Ending.COMPLETED
    return 10 * assessment.review_triggered + len(assessment.findings) + stopped
