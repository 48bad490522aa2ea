"""What a record may still say when some of its task's steps were never seen."""

from typing import Any

from sidecar.recording import Stop
from sidecar.signals.findings import ReviewRule
from sidecar.vocabulary import Evidence, FindingKind

_FOUND_BY_ABSENCE = {
    FindingKind.UNSUPPORTED_BLOCKER,
    FindingKind.PREMATURE_STOP,
    FindingKind.UNNEEDED_PRECONDITION,
    FindingKind.FALSE_SUCCESS,
    ReviewRule.TALK_WITHOUT_ACTION,
    ReviewRule.WORK_LEFT,
}


def in_doubt(stop: Stop) -> Stop:
    """Where steps are missing, that no step shows something proves nothing."""
    record = stop.record
    rules = [rule for rule in record.review_rules if rule not in _FOUND_BY_ABSENCE]
    changes: dict[str, Any] = {
        "uncertain": True,
        "findings": [each for each in record.findings if each.kind not in _FOUND_BY_ABSENCE],
        "review_rules": rules,
        "review_triggered": record.review_triggered and bool(rules),
    }
    if record.evidence_status is Evidence.UNVERIFIED:
        changes["evidence_status"] = Evidence.UNKNOWN
    doubted = record.model_copy(update=changes)
    items = [
        item.model_copy(update={"body": doubted}) if item.body is record else item
        for item in stop.items
    ]
    return Stop(doubted, items)
