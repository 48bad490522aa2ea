"""One model call to a record: a request and its response, as gateways log them.

Each request repeats the history, so a call is joined to the conversation that it continues.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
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
from sidecar.parsing import as_dict, as_dicts, parse_json
from sidecar.providers import providers_to_try
from sidecar.providers.base import Reference, Reply, Request, reply_steps
from sidecar.providers.errors import error_finish
from sidecar.transcript import Role, Step, Transcript
from sidecar.vocabulary import Finish

MAX_OPEN_CONVERSATIONS = 5000
_REQUEST_KEYS = ("request", "request_body", "input")
_RESPONSE_KEYS = ("response", "response_body", "output", "completion")
_FAILURES = (Finish.ERROR, Finish.OVERFLOW, Finish.INTERRUPTED)


Link = tuple[str, object]
"""Something that a later request may show to continue a conversation: its kind and its value."""


@dataclass(slots=True, eq=False)
class _Joined:
    conversation: LoggedConversation
    call_ids: dict[int, str]
    """The record behind each reply, by its step."""


class _Calls(Reader):
    def __init__(self) -> None:
        self._open: dict[_Joined, set[Link]] = {}
        """Conversations and their links, the longest idle first."""
        self._linked: dict[Link, deque[_Joined]] = {}
        self._seen: set[str] = set()

    def add(self, record: Record) -> Iterable[LoggedConversation]:
        if record.id in self._seen:
            return
        fields, body = record.value, _request_body(record.value)
        response = next((_body(fields[key]) for key in _RESPONSE_KEYS if fields.get(key)), None)
        request, reply = _read_call(body, response, fields.get("error"))
        reply.time = logged_time(fields) or logged_time(as_dict(response))
        self._seen.add(record.id)

        offers = ((link, known) for link, known in _offers(request) if link in self._linked)
        link, known = next(offers, (None, 0))
        joined = self._close(self._linked[link][0]) if link else _begin(record, body)
        transcript = joined.conversation.transcript
        if link and link[0] == "history" and transcript.steps[-1].finish in _FAILURES:
            transcript.steps.pop()
        new = [step for step in request.steps[known:] if not isinstance(step, Reference)]
        transcript.steps += [step for step in new if not link or step.role is not Role.SYSTEM]
        transcript.start = transcript.start if link else len(transcript.steps)
        transcript.steps += reply_steps(reply)
        transcript.tools = request.tools
        joined.conversation.origin.requested_model = request.model
        joined.call_ids.setdefault(len(transcript.steps) - 1, record.id)

        self._open[joined] = _links(request, reply)
        for link in self._open[joined]:
            self._linked.setdefault(link, deque()).append(joined)
        if len(self._open) > MAX_OPEN_CONVERSATIONS:
            yield self._close(next(iter(self._open))).conversation

    def _close(self, joined: _Joined) -> _Joined:
        for link in self._open.pop(joined):
            self._linked[link].remove(joined)
            if not self._linked[link]:
                del self._linked[link]
        return joined

    def end(self) -> Iterable[LoggedConversation]:
        return [joined.conversation for joined in self._open]


def _links(request: Request, reply: Step) -> set[Link]:
    """What the next call of this conversation may show."""
    links: set[Link] = {("thread", request.thread)}
    if reply.finish in _FAILURES:  # Its retry brings the same request.
        links.add(("history", _histories(request)[-1]))
    else:
        whole = replace(request, steps=[*request.steps, *reply_steps(reply)])
        links |= {("history", _histories(whole)[-1]), ("calls", _named_calls(reply))}
    if isinstance(reply, Reply):
        links |= {("stored", name) for name in (reply.id, *reply.item_ids)}
    return {link for link in links if link[1]}


def _offers(request: Request) -> Iterator[tuple[Link, int]]:
    """The links that a request shows, surest first, each with how many of its steps are known."""
    steps = request.steps
    for known, history in reversed(list(enumerate(_histories(request)))):
        yield ("history", history), known
    yield ("stored", request.follows), 0
    yield ("thread", request.thread), 0
    # An agent that shortens its history still repeats its last reply.
    for index in [i for i, step in enumerate(steps) if step.role is Role.ASSISTANT][-1:]:
        yield ("stored", getattr(steps[index], "item_id", None)), index + 1
        yield ("calls", _named_calls(steps[index])), index + 1


def _named_calls(reply: Step) -> str | None:
    calls = [(call.id, call.name, call.arguments) for call in reply.tool_calls if call.id]
    return digest(calls) if calls else None


def _histories(request: Request) -> list[int]:
    """A hash of each length of history, from none. System prompts hold clocks, so are left out."""
    history = 0
    histories = [history]
    for step in request.steps:
        if step.role is not Role.SYSTEM:
            calls = [(call.name, digest(call.arguments)) for call in step.tool_calls]
            said = "" if calls else step.text.strip()
            history = hash((history, request.follows, request.thread, step.role, said, *calls))
        histories.append(history)
    return histories


def _begin(record: Record, body: dict[str, Any]) -> _Joined:
    call_ids: dict[int, str] = {}
    conversation_id = digest([record.id])

    def task_id(task: Transcript) -> str:
        steps = range(task.start, len(task.steps))
        first_call = next((call_ids[step] for step in steps if step in call_ids), None)
        return first_call or digest([conversation_id, task.start])

    origin = read_origin(record, body | record.value)
    conversation = LoggedConversation(conversation_id, Transcript([]), origin, task_id=task_id)
    return _Joined(conversation, call_ids)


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
    # A flat record has the request's fields beside the response. Its messages await a reply.
    messages = as_dicts(fields.get("messages"))
    awaits_reply = messages and messages[-1].get("role") in ("user", "tool", "function")
    responses = (_body(fields.get(key)) for key in _RESPONSE_KEYS)
    return fields if awaits_reply and any(map(_is_reply, responses)) else {}


def _is_reply(value: object) -> bool:
    is_text = isinstance(value, str) and bool(value)
    return is_text or any(has_keys(value, key) for key in ("choices", "role", "error"))


FORMAT = Format(lambda value: bool(_request_body(as_dict(value))), _Calls)
