"""What each API's wire supplies, and the framing of events.

A client gets a streamed call as it was checked, written anew, and never the upstream's fragments:
two programs can put the same fragments together differently.
"""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from sidecar.parsing import parse_json
from sidecar.transcript import ToolCall

Json = dict[str, Any]
Proposed = ToolCall | None
"""None for a call that isn't whole."""

DONE: Json = {"[DONE]": True}
_LINE_END = re.compile(rb"\r\n|\r|\n")


class UncheckableError(ValueError):
    """Its message is shown to the agent, so it quotes nothing."""


class Wire(ABC):
    """One reply. Events pass until one may hold a call, and from there all wait for the end."""

    names_events: ClassVar[bool] = True

    def __init__(self) -> None:
        self.passed: list[Json] = []

    @abstractmethod
    def may_pass(self, event: Json) -> bool: ...

    @abstractmethod
    def calls_in_body(self, body: Any) -> list[Proposed]: ...

    @abstractmethod
    def body_with(self, body: Any, keep: Sequence[bool], notice: str) -> Any: ...

    @abstractmethod
    def body_of(self, notice: str) -> Json:
        """A reply that says nothing else."""

    @abstractmethod
    def calls_in_events(self, held: list[Json]) -> list[Proposed]: ...

    @abstractmethod
    def events_with(self, keep: Sequence[bool], notice: str) -> list[Json]:
        """What follows the passed events, after `calls_in_events`."""

    @abstractmethod
    def ending_of(self, notice: str) -> list[Json]:
        """Ends the stream after the passed events, with nothing that was held."""

    def encode(self, event: Json) -> bytes:
        if event is DONE:
            return b"data: [DONE]\n\n"
        kind = event.get("type")
        is_named = self.names_events and isinstance(kind, str) and kind.isprintable()
        return (f"event: {kind}\n" * is_named + f"data: {json.dumps(event)}\n\n").encode()


def proposed(name: object, arguments: object, call_id: object = None) -> Proposed:
    if isinstance(arguments, str):
        try:
            arguments = parse_json(arguments) if arguments.strip() else {}
        except ValueError:
            return None
    if not (name and isinstance(name, str) and isinstance(arguments, dict | None)):
        return None
    return ToolCall(name, arguments or {}, call_id if isinstance(call_id, str) else None)


def objects(value: object) -> list[Json]:
    if value is None:
        return []
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise UncheckableError("the reply isn't in the API's format")
    return value


def replaced(
    items: list[Json], is_call: Sequence[bool], keep: Sequence[bool], notice: Json | None
) -> list[Json]:
    """Without the withheld calls. The notice stands before the first call, as text does."""
    verdicts, kept = iter(keep), list[Json]()
    for item, calls in zip(items, is_call, strict=True):
        if calls and notice:
            kept, notice = [*kept, notice], None
        if not calls or next(verdicts):
            kept.append(item)
    return kept


class EventReader:
    """Reads server-sent events from chunks that may be cut anywhere."""

    def __init__(self) -> None:
        self._line: list[bytes] = []
        self._data: list[bytes] = []
        self._name = ""
        self._after_return = False

    def read(self, chunk: bytes) -> Iterator[Json]:
        if self._after_return:
            chunk = chunk.removeprefix(b"\n")
        self._after_return = chunk.endswith(b"\r")
        *lines, rest = _LINE_END.split(chunk)
        for end in lines:
            line, self._line = b"".join([*self._line, end]), []
            if (event := self._take(line.removeprefix(b"\xef\xbb\xbf"))) is not None:
                yield event
        self._line.append(rest)

    def _take(self, line: bytes) -> Json | None:
        field, _, value = line.partition(b":")
        if field == b"data":
            self._data.append(value)
        elif field == b"event":
            self._name = value.strip().decode(errors="replace")
        elif field.strip() not in (b"", b"id", b"retry"):
            raise UncheckableError("the stream holds a line that is no event")
        if line:
            return None
        data, name, self._data, self._name = b"\n".join(self._data).strip(), self._name, [], ""
        if data in (b"", b"[DONE]"):
            return DONE if data else None
        (event,) = objects([parse_json(data)])
        return {"type": name} | event if name not in ("", "message") else event
