"""What an investigation reports."""

import json
from collections.abc import Iterator
from typing import Literal

from offline_eval.analysis.schemas import GateResult, Interval
from offline_eval.task import Stored
from sidecar.rates import Estimate
from sidecar.text import differing_part, printable

Kind = Literal["prompt", "tool", "model", "context"]
Outcome = Literal[
    "cause_found",
    "not_reproduced",
    "no_change_explains",
    "outside_fault",
    "inconclusive",
    "not_run",
    "nothing_to_replay",
]


class Culprit(Stored):
    kind: Kind
    text: str
    """The prompt's line, the tool's name, the model's name or the context's length."""


class Difference(Culprit):
    before: str | None
    after: str | None

    def edits(self, width: int) -> Iterator[tuple[str, str]]:
        """`-` with what a line or a tool lost, and `+` with what it gained."""
        pairs = {"": (self.before or "", self.after or "")}
        if self.kind == "tool" and self.before and self.after:
            was, now = json.loads(self.before), json.loads(self.after)
            pairs = {
                f"{self.text} {key}: ": (_as_text(was[key]), _as_text(now[key]))
                for key in now
                if was[key] != now[key]
            }
        elif self.kind == "tool":
            pairs = {f"{self.text}: ": pairs[""]}
        for label, (old, new) in pairs.items():
            for sign, text, other in (("-", old, new), ("+", new, old)):
                if text:
                    yield sign, printable(label) + differing_part(text, [other], width)


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


class ToolErrors(Stored):
    tool: str
    error: str
    """The commonest."""
    bad: Estimate
    good: Estimate


class Example(Stored):
    task_id: str
    request: str
    reply: str


class Cost(Stored):
    calls: int
    """If there is one culprit, and the fault recurs in most trials."""
    max_calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None


class Confirmation(Stored):
    """The fault's rate in trials that had no part in choosing the culprits."""

    without_fix: Estimate
    with_fix: Estimate
    drop_interval: Interval


class Fix(Stored):
    files: list[str]
    diff_file: str
    diff: str


class Investigation(Stored):
    outcome: Outcome
    sentence: str
    culprits: list[Culprit] = []
    bad_tasks: int = 0
    good_tasks: int = 0
    release: str | None = None
    good_release: str | None = None
    differences: list[Difference] = []
    tool_errors: list[ToolErrors] = []
    examples: list[Example] = []
    estimate: Cost | None = None
    reproduction: Estimate | None = None
    confirmation: Confirmation | None = None
    fix: Fix | None = None
    gate: GateResult | None = None
    report: str | None = None
    """The gate's, as HTML."""
    calls: int = 0
    notes: list[str] = []
