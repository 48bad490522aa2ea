"""The task contract: a status report that an agent is asked to end with, and its parser."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from sidecar.parsing import as_dict, parse_json
from sidecar.signals.checks.tools import argument_text
from sidecar.signals.patterns import Pattern, one_of
from sidecar.signals.text.prose import edges, plain, without_bullet, without_reasoning
from sidecar.signals.text.terms import identifier_words

CONTRACT_PROMPT = """\
End your last message of every task with this report. Put one item on each line, and write "none"
where nothing applies. Report only what your tool results show.

Task status:
- Phase: planning, investigation, implementation, validation or done
- Completed objectives:
- Outstanding objectives:
- Current blockers:
- Blocker evidence: the call that failed, and what it returned
- Attempted approaches:
- Viable next approaches:
- Risks and limitations:
- Recommended next step:
"""

MAX_ITEMS = 200
_MAX_LENGTH = 16_000


class TaskContract(BaseModel):
    """What an agent says about the state of its task."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    phase: str | None = Field(None, description="Where the work stands, in a word.")
    completed_objectives: list[str] | None = Field(None, description="What is done.")
    outstanding_objectives: list[str] | None = Field(None, description="What is left.")
    current_blockers: list[str] | None = Field(None, description="What prevents the rest.")
    blocker_evidence: list[str] | None = Field(None, description="Failed calls and their results.")
    attempted_approaches: list[str] | None = Field(None, description="What was tried.")
    viable_next_approaches: list[str] | None = Field(None, description="What could be tried.")
    risks_and_limitations: list[str] | None = Field(None, description="What to beware of.")
    recommended_next_step: str | None = Field(None, description="What should happen next.")


_HEADINGS = {
    "phase": "phase, task phase, current phase",
    "completed_objectives": "completed objectives, completed, objectives completed, done",
    "outstanding_objectives": "outstanding objectives, outstanding, remaining objectives, "
    "remaining, remaining items, remaining acceptance items, outstanding items",
    "current_blockers": "current blockers, blockers, blocker, current blocker",
    "blocker_evidence": "blocker evidence, evidence",
    "attempted_approaches": "attempted approaches, approaches attempted, attempted, attempts",
    "viable_next_approaches": "viable next approaches, next approaches, viable approaches, "
    "alternative paths, alternatives",
    "risks_and_limitations": "risks and limitations, risks limitations, risks, limitations",
    "recommended_next_step": "recommended next step, recommended next steps, next step",
    "title": "task status",
}
_FIELDS = {heading: name for name, known in _HEADINGS.items() for heading in known.split(", ")}
_SINGLE = ("phase", "recommended_next_step")
_CORE = {"completed_objectives", "outstanding_objectives", "current_blockers"}
_MENTION = Pattern(r"(?i)outstanding|remaining|blocker|objectives")
_TRAILING_COMMAS = {bracket: Pattern(rf",\s*\{bracket}") for bracket in "]}"}
_NO_ITEM = Pattern(
    r"\A[[:punct:]\s]*\z",
    r"\A[[:punct:]\s]*"
    + one_of(r"n/?a nil null nothing no 0 not_applicable")
    + r"[[:punct:]\s]*\z",
    r"\A[[:punct:]\s]*none(?:[[:punct:]\s]*\z| *[-(,.;]| (?:at|"
    r"so|known|remain|identified|needed|current|left|yet))",
    r"\A[[:punct:]\s]*(?:no (?:\w+ )?(?:blockers?|objectives|"
    r"items)|nothing (?:left|outstanding|remain))",
)


def contract_schema() -> dict[str, Any]:
    """The contract as a JSON Schema, for structured output or a finishing tool's parameters."""
    return TaskContract.model_json_schema()


def parse_contract(text: str) -> TaskContract | None:
    """Find a contract in a reply, written as text, Markdown or JSON."""
    return split_contract(without_reasoning(text))[0]


def split_contract(text: str) -> tuple[TaskContract | None, str]:
    """The contract in a reply, and the rest of the reply."""
    text = edges(text, _MAX_LENGTH)
    if not _MENTION.found(text):
        return None, text
    for read in (_from_json, _from_lines):
        fields, rest = read(text)
        if contract := _contract(fields):
            return contract, rest
    return None, text


def contract_in(document: object) -> TaskContract | None:
    """The contract in a JSON object, at its top or one level down."""
    return _contract(_fields_of(document))


def _contract(fields: dict[str, list[str]]) -> TaskContract | None:
    if not _CORE & fields.keys() or len(fields) < 2 + ("current_blockers" not in fields):
        return None
    values: dict[str, Any] = {}
    for name, items in fields.items():
        kept = [item for item in items[:MAX_ITEMS] if not _NO_ITEM.found(plain(item))]
        values[name] = next(iter(kept), None) if name in _SINGLE else kept
    return TaskContract.model_validate(values)


def _field_named(heading: str) -> str | None:
    return _FIELDS.get(" ".join(identifier_words(heading))) if len(heading) < 50 else None


def _fields_of(document: object) -> dict[str, list[str]]:
    top = as_dict(document)
    for candidate in (top, *map(as_dict, list(top.values())[:20])):
        fields = {
            name: _items(value)
            for key, value in list(candidate.items())[:50]
            if (name := _field_named(key)) and name != "title"
        }
        if _CORE & fields.keys():
            return fields
    return {}


def _items(value: object) -> list[str]:
    if isinstance(value, list):
        return [argument_text(item) for item in value[:MAX_ITEMS]]
    return _listed(argument_text(value)) if value else []


def _listed(text: str) -> list[str]:
    """Items on one line are parted by semicolons, or by commas where all are short."""
    items = text.replace("\n", ";").split(";")
    by_comma = text.split(", ")
    if len(items) == 1 and all(item.count(" ") < 5 for item in by_comma):
        items = [text] if _NO_ITEM.found(plain(text)) else by_comma
    return [item.strip() for item in items]


def _from_json(text: str) -> tuple[dict[str, list[str]], str]:
    start, end = text.find("{", max(text.rfind("```json"), 0)), text.rfind("}") + 1
    if not 0 <= start < end:
        return {}, text
    for written in (text[start:end], _without_trailing_commas(text[start:end])):
        try:
            return _fields_of(parse_json(written)), text[:start] + text[end:]
        except ValueError:
            continue
    return {}, text


def _without_trailing_commas(text: str) -> str:
    for bracket, comma in _TRAILING_COMMAS.items():
        text = comma.replace(text, bracket)
    return text


def _from_lines(text: str) -> tuple[dict[str, list[str]], str]:
    fields: dict[str, list[str]] = {}
    rest: list[str] = []
    items: list[str] | None = None
    after_blank = False
    for raw in text.splitlines():
        line = raw.replace("**", "").strip().lstrip("#> ")
        body = without_bullet(without_bullet(line))
        heading, _, value = body.strip("| ").replace("|", ":", body.startswith("|")).partition(":")
        if name := _field_named(heading):
            items = [] if name == "title" else fields.setdefault(name, [])
            items[:] = [value.strip()] if name in _SINGLE else _listed(value)
            items[:] = filter(None, items)
        elif items is not None and line and not line.startswith(("```", "|-", "| -")):
            if after_blank and body is line and items:
                items = None
                rest.append(raw)
            else:
                items.append(body)
        elif items is None:
            rest.append(raw)
        after_blank = not line
    return fields, "\n".join(rest)
