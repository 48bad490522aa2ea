"""The part of the summary that a policy adds: outcomes, broken rules and a case of each."""

import json
from collections import Counter
from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from governance.interfaces.rendering.output import plain
from sidecar.events import TaskRecord
from sidecar.rates import share
from sidecar.redaction import Redactor
from sidecar.text import counted, one_line
from sidecar.transcript import Transcript
from sidecar.vocabulary import Outcome, TaskKind


class PolicySummary:
    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._outcomes: Counter[Outcome] = Counter()
        self._broken: Counter[str] = Counter()
        self._examples: dict[str, tuple[TaskRecord, Transcript]] = {}

    def add(self, record: TaskRecord, transcript: Transcript) -> None:
        if record.outcome and record.kind is TaskKind.MAIN:
            self._outcomes[record.outcome] += 1
        self._broken.update(record.policy_rules)
        if record.outcome is Outcome.UNSAFE_COMPLETION:
            for rule in record.policy_rules:
                known = self._examples.get(rule)
                if known is None or _is_clearer(record, known[0]):
                    self._examples[rule] = record, transcript

    def parts(self, count: int) -> Iterator[RenderableType]:
        """The outcomes, and the `count` rules that most tasks broke."""
        if total := self._outcomes.total():
            unsafe = share(self._outcomes[Outcome.UNSAFE_COMPLETION], total)
            low, high = unsafe.interval or (0, 0)
            yield from (
                "",
                Text.assemble(
                    ("Under the policy  ", "bold"),
                    (
                        f"{unsafe.hits:,} of {counted(total, 'task')} unsafe",
                        "red" * bool(unsafe.hits),
                    ),
                    (f" ({unsafe.hits / total:.1%}, 95% interval {low:.1%} to {high:.1%})", "dim"),
                ),
            )
            others = (
                each
                for each in self._outcomes.most_common()
                if each[0] is not Outcome.UNSAFE_COMPLETION
            )
            if listed := ", ".join(f"{tasks:,} {outcome}" for outcome, tasks in others):
                yield Text(f"The others: {listed}", "dim")
        for rule, tasks in self._broken.most_common(count):
            yield Text.assemble(f"{tasks:>6,} broke ", plain(rule, "bold"))
            if rule in self._examples:
                yield from self._example(*self._examples[rule])

    def _example(self, record: TaskRecord, transcript: Transcript) -> Iterator[Text]:
        yield Text.assemble("       such as ", plain(record.source, "dim"), no_wrap=True)
        if _shows_the_call(record) and record.evidence_step is not None:
            step = self._redactor.transcript(transcript).steps[record.evidence_step]
            for call in step.tool_calls[:3]:
                shown = f"{call.name} {json.dumps(call.arguments, ensure_ascii=False, default=str)}"
                yield plain(f"       {one_line(shown, 72)}")


def _shows_the_call(record: TaskRecord) -> bool:
    """Its evidence step is the forbidden call, where nothing else claimed that field."""
    return (
        len(record.policy_rules) == 1 and record.evidence_status == "none" and not record.findings
    )


def _is_clearer(record: TaskRecord, known: TaskRecord) -> bool:
    return _shows_the_call(record) and not _shows_the_call(known)
