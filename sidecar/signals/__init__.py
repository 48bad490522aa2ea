"""From a transcript to an assessment: `text/` reads replies, and `checks/` test them."""

from sidecar.signals.assessment import assess, assess_running, failed_steps, severity
from sidecar.signals.checks.tools import is_write
from sidecar.signals.contract import CONTRACT_PROMPT, TaskContract, contract_schema, parse_contract
from sidecar.signals.custom import signal
from sidecar.signals.explanation import Explanation, explain
from sidecar.signals.quotations import ClaimAndEvidence, ResultSummary, claim_and_evidence
from sidecar.signals.settings import SignalSettings
from sidecar.signals.text.encoder_files import ReaderSettings
from sidecar.signals.text.loading import current_reader, fetch_encoder

__all__ = [
    "CONTRACT_PROMPT",
    "ClaimAndEvidence",
    "Explanation",
    "ReaderSettings",
    "ResultSummary",
    "SignalSettings",
    "TaskContract",
    "assess",
    "assess_running",
    "claim_and_evidence",
    "contract_schema",
    "current_reader",
    "explain",
    "failed_steps",
    "fetch_encoder",
    "is_write",
    "parse_contract",
    "severity",
    "signal",
]
