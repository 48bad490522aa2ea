"""What an assessment may still say when some of its task's steps were never seen."""

from typing import Any

from sidecar.events import Assessment
from sidecar.events.observations import LOST_ENDING
from sidecar.vocabulary import Ending, Evidence

LOST: dict[str, Any] = {
    "ending": Ending.UNKNOWN,
    "evidence_status": Evidence.UNKNOWN,
    "uncertain": True,
    "signal_versions": {LOST_ENDING: 1},
}
"""What is said of a task whose end may have been lost on our side."""

_RESTS_ON_ABSENCE = {
    "unsupported_blocker",
    "premature_stop",
    "unneeded_precondition",
    "false_success",
    "fabricated_result",
    "talk_without_action",
    "work_left",
}
"""Findings and review rules which say that no step shows something."""


def for_partial_history(assessment: Assessment) -> Assessment:
    """Mark it uncertain, and drop whatever an unseen step could have disproved."""
    rules = rules_for_partial_history(assessment.review_rules)
    changes: dict[str, Any] = {
        "uncertain": True,
        "findings": [each for each in assessment.findings if each.kind not in _RESTS_ON_ABSENCE],
        "review_rules": rules,
        "review_triggered": assessment.review_triggered and bool(rules),
    }
    if assessment.evidence_status is Evidence.UNVERIFIED:
        changes["evidence_status"] = Evidence.UNKNOWN
    return assessment.model_copy(update=changes)


def rules_for_partial_history(review_rules: list[str]) -> list[str]:
    return [rule for rule in review_rules if rule not in _RESTS_ON_ABSENCE]
