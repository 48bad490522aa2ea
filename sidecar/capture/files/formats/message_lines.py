"""One message to a line. A file is one conversation, unless its lines name theirs."""

from collections.abc import Iterable
from dataclasses import dataclass

from sidecar.capture.files.base import (
    Format,
    FormatReader,
    LoggedConversation,
    Record,
    digest,
    first_name,
    has_keys,
    with_plain_keys,
)
from sidecar.capture.files.formats.messages import (
    CONVERSATION_KEYS,
    UnreadCallsError,
    names_call,
    read_logged_message,
    read_origin,
)
from sidecar.parsing import as_dict
from sidecar.task import Origin
from sidecar.transcript import Role, Step, Transcript


@dataclass(slots=True)
class _Lines:
    origin: Origin
    steps: list[Step]
    hashes: list[str]
    """For each step, a hash of all lines up to it, which later lines don't change."""

    def conversation(self) -> LoggedConversation:
        replies = (i for i, step in enumerate(self.steps) if step.role is Role.ASSISTANT)
        return LoggedConversation(
            digest([self.hashes[next(replies, -1)]]),
            Transcript(self.steps),
            self.origin,
            task_id=lambda task: self.hashes[len(task.steps) - 1],
        )


class _MessageLines(FormatReader):
    def __init__(self) -> None:
        self._open: dict[str | None, _Lines] = {}
        self._refused: set[str | None] = set()
        """Conversations that have tool calls which weren't read."""

    def add(self, record: Record) -> Iterable[LoggedConversation]:
        fields = with_plain_keys(record.value)
        fields = fields | with_plain_keys(as_dict(fields.get("message")))
        key = first_name(fields, *CONVERSATION_KEYS)
        try:
            if _is_call_line(record.value):
                raise UnreadCallsError("a tool call on a line of its own is in no known format")
            steps = read_logged_message(fields)
        except UnreadCallsError as error:
            self._refused.add(key)
            raise ValueError(f"{error}, so its conversation is left out") from None
        if not steps:
            return
        lines = self._open.get(key)
        if key is None and lines and _repeats_opening(lines.steps, steps[0]):
            del self._open[key]
            yield from [] if key in self._refused else [lines.conversation()]
            self._refused.discard(key)
        lines = self._open.setdefault(key, _Lines(read_origin(record, fields), [], []))
        lines.steps += steps
        lines.hashes += [digest([lines.hashes[-1:], record.id])] * len(steps)

    def end_file(self) -> Iterable[LoggedConversation]:
        ended, self._open = self._open, {}
        refused, self._refused = self._refused, set()
        return [lines.conversation() for key, lines in ended.items() if key not in refused]


def _is_call_line(value: object) -> bool:
    return not _matches(value) and any(map(names_call, map(as_dict(value).get, ("type", "event"))))


def _repeats_opening(steps: list[Step], step: Step) -> bool:
    """The same system prompt again starts another conversation."""
    return step.role is steps[0].role is Role.SYSTEM and step.text == steps[0].text


def _matches(value: object) -> bool:
    fields = with_plain_keys(as_dict(value))
    message = with_plain_keys(as_dict(fields.get("message"))) or fields
    return any(has_keys(message, "role", key) for key in ("content", "tool_calls", "function_call"))


FORMAT = Format(_matches, _MessageLines, _is_call_line)
