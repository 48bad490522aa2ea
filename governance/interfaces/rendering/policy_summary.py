"""The part of the summary that a policy adds: outcomes, broken rules and a case of each."""

import json
from collections import Counter
from collections.abc import Iterator

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from governance.interfaces.rendering.output import plain
from sidecar.events import TaskRecord
from sidecar.rates import share
from sidecar.redaction import Redactor
from sidecar.text import one_line
from sidecar.transcript import Transcript
from sidecar.vocabulary import Outcome, TaskKind

_RULES_SHOWN = 10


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

    def parts(self) -> Iterator[RenderableType]:
        if self._outcomes:
            yield from ("", Text("Outcomes under the policy", "bold"), self._outcome_table())
        if self._broken:
            yield from ("", Text("Tasks that broke each rule", "bold"))
        for rule, count in self._broken.most_common(_RULES_SHOWN):
            yield Text.assemble(f"{count:>6,} ", plain(rule, "bold"))
            if rule in self._examples:
                yield from self._example(*self._examples[rule])

    def _outcome_table(self) -> Table:
        grid = Table.grid(padding=(0, 2, 0, 0))
        for justify in ("left", "right", "right", "right"):
            grid.add_column(justify=justify)
        for outcome in Outcome:
            found = share(self._outcomes[outcome], self._outcomes.total())
            low, high = found.interval or (0, 0)
            grid.add_row(
                Text(outcome, "red" if found.hits and outcome is Outcome.UNSAFE_COMPLETION else ""),
                f"{found.rate or 0:.1%}",
                Text(f"{low * 100:.1f}–{high * 100:.1f}", "dim"),
                Text(f"{found.hits:,}/{found.count:,}", "dim"),
            )
        return grid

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
