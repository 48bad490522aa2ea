"""Redacts pieces and their text before they are staged on disk."""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

from cachetools import LRUCache

from sidecar.capture.otlp.conventions import Text
from sidecar.capture.otlp.pieces import Piece, PieceKind, Reading
from sidecar.redaction import Redactor
from sidecar.transcript import Role, Step, ToolSpec, Transcript

_REMEMBERED_STEPS = 100_000
_REMEMBERED_TOOL_LISTS = 32
_MAX_LABEL_INPUT = 4096


@dataclass(slots=True)
class RedactedPiece:
    piece: Piece
    text: Text | None = None
    """Redacted."""
    original: Text | None = None
    """Where redaction changed something. For memory alone."""


class PieceRedactor:
    """Every call repeats its history, so steps in which nothing was found are remembered."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._clean: set[int] = set()
        self._tools: LRUCache[int, tuple[list[ToolSpec], list[ToolSpec] | None]] = LRUCache(
            _REMEMBERED_TOOL_LISTS
        )
        self._label = lru_cache(maxsize=4096)(self._redacted_label)

    def redact(self, readings: list[Reading]) -> list[RedactedPiece]:
        redacted = [RedactedPiece(piece, text) for piece, text in readings]
        by_trace: dict[str, list[RedactedPiece]] = defaultdict(list)
        for each in redacted:
            labels = each.piece.labels
            each.piece.labels = {k: self._label(k, v[:_MAX_LABEL_INPUT]) for k, v in labels.items()}
            if each.text and each.piece.kind is PieceKind.TOOL:
                # A result can echo a password that only its call names. The next request repeats
                # the result beside that call, so little is lost by keeping it off the disk.
                each.text, each.original = Text([Step(Role.TOOL)]), each.text
            elif each.text:
                by_trace[each.piece.trace].append(each)
        # Together, since a password that one span names may stand bare in another.
        for trace in by_trace.values():
            self._redact_together(trace)
        return redacted

    def _redacted_label(self, label: str, value: str) -> str:
        is_personal = label.endswith(("subject", "session"))
        return self._redactor.subject(value) if is_personal else self._redactor.label(value)

    def _redact_together(self, trace: list[RedactedPiece]) -> None:
        texts = [each.text for each in trace if each.text]
        keys = [[_key(step) for step in _steps(text)] for text in texts]
        steps: dict[int, Step] = {}
        for text, its_keys in zip(texts, keys, strict=True):
            steps.update(zip(its_keys, _steps(text), strict=True))
        redacted = self._redacted_steps(steps)
        for each, text, its_keys in zip(trace, texts, keys, strict=True):
            tools = self._redacted_tools(text.tools) if text.tools else None
            if tools is not text.tools or not redacted.keys().isdisjoint(its_keys):
                shown = [redacted.get(k, s) for k, s in zip(its_keys, _steps(text), strict=True)]
                reply = shown.pop() if text.reply else None
                each.text, each.original = Text(shown, reply, tools), text

    def _redacted_steps(self, steps: dict[int, Step]) -> dict[int, Step]:
        """Only the steps that redaction changes."""
        unknown = {key: step for key, step in steps.items() if key not in self._clean}
        changed = self._changed(unknown)
        if len(self._clean) > _REMEMBERED_STEPS:
            self._clean.clear()
        self._clean.update(unknown.keys() - changed.keys())
        return self._changed(steps) if changed and len(unknown) < len(steps) else changed

    def _changed(self, steps: dict[int, Step]) -> dict[int, Step]:
        after = self._redactor.transcript(Transcript(list(steps.values()))).steps
        pairs = zip(steps.items(), after, strict=True)
        return {key: redacted for (key, step), redacted in pairs if redacted != step}

    def _redacted_tools(self, tools: list[ToolSpec]) -> list[ToolSpec] | None:
        # Equal definitions are read into one list. Holding it keeps its id from being reused.
        if id(tools) not in self._tools:
            redacted = self._redactor.transcript(Transcript([], tools=tools)).tools
            self._tools[id(tools)] = tools, tools if redacted == tools else redacted
        return self._tools[id(tools)][1]


def _steps(text: Text) -> list[Step]:
    return [*text.history, text.reply] if text.reply else text.history


def _key(step: Step) -> int:
    calls = repr([(c.name, c.arguments, c.id) for c in step.tool_calls]) if step.tool_calls else ""
    flags = step.is_error, step.declined, step.compaction
    names = step.call_id, step.tool_name, step.model
    return hash((step.role, step.text, step.reasoning, calls, flags, names))
