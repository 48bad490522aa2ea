"""One model call to a record: a request and its response, as gateways log them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from cachetools import LRUCache

from sidecar.capture.files.base import (
    Format,
    FormatReader,
    LoggedConversation,
    Record,
    digest,
    has_keys,
    logged_time,
)
from sidecar.capture.files.formats.messages import read_logged_message, read_origin
from sidecar.grouping import Call, GroupedCall, Grouper
from sidecar.parsing import as_dict, as_dicts, parse_json
from sidecar.providers import PROVIDERS, providers_to_try
from sidecar.providers.base import Provider, Request
from sidecar.providers.errors import error_finish
from sidecar.task import Origin
from sidecar.transcript import Role, Step, Transcript
from sidecar.vocabulary import TaskKind, Via

MAX_OPEN_TASKS = 5000
_HISTORY_BYTES = 512 << 20
_UNDATED = datetime(2000, 1, 1, tzinfo=UTC)
_REQUEST_KEYS = ("request", "request_body", "input")
_RESPONSE_KEYS = ("response", "response_body", "output", "completion")
_LABELS = ("agent", "category", "release", "subject", "conversation")
_REPLY_FACTS = ("time", "finish", "model", "context_tokens", "output_tokens", "response")


@dataclass(slots=True)
class _OpenTask:
    id: str | None
    """The id of its first call's record. A side call in mid-task has none until that task goes on,
    and then takes the id of the record that resumes it. Stores filled by 0.1.0 have that id."""
    conversation: LoggedConversation
    replies: dict[int, Step] = field(default_factory=dict)
    """Each logged reply, by its number among the task's. A history has no times or usage."""
    side_call: "_OpenTask | None" = None

    def finished(self) -> Iterator[LoggedConversation]:
        steps, start = self.conversation.transcript.steps, self.conversation.transcript.start
        for number, index in enumerate(_reply_indexes(steps, start)[:-1], 1):
            if reply := self.replies.get(number):
                steps[index] = replace(steps[index], **{f: getattr(reply, f) for f in _REPLY_FACTS})
        if task_id := self.id:
            yield replace(self.conversation, task_id=lambda _: task_id, is_one_task=True)


class _Calls(FormatReader):
    def __init__(self) -> None:
        self._grouper: Grouper | None = None
        self._open: dict[str, _OpenTask] = {}
        """By the grouper's id, the longest idle first."""
        self._first_calls: LRUCache[str, tuple[str, Origin]] = LRUCache(4 * MAX_OPEN_TASKS)
        """The id and the labels of each conversation."""
        self._last_turns: LRUCache[str, str] = LRUCache(MAX_OPEN_TASKS)
        self._seen: set[str] = set()

    def add(self, record: Record) -> Iterable[LoggedConversation]:
        if record.id in self._seen:
            return
        fields, body = record.value, _request_body(record.value)
        response = next((_body(fields[key]) for key in _RESPONSE_KEYS if fields.get(key)), None)
        request, reply = _read_call(body, response, fields.get("error"))
        reply.time = logged_time(fields) or logged_time(as_dict(response))
        self._seen.add(record.id)
        self._grouper = self._grouper or Grouper(
            record.finishing_tools, history_bytes=_HISTORY_BYTES, is_log=True
        )
        # Without its labels, which a log may give to only some calls of a task.
        call = Call(request, reply, Origin(Via.FILE), reply.time or _UNDATED, id=record.id)
        grouped = self._grouper.add(call)

        if (task := self._open.pop(grouped.task.id, None)) is None:
            task = self._begin(record, body, grouped)
            yield from self._finish_last_turn(grouped)
        elif task.side_call:
            task.side_call.id, task.side_call = record.id, None
        self._open[grouped.task.id] = task
        steps, start = grouped.transcript.steps, grouped.transcript.start
        task.replies[len(_reply_indexes(steps, start))] = reply
        task.conversation.transcript = grouped.transcript
        task.conversation.origin.requested_model = request.model
        if len(self._open) > MAX_OPEN_TASKS:
            yield from self._open.pop(next(iter(self._open))).finished()

    def _begin(self, record: Record, body: dict[str, Any], grouped: GroupedCall) -> _OpenTask:
        tracked, origin = grouped.task, read_origin(record, body | record.value)
        conversation_id, first = self._first_calls.setdefault(
            tracked.conversation_id, (digest([record.id]), origin)
        )
        labels = {name: getattr(origin, name) or getattr(first, name) for name in _LABELS}
        origin = replace(origin, kind=tracked.kind, parent_task_id=tracked.parent_task_id, **labels)
        origin.worker = tracked.worker if origin.agent == self._agent_of_parent(grouped) else None
        task = _OpenTask(record.id, LoggedConversation(conversation_id, Transcript([]), origin))
        parent = self._open.get(grouped.interrupts.id) if grouped.interrupts else None
        if parent and not parent.side_call:
            task.id, parent.side_call = None, task
        return task

    def _agent_of_parent(self, grouped: GroupedCall) -> str | None:
        parent = self._open.get(grouped.task.parent_task_id or "")
        return parent.conversation.origin.agent if parent else None

    def _finish_last_turn(self, grouped: GroupedCall) -> Iterator[LoggedConversation]:
        """Each turn holds the whole conversation, so only the latest is kept open."""
        tracked = grouped.task
        if tracked.kind is TaskKind.MAIN:
            last = self._last_turns.pop(tracked.conversation_id, "")
            if (
                last in self._open
                and not self._open[last].conversation.transcript.steps[-1].tool_calls
            ):
                yield from self._open.pop(last).finished()
            self._last_turns[tracked.conversation_id] = tracked.id

    def end(self) -> Iterable[LoggedConversation]:
        return (each for task in self._open.values() for each in task.finished())


