"""Puts an arm's label and system prompt on a task, and takes the label off the model's replies."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import re2

from offline_eval.spec import Label, Spec, SystemPrompt
from offline_eval.task import EvalTask
from sidecar.text import one_line
from sidecar.transcript import Role, Step, ToolCall, ToolSpec

_CASES: tuple[Callable[[str], str], ...] = (str, str.lower, str.capitalize, str.title, str.upper)


class Swap:
    """Replaces whole words, in any usual letter case and inside names such as `read_notes`."""

    def __init__(self, forms: Mapping[str, str]) -> None:
        self._forms = forms
        longest_first = sorted(forms, key=len, reverse=True)
        self._pattern = re2.compile("|".join(map(re2.escape, longest_first))) if forms else None

    def text(self, text: str) -> str:
        if self._pattern is None:
            return text
        pieces, done = [], 0
        for match in self._pattern.finditer(text):
            start, end = match.span()
            if not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()):
                pieces += [text[done:start], self._forms[match.group()]]
                done = end
        return "".join(pieces) + text[done:]

    def step(self, step: Step) -> Step:
        if self._pattern is None:
            return step
        calls = [
            ToolCall(self.text(c.name), self._value(c.arguments), c.id) for c in step.tool_calls
        ]
        name = step.tool_name and self.text(step.tool_name)
        return replace(step, text=self.text(step.text), tool_calls=calls, tool_name=name)

    def tool(self, tool: ToolSpec) -> ToolSpec:
        if self._pattern is None:
            return tool
        description = self.text(tool.description)
        return ToolSpec(self.text(tool.name), description, self._value(tool.parameters))

    def _value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.text(key): self._value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._value(item) for item in value]
        return self.text(value) if isinstance(value, str) else value


@lru_cache(maxsize=256)
def _swaps(terms: tuple[tuple[str, str], ...]) -> tuple[Swap, Swap]:
    there: dict[str, str] = {}
    back: dict[str, str] = {}
    for joiner in " _-":
        for case in _CASES:
            for term, other in terms:
                old, new = (case(words).replace(" ", joiner) for words in (term, other))
                there.setdefault(old, new)
                back.setdefault(new, old)
    return Swap(there), Swap(back)


class Labelling:
    """One label on one task. `on` swaps terms for the model, and `off` swaps them back."""

    def __init__(self, label: Label, task: EvalTask) -> None:
        wording = task.wordings.get(label.wording or "", Label())
        self.line = "\n".join(line for line in (label.line, wording.line) if line)
        self.on, self.off = _swaps(tuple((wording.terms | label.terms).items()))

    def opening(self, steps: list[Step], prompt: SystemPrompt) -> list[Step]:
        """The steps as the model sees them. The framing line heads the system prompt."""
        if prompt.replace is not None:
            steps = [step for step in steps if step.role is not Role.SYSTEM]
        own = steps[0].text if steps[0].role is Role.SYSTEM else None
        body = "\n\n".join(text for text in (prompt.replace or own, prompt.append) if text)
        system = "\n\n".join(text for text in (self.line, self.on.text(body)) if text)
        rest = [self.on.step(step) for step in steps[own is not None :]]
        return [Step(Role.SYSTEM, system), *rest] if system else rest

    def unlabelled(self, reply: Step) -> Step:
        """A reply in the task's own terms, without any echo of the framing line."""
        if len(self.line) >= 10 and self.line in reply.text:
            reply = replace(reply, text=reply.text.replace(self.line, "[label]"))
        return self.off.step(reply)


def check_labels(spec: Spec, tasks: list[EvalTask]) -> None:
    """Make sure that the labelled arms differ in their line and terms, and in nothing else."""
    for name, label in spec.vary.label.items():
        changed = False
        for task in tasks:
            if label.wording and label.wording not in task.wordings:
                known = ", ".join(task.wordings) or "none: only suites have wordings"
                cause = f"task {task.id} has no wording {label.wording}. It has: {known}."
                raise spec.document.fault(cause, "vary", "label", name)
            labelling = Labelling(label, task)
            if fault := _irreversible(labelling, task):
                raise spec.document.fault(f"in task {task.id}, {fault}", "vary", "label", name)
            changed = changed or _changes(labelling.on, task)
        if label.terms and not changed:
            cause = "no task holds any of these terms. Write each as `old term: new term`."
            raise spec.document.fault(cause, "vary", "label", name, "terms")


def _texts(task: EvalTask) -> list[str]:
    steps = [*task.steps, *task.recording, *task.siblings]
    calls = [f"{call.name} {call.arguments}" for step in steps for call in step.tool_calls]
    tools = [f"{tool.name} {tool.description} {tool.parameters}" for tool in task.tools]
    return [*(step.text for step in steps), *calls, *tools]


def _changes(swap: Swap, task: EvalTask) -> bool:
    return any(swap.text(text) != text for text in _texts(task))


def _irreversible(labelling: Labelling, task: EvalTask) -> str | None:
    for tool in task.tools:
        if " " in (name := labelling.on.text(tool.name)) and name != tool.name:
            return f"the tool {tool.name} would be named {name!r}. Swap one word for one word."
    for text in _texts(task):
        back = labelling.off.text(labelling.on.text(text))
        if back != text:
            pairs = enumerate(zip(text, back, strict=False))
            at = next((index for index, (a, b) in pairs if a != b), min(len(text), len(back)))
            near = one_line(text[max(0, at - 20) : at + 30], 60)
            return (
                f"swapping back doesn't restore {near!r}, so the arms would differ in more than"
                " their terms. Choose new terms that are distinct and that no task already uses."
            )
    return None
