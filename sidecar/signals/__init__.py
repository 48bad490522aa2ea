"""Pure functions from a transcript to an assessment."""

from sidecar.signals.assessment import assess, assess_running, failed_steps, severity
from sidecar.signals.explanation import (
    ClaimAndEvidence,
    Explanation,
    ResultSummary,
    claim_and_evidence,
    explain,
)
from sidecar.signals.settings import SignalSettings

__all__ = [
    "ClaimAndEvidence",
    "Explanation",
    "ResultSummary",
    "SignalSettings",
    "assess",
    "assess_running",
    "claim_and_evidence",
    "explain",
    "failed_steps",
    "severity",
]
