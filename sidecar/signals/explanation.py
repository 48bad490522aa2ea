"""Says in words why a task got its verdicts. Made when read, since events hold no free text."""

from dataclasses import dataclass

from sidecar.events import Assessment
from sidecar.signals.assessment import failed_steps
from sidecar.transcript import Transcript, exchanges

QUOTE_LENGTH = 200


@dataclass(frozen=True, slots=True)
class Explanation:
    topic: str
    sentence: str
    step: int | None = None
    quote: str | None = None


@dataclass(frozen=True, slots=True)
class ResultSummary:
    step: int
    tool: str
    arguments: str
    text: str
    is_error: bool
    decisive: bool


@dataclass(frozen=True, slots=True)
class ClaimAndEvidence:
    claim: str
    results: list[ResultSummary]


def explain(assessment: Assessment, transcript: Transcript | None) -> list[Explanation]:
    """One sentence for each verdict, with a quotation where the transcript was kept."""
    said = [("ending", f"The task ended as {assessment.ending}.", assessment.claim_step)]
    if assessment.stop_reason:
        sentence = f"The obstacle, {assessment.stop_reason}, is {assessment.evidence_status}."
        said.append(("evidence", sentence, assessment.evidence_step))
    said += [(f.kind, f"Found at step {f.step}.", f.step) for f in assessment.findings]
    return [Explanation(*row, quote=_quote(transcript, row[2])) for row in said]


def claim_and_evidence(assessment: Assessment, transcript: Transcript) -> ClaimAndEvidence:
    """The agent's key sentence beside what its tools returned."""
    failed = failed_steps(transcript)
    results = [
        ResultSummary(
            step=e.result_step,
            tool=e.call.name,
            arguments=str(e.call.arguments)[:QUOTE_LENGTH],
            text=_quote(transcript, e.result_step) or "",
            is_error=e.result_step in failed,
            decisive=e.result_step == assessment.evidence_step,
        )
        for e in exchanges(transcript.steps, transcript.start)
        if e.result_step is not None
    ]
    return ClaimAndEvidence(_quote(transcript, assessment.claim_step) or "", results[-3:])


def _quote(transcript: Transcript | None, step: int | None) -> str | None:
    if transcript is None or step is None or step >= len(transcript.steps):
        return None
    return " ".join(transcript.steps[step].text.split())[:QUOTE_LENGTH]
