"""What the recordings show without a model call."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median

from offline_eval.investigation.changes import (
    Change,
    ContextChange,
    commonest,
    context_changes,
    describe,
    setup_changes,
)
from offline_eval.investigation.faults import Fault
from offline_eval.investigation.schemas import Example, Investigation, ToolErrors
from offline_eval.replay.recordings import Recording
from sidecar.rates import share
from sidecar.release import fingerprint
from sidecar.signals import failed_steps
from sidecar.text import one_line
from sidecar.transcript import Role, exchanges
from sidecar.vocabulary import Ending

_EXAMPLES = 3
_NOTABLE_SHARE = 0.25


@dataclass
class Evidence:
    fault: Fault
    bad: list[Recording]
    baseline: list[Recording]
    """From a release or time with fewer faults."""
    beside: list[Recording]
    """Good tasks that ran with the bad ones."""
    others: list[Recording] = field(default_factory=list)
    """They only supply tools and results."""

    def __post_init__(self) -> None:
        if not self.baseline:
            # Undated logs under one release's name may still hold two prompts.
            known = {fingerprint(each.transcript) for each in self.bad}
            prints = [fingerprint(each.transcript) for each in self.beside]
            other = commonest(each for each in prints if each not in known)
            if other and prints.count(other) > 1:
                pairs = list(zip(self.beside, prints, strict=True))
                self.baseline = [each for each, own in pairs if own == other]
                self.beside = [each for each, own in pairs if own != other]

    @cached_property
    def changes(self) -> list[Change]:
        context = context_changes(self.bad, self.baseline, self.beside)
        return [*context, *setup_changes(self.baseline, self.bad)]

    @cached_property
    def good(self) -> list[Recording]:
        return [
            each
            for each in (*self.baseline, *self.beside)
            if each.record.ending is Ending.COMPLETED and not each.record.review_triggered
        ]

    @cached_property
    def tool_errors(self) -> list[ToolErrors]:
        """The tools that fail in clearly more of the bad tasks, worst first."""
        others = [*self.baseline, *self.beside]
        usual = _errors(others)
        found = (
            ToolErrors(
                tool=tool,
                error=one_line(Counter(texts).most_common(1)[0][0], 200),
                bad=share(len(texts), len(self.bad)),
                good=share(len(usual[tool]), len(others)),
            )
            for tool, texts in _errors(self.bad).items()
        )
        notable = (e for e in found if (e.bad.rate or 0) - (e.good.rate or 0) >= _NOTABLE_SHARE)
        return sorted(notable, key=lambda each: -each.bad.hits)

    @property
    def outside_fault(self) -> str | None:
        """What failed around the agent in most of the bad tasks, in a sentence."""
        endings, total = Counter(each.record.ending for each in self.bad), len(self.bad)
        if endings[Ending.FAILED] > total / 2:
            return f"The model's API failed in {endings[Ending.FAILED]} of {total} bad tasks."
        # A claim of success after an error is the agent's own fault.
        for worst in self.tool_errors[:1] if endings[Ending.COMPLETED] <= total / 2 else ():
            if worst.bad.hits > total / 2:
                return (
                    f"The tool {worst.tool} failed in {worst.bad.hits} of {total} bad tasks, and"
                    f" in {worst.good.hits} of {worst.good.count} others: {worst.error}"
                )
        return None

    def report(self) -> Investigation:
        return Investigation(
            outcome="not_run",
            sentence="No model was called.",
            bad_tasks=len(self.bad),
            good_tasks=len(self.baseline) + len(self.beside),
            release=commonest(each.record.release for each in self.bad),
            good_release=commonest(each.record.release for each in self.baseline or self.beside),
            differences=list(map(describe, self.changes)),
            tool_errors=self.tool_errors,
            examples=list(map(_example, self.bad[:_EXAMPLES])),
            notes=list(self._notes()),
        )

    def _notes(self) -> Iterator[str]:
        if not (self.baseline or self.beside):
            yield "No good task of this agent has a kept transcript, so nothing was compared."
            return
        bad, good = (
            median(each.record.context_tokens or 0 for each in side)
            for side in (self.bad, self.beside or self.baseline)
        )
        if 0 < 2 * good <= bad and not any(isinstance(c, ContextChange) for c in self.changes):
            yield (
                f"The provider counted about {bad:,.0f} tokens in the bad tasks and {good:,.0f} in"
                " the good. Their kept messages don't differ so, and a replay can't test it."
            )


def _errors(recordings: Sequence[Recording]) -> dict[str, list[str]]:
    """For each tool, its last error in each task where it failed."""
    errors: dict[str, list[str]] = defaultdict(list)
    for transcript in (each.transcript for each in recordings):
        failed = failed_steps(transcript)
        last = {
            each.call.name: each.result.text
            for each in exchanges(transcript.steps, transcript.start)
            if each.result and each.result_step in failed
        }
        for tool, text in last.items():
            errors[tool].append(text)
    return errors


def _example(recording: Recording) -> Example:
    steps = recording.transcript.task_steps
    replies = (s.text for s in reversed(steps) if s.role is Role.ASSISTANT and s.text.strip())
    return Example(
        task_id=recording.record.task_id,
        request=one_line(steps[0].text, 200),
        reply=one_line(next(replies, ""), 300),
    )