def _reply_indexes(steps: list[Step], start: int) -> list[int]:
    return [index for index in range(start, len(steps)) if steps[index].role is Role.ASSISTANT]


def _read_call(body: dict[str, Any], response: Any, error: object) -> tuple[Request, Step]:
    if not response and not error:
        raise ValueError("the record has no response")
    response = response or {"error": error}
    for provider in providers_to_try(body, as_dict(response)):
        try:
            request = provider.read_request(body)
            if has_keys(response, "error") and response["error"]:
                return request, Step(Role.ASSISTANT, finish=error_finish(response))
            if isinstance(response, str):
                return request, Step(Role.ASSISTANT, response)
            if has_keys(response, "role") and response.get("type") != "message":
                return request, read_logged_message(response)[-1]
            return request, provider.read_reply(response)
        except ValueError:
            continue
    raise ValueError("the request and response aren't those of a known model API")


def _body(value: object) -> Any:
    """Loggers keep a body as an object or as JSON text, bare or beside the status and headers."""
    value = as_dict(value).get("body", value)
    if isinstance(value, str) and value.startswith("{"):
        try:
            return parse_json(value)
        except ValueError:
            return value
    return value


def _request_body(fields: dict[str, Any]) -> dict[str, Any]:
    for key in _REQUEST_KEYS:
        body = as_dict(_body(fields.get(key)))
        if "messages" in body or "contents" in body or has_keys(body, "model", "input"):
            return body
        if any(each.recognises(body, {}) and _can_read(each, body) for each in PROVIDERS):
            return body
    # A flat record has the request's fields beside the response. Its messages await a reply.
    messages = as_dicts(fields.get("messages"))
    awaits_reply = messages and messages[-1].get("role") in ("user", "tool", "function")
    responses = (_body(fields.get(key)) for key in _RESPONSE_KEYS)
    return fields if awaits_reply and any(map(_is_reply, responses)) else {}


def _can_read(provider: Provider, body: dict[str, Any]) -> bool:
    try:
        return bool(provider.read_request(body))
    except ValueError:
        return False


def _is_reply(value: object) -> bool:
    is_text = isinstance(value, str) and bool(value)
    return is_text or any(has_keys(value, key) for key in ("choices", "role", "error"))


FORMAT = Format(lambda value: bool(_request_body(as_dict(value))), _Calls)
