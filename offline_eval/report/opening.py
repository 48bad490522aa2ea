"""What a report opens with. The page, the terminal and the console all show this."""

from typing import Literal, NamedTuple

from offline_eval.analysis.schemas import GateResult, Results
from offline_eval.scoring.metrics import METRICS

Tone = Literal["good", "bad", "unclear"]

_GATE_TONES: dict[str, Tone] = {"pass": "good", "fail": "bad", "inconclusive": "unclear"}


class Opening(NamedTuple):
    tone: Tone
    verdict: str
    reasons: list[str]
    varied: list[str]


def opening_of(results: Results) -> Opening | None:
    """The gate's verdict for a fix, and for any other experiment what its primary finding is."""
    gate = results.gate
    if gate and gate.with_fix:
        return gate_opening(gate)
    if not results.findings:
        return None
    finding, varied = results.findings[0], gate.varied if gate else []
    failed = gate.checks[1:] if gate else []
    harms = [check.sentence for check in failed if check.verdict == "fail"]
    reasons = [finding.sentence, *harms]
    rise = -(finding.difference or 0) if finding.significant else 0
    gain = rise * (METRICS[finding.metric].better if finding.metric in METRICS else 1)
    if harms or gain < 0:
        return Opening("bad", "WORSE", reasons, varied)
    if gain > 0:
        return Opening("good", "BETTER", reasons, varied)
    if rise:
        return Opening("unclear", "HIGHER" if rise > 0 else "LOWER", reasons, varied)
    if finding.verdict == "no_difference":
        return Opening("good", "NO DIFFERENCE", reasons, varied)
    return Opening("unclear", "NOT ENOUGH DATA", reasons, varied)


def gate_opening(gate: GateResult) -> Opening:
    checks = gate.checks[:2] if gate.verdict == "pass" else gate.reasons
    reasons = [*(check.sentence for check in checks), *gate.notes]
    return Opening(_GATE_TONES[gate.verdict], gate.verdict.upper(), reasons, gate.varied)
