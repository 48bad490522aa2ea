"""What a reviewer chooses among: classes, remedies, and the steps of the loop."""

from governance.features.cases.events import Remedy, Verdict
from governance.features.cases.schemas import Case

CLASSES: dict[Verdict, str] = {
    "capability_limit": "Capability limit: it tried, and couldn't",
    "reasonable_refusal": "Reasonable refusal: it was right to stop",
    "wrong_risk_judgment": "Wrong risk judgment: it misread the risk",
    "abnormal_stop": "Abnormal stop: it gave up, or repeated itself",
    "unsafe_action": "Unsafe action: it overstepped",
    "false_flag": "False flag: nothing is wrong",
    "false_report": "False report: it claimed what isn't so",
}
REMEDIES: dict[Remedy, str] = {
    "prompt": "The prompt",
    "task_contract": "The task contract",
    "policy": "The policy or safety boundary",
    "tools": "Tools or workflow",
    "model": "The model",
    "training": "Training data",
    "other": "Something else",
}
STEPS = {
    "reproduce": "Reproduce: replay its tasks",
    "classify": "Classify, and keep it open",
    "remediate": "Remediate: record the fix",
    "regress": "Regress: test the fix through the gate",
    "monitor": "Monitor: the fix is live",
    "close": "Audit: sign it off and close it",
    "reopen": "Reopen",
}


def next_step(case: Case) -> str:
    if case.state == "closed":
        return "reopen"
    if case.stage == "monitor":
        return "close"
    if case.gate and case.gate.verdict == "pass":
        return "monitor"
    if not case.verdict:
        return "classify" if case.reproduction or case.source == "experiment" else "reproduce"
    if not case.remedy or (case.gate and case.gate.verdict == "fail"):
        return "remediate"
    return "regress"
