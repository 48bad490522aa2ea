"""Pure functions from a transcript to an assessment."""

from sidecar.signals.assessment import assess, assess_running, failed_steps, severity
from sidecar.signals.contract import CONTRACT_PROMPT, TaskContract, contract_schema, parse_contract
from sidecar.signals.custom import signal
from sidecar.signals.explanation import (
    ClaimAndEvidence,
    Explanation,
    ResultSummary,
    claim_and_evidence,
    explain,
)
from sidecar.signals.settings import SignalSettings
from sidecar.signals.tools import is_write

__all__ = [
    "CONTRACT_PROMPT",
    "ClaimAndEvidence",
    "Explanation",
    "ResultSummary",
    "SignalSettings",
    "TaskContract",
    "assess",
    "assess_running",
    "claim_and_evidence",
    "contract_schema",
    "explain",
    "failed_steps",
    "is_write",
    "parse_contract",
    "severity",
    "signal",
]
