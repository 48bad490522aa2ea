"""One model call to a record: a request and its response, as gateways log them.

Each request repeats the history, so a call is joined to the conversation that it continues.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from sidecar.capture.files.base import (
    Format,
    LoggedConversation,
    Reader,
    Record,
    digest,
    has_keys,
    logged_time,
)
from sidecar.capture.files.formats.messages import read_logged_message, read_origin
from sidecar.capture.providers import PROVIDERS, anthropic
from sidecar.capture.providers.base import Request, error_finish
from sidecar.parsing import as_dict, as_dicts, parse_json
from sidecar.transcript import Role, Step, Transcript
from sidecar.vocabulary import Finish

MAX_OPEN_CONVERSATIONS = 5000
_REQUEST_KEYS = ("request", "request_body", "input")
_RESPONSE_KEYS = ("response", "response_body", "output", "completion")
_FAILURES = (Finish.ERROR, Finish.OVERFLOW, Finish.INTERRUPTED)


@dataclass(slots=True)
class _Joined:
    conversation: LoggedConversation
    call_ids: dict[int, str]
    """The record behind each reply, by its step."""


class _Calls(Reader):
    def __init__(self) -> None:
        self._open: dict[int, list[_Joined]] = {}
        """Conversations by the history that a call must bring to continue them, oldest first."""
        self._count = 0
        self._seen: set[str] = set()

    def add(self, record: Record) -> Iterable[LoggedConversation]:
        if record.id in self._seen:
            return
        fields, body = record.value, _request_body(record.value)
        response = next((_body(fields[key]) for key in _RESPONSE_KEYS if fields.get(key)), None)
        request, reply = _read_call(body, response, fields.get("error"))
        reply.time = logged_time(fields) or logged_time(as_dict(response))
        self._seen.add(record.id)

        steps = [*request.steps, reply]
        histories = _histories(steps)
        joined = self._take_continued(histories[:-1]) or _begin(record, body, len(request.steps))
        transcript = joined.conversation.transcript
        kept = _without_failure(transcript.steps)
        known = sum(step.role is not Role.SYSTEM for step in kept)
        fresh = _nth_spoken(steps, known) + 1 if known else 0
        transcript.steps = kept + steps[fresh:]
        transcript.tools = request.tools
        joined.conversation.origin.requested_model = request.model
        joined.call_ids.setdefault(len(transcript.steps) - 1, record.id)

        # A failed call is continued by its retry, which brings the same history.
        self._open.setdefault(histories[len(_without_failure(steps)) - 1], []).append(joined)
        self._count += 1
        if self._count > MAX_OPEN_CONVERSATIONS:
            yield self._take(next(iter(self._open))).conversation

    def _take_continued(self, histories: list[int]) -> _Joined | None:
        continued = (key for key in reversed(histories) if key and key in self._open)
        return next(map(self._take, continued), None)

    def _take(self, history: int) -> _Joined:
        self._count -= 1
        joined = self._open[history].pop(0)
        if not self._open[history]:
            del self._open[history]
        return joined

    def end(self) -> Iterable[LoggedConversation]:
        return [joined.conversation for waiting in self._open.values() for joined in waiting]


def _begin(record: Record, body: dict[str, Any], history_length: int) -> _Joined:
    call_ids: dict[int, str] = {}

    def task_id(task: Transcript) -> str:
        steps = range(task.start, len(task.steps))
        first_call = next((call_ids[step] for step in steps if step in call_ids), None)
        return first_call or digest([record.id, task.start])

    origin = read_origin(record, body | record.value)
    transcript = Transcript([], start=history_length)
    conversation = LoggedConversation(digest([record.id]), transcript, origin, task_id=task_id)
    return _Joined(conversation, call_ids)


def _without_failure(steps: list[Step]) -> list[Step]:
    return steps[:-1] if steps and steps[-1].finish in _FAILURES else steps


def _nth_spoken(steps: list[Step], count: int) -> int:
    return [index for index, step in enumerate(steps) if step.role is not Role.SYSTEM][count - 1]


def _histories(steps: list[Step]) -> list[int]:
    """A hash of the history up to each step. System prompts are left out: they carry clocks."""
    histories, history = [], 0
    for step in steps:
        if step.role is not Role.SYSTEM:
            calls = [(call.name, digest(call.arguments)) for call in step.tool_calls]
            history = hash((history, step.role, "" if calls else step.text.strip(), *calls))
        histories.append(history)
    return histories


def _read_call(body: dict[str, Any], response: Any, error: object) -> tuple[Request, Step]:
    if not response and not error:
        raise ValueError("the record has no response")
    response = response or {"error": error}
    is_anthropic = (
        "system" in body
        or as_dict(response).get("type") in ("message", "error")
        or any(map(anthropic.has_own_blocks, as_dicts(body.get("messages"))))
    )
    for provider in (anthropic.ANTHROPIC, *PROVIDERS) if is_anthropic else PROVIDERS:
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
    # A flat record has the request's fields beside the response. Its messages await a reply.
    messages = as_dicts(fields.get("messages"))
    awaits_reply = messages and messages[-1].get("role") in ("user", "tool", "function")
    responses = (_body(fields.get(key)) for key in _RESPONSE_KEYS)
    return fields if awaits_reply and any(map(_is_reply, responses)) else {}


def _is_reply(value: object) -> bool:
    is_text = isinstance(value, str) and bool(value)
    return is_text or any(has_keys(value, key) for key in ("choices", "role", "error"))


FORMAT = Format(lambda value: bool(_request_body(as_dict(value))), _Calls)
