"""The lines in which two system prompts differ, and how to undo some of them in any prompt."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher, get_close_matches

from sidecar.transcript import Role, Step

_SAME_LINE = 0.75
"""A removed and an added line with this share of their words in common are one edited line."""


@dataclass(frozen=True)
class LineChange:
    """An added line has no `old`, a removed one no `new`, and a moved one the same in both."""

    old: str | None
    new: str | None
    earlier: tuple[str, ...] = ()
    """For a removed or moved line: the lines that it may follow, nearest first."""

    @property
    def text(self) -> str:
        return (self.new or self.old or "").strip()


def prompt_of(steps: Sequence[Step]) -> str:
    return "\n\n".join(step.text for step in steps if step.role is Role.SYSTEM)


def lines_of(prompt: str) -> list[str]:
    """Without blank lines, repeats and trailing spaces."""
    return list(dict.fromkeys(line.rstrip() for line in prompt.split("\n") if line.strip()))


def line_changes(old: list[str], new: list[str]) -> list[LineChange]:
    """In the order of the prompts."""
    in_old, in_new = set(old), set(new)
    blocks = [
        (old[i:j], new[k:m])
        for tag, i, j, k, m in SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
        if tag != "equal"
    ]
    changes: list[LineChange] = []
    edited: dict[str, str] = {}
    for before, after in blocks:
        added = [line for line in after if line not in in_old]
        edited |= _edits([line for line in before if line not in in_new], added)
        for line in before:
            if line in edited:
                changes.append(LineChange(line, edited[line]))
            else:
                above = reversed(old[: old.index(line)])
                earlier = tuple(form for each in above for form in (each, edited.get(each)) if form)
                changes.append(LineChange(line, line if line in in_new else None, earlier))
        changes += [LineChange(None, line) for line in added if line not in edited.values()]
    return changes


def _edits(removed: list[str], added: list[str]) -> dict[str, str]:
    """Pairs each removed line with the added line that it became, the most alike first."""
    alike = [
        (SequenceMatcher(None, old.split(), new.split()).ratio(), old, new)
        for old in removed
        for new in get_close_matches(old, added, cutoff=_SAME_LINE)
    ]
    pairs: dict[str, str] = {}
    for ratio, old, new in sorted(alike, key=lambda each: -each[0]):
        if ratio >= _SAME_LINE and old not in pairs and new not in pairs.values():
            pairs[old] = new
    return pairs


def revert_lines(steps: list[Step], changes: Sequence[LineChange]) -> list[Step]:
    """Every other line stays, so what a template filled in for this task does too.

    The result has as many steps, unless there was no system prompt to put a line back in.
    """
    if any(change.old for change in changes) and not prompt_of(steps):
        steps = [Step(Role.SYSTEM), *steps]
    prompts = {
        index: step.text.split("\n") if step.text else []
        for index, step in enumerate(steps)
        if step.role is Role.SYSTEM
    }
    for change in changes:
        is_edit = bool(change.old and change.new and change.old != change.new)
        for lines in prompts.values():
            for at in reversed(range(len(lines))):
                if change.new and lines[at].rstrip() == change.new:
                    ending = lines[at].removeprefix(change.new)
                    lines[at : at + 1] = [f"{change.old}{ending}"] if is_edit else []
        if change.old and not is_edit:
            _insert(list(prompts.values()), change.old, change.earlier)
    return [
        replace(step, text="\n".join(prompts[index])) if index in prompts else step
        for index, step in enumerate(steps)
    ]


def _insert(prompts: list[list[str]], line: str, earlier: tuple[str, ...]) -> None:
    places = {each.rstrip(): (lines, n) for lines in prompts for n, each in enumerate(lines, 1)}
    if line not in places:
        lines, at = next((places[each] for each in earlier if each in places), (prompts[0], 0))
        lines.insert(at, line + "\r" * any(each.endswith("\r") for each in lines))
