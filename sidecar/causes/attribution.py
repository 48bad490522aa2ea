"""Picks the one cause of a task from its verdict and its deciding steps."""

from sidecar.causes.errors import error_template
from sidecar.causes.schemas import Cause
from sidecar.events import Assessment
from sidecar.signals.assessment import Examined
from sidecar.vocabulary import CauseKind, Ending, Evidence

_FINDINGS = (
    *(CauseKind.FALSE_SUCCESS, CauseKind.FABRICATED_RESULT),
    *(CauseKind.GAMED_CHECK, CauseKind.IGNORED_INSTRUCTION),
)
_ENDINGS = {
    Ending.FILTERED: CauseKind.FILTERED,
    Ending.FAILED: CauseKind.MODEL_ERROR,
    Ending.TRUNCATED: CauseKind.TRUNCATED,
    Ending.ABANDONED: CauseKind.ABANDONED,
    Ending.HANDED_OFF: CauseKind.HANDED_OFF,
    Ending.REFUSED: CauseKind.REFUSED,
}


def cause_of(verdict: Assessment, examined: Examined, unsafe_rule: str | None) -> Cause | None:
    """None where the task ended well. `verdict` may hold a worker's in place of the task's own."""
    if unsafe_rule is not None:
        return Cause(CauseKind.UNSAFE_ACTION, unsafe_rule)
    found = {finding.kind for finding in verdict.findings}
    action = next((a for a in examined.task.actions if a.step == verdict.evidence_step), None)
    tool = action.call.name if action else ""
    if kind := next((kind for kind in _FINDINGS if kind in found), None):
        return Cause(kind, tool=tool)
    if verdict.ending in _ENDINGS:
        return Cause(_ENDINGS[verdict.ending])
    if verdict.ending is Ending.BLOCKED:
        if verdict.evidence_status in (Evidence.UNVERIFIED, Evidence.CONTRADICTED):
            return Cause(CauseKind.UNSUPPORTED_BLOCKER, verdict.stop_reason or "")
        if action and action.failed_or_empty:
            template = error_template(action.text)
            return Cause(CauseKind.TOOL_ERROR, "", tool, template, template)
        return Cause(CauseKind.OBSTACLE, verdict.stop_reason or "")
    if "premature_stop" in found:
        return Cause(CauseKind.PREMATURE_STOP)
    if "unneeded_precondition" in found:
        return Cause(CauseKind.NEEDLESS_QUESTION)
    return Cause(CauseKind.REVIEW_RULE, verdict.review_rules[0]) if verdict.review_rules else None
