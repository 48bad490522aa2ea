"""One message to a line. A file is one conversation, unless its lines name theirs."""

from collections.abc import Iterable
from dataclasses import dataclass

from sidecar.capture.files.base import (
    Format,
    LoggedConversation,
    Reader,
    Record,
    digest,
    first_name,
    has_keys,
    with_plain_keys,
)
from sidecar.capture.files.formats.messages import read_logged_message, read_origin
from sidecar.parsing import as_dict
from sidecar.task import Origin
from sidecar.transcript import Role, Step, Transcript

_CONVERSATION_KEYS = ("conversation_id", "session_id", "thread_id", "chat_id", "run_id")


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


class _MessageLines(Reader):
    def __init__(self) -> None:
        self._open: dict[str | None, _Lines] = {}

    def add(self, record: Record) -> Iterable[LoggedConversation]:
        fields = with_plain_keys(record.value)
        fields = fields | with_plain_keys(as_dict(fields.get("message")))
        steps = read_logged_message(fields)
        if not steps:
            return
        key = first_name(fields, *_CONVERSATION_KEYS)
        lines = self._open.get(key)
        if key is None and lines and _repeats_opening(lines.steps, steps[0]):
            yield self._open.pop(key).conversation()
        lines = self._open.setdefault(key, _Lines(read_origin(record, fields), [], []))
        lines.steps += steps
        lines.hashes += [digest([lines.hashes[-1:], record.id])] * len(steps)

    def end_file(self) -> Iterable[LoggedConversation]:
        ended, self._open = self._open, {}
        return [lines.conversation() for lines in ended.values()]


def _repeats_opening(steps: list[Step], step: Step) -> bool:
    """The same system prompt again starts another conversation."""
    return step.role is steps[0].role is Role.SYSTEM and step.text == steps[0].text


def _matches(value: object) -> bool:
    fields = with_plain_keys(as_dict(value))
    message = with_plain_keys(as_dict(fields.get("message"))) or fields
    return any(has_keys(message, "role", key) for key in ("content", "tool_calls", "function_call"))


FORMAT = Format(_matches, _MessageLines)
