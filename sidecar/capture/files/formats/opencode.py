"""What `opencode export` prints: a session's `info`, and its messages, each a list of parts."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from sidecar.capture.files.base import Format, LoggedConversation, Record, as_time, has_keys, word
from sidecar.capture.files.fields import Fields, choice_at, name_at, object_at, read_each, token_sum
from sidecar.capture.files.sessions import Session, SessionReader
from sidecar.parsing import as_dict, as_dicts, as_name
from sidecar.providers.base import content_text, tool_arguments
from sidecar.providers.errors import error_finish
from sidecar.transcript import Role, Step, ToolCall
from sidecar.vocabulary import Finish

_ROLES = {"user": Role.USER, "assistant": Role.ASSISTANT}
_FINISHES = {"length": Finish.TRUNCATED, "content-filter": Finish.FILTERED, "error": Finish.ERROR}
_ERRORS = {
    "MessageAbortedError": Finish.INTERRUPTED,
    "MessageOutputLengthError": Finish.TRUNCATED,
    "ContextOverflowError": Finish.OVERFLOW,
    "ContentFilterError": Finish.FILTERED,
    "StructuredOutputError": Finish.MALFORMED,
}


def _add_message(session: Session, message: Fields) -> Iterable[None]:
    info = object_at(message, "info")
    times = as_dict(info.get("time"))
    time = as_time(times.get("completed") or times.get("created"))
    parts = read_each(message.get("parts"), "part", lambda part: [_checked(part)])
    if choice_at(info, "role", _ROLES) is Role.USER:
        # After a compaction, OpenCode tells the model to go on in the user's name.
        if any(p["type"] != "compaction" and not p.get("synthetic") for p in parts):
            session.add_user(_text(parts, "text"), time, as_name(info.get("id")))
        return ()
    session.is_open = "completed" not in times
    if info.get("summary") is not True:
        _add_replies(session, info, parts)
    elif not info.get("error"):
        session.add_summary(_text(parts, "text"), time)
    if finish := _failure(info):
        if session.reply and session.steps[-1] is session.reply and not session.is_working():
            session.reply.finish = finish
        session.cut_off(finish, time)
    return ()


def _checked(part: Fields) -> Fields:
    kind = word(name_at(part, "type"))
    if kind == "tool":
        name_at(part, "tool")
        object_at(part, "state")
    return part | {"type": kind}


def _text(parts: list[Fields], kind: str) -> str:
    said = [part for part in parts if part["type"] == kind and not part.get("ignored")]
    return content_text([part.get("text") or "" for part in said])


def _add_replies(session: Session, info: Fields, parts: list[Fields]) -> None:
    """A message is one model call, or in early versions one for each `step-start`."""
    calls: list[list[Fields]] = [[]]
    for part in parts:
        if part["type"] == "step-start":
            calls.append([])
        calls[-1].append(part)
    times = as_dict(info.get("time"))
    session.origin.model = as_name(info.get("modelID"))
    for own in calls:
        tools = [part for part in own if part["type"] == "tool"]
        if not (tools or _text(own, "text") or (own is calls[-1] and info.get("finish") == "stop")):
            continue
        reply = Step(Role.ASSISTANT, _text(own, "text"), model=session.origin.model)
        reply.time = as_time(times.get("completed") or times.get("created"))
        reply.reasoning = _text(own, "reasoning")
        reply.tool_calls = [
            ToolCall(
                name_at(p, "tool"),
                tool_arguments(p["state"].get("input")),
                as_name(p.get("callID")),
            )
            for p in tools
        ]
        totals = next((part for part in own if part["type"] == "step-finish"), info)
        tokens = as_dict(totals.get("tokens"))
        cached = as_dict(tokens.get("cache")).values()
        reply.context_tokens = token_sum(tokens.get("input"), *cached)
        reply.output_tokens = token_sum(tokens.get("output"), tokens.get("reasoning"))
        session.add_reply(reply)
        session.steps.extend(result for part in tools if (result := _result(part)))


def _result(part: Fields) -> Step | None:
    state = part["state"]
    if (status := word(state.get("status"))) not in ("completed", "error"):
        return None
    return Step(
        Role.TOOL,
        content_text(state.get("error") or state.get("output")),
        as_time(as_dict(state.get("time")).get("end")),
        call_id=as_name(part.get("callID")),
        is_error=status == "error" or bool(as_dict(state.get("metadata")).get("exit")),
    )


def _failure(info: Fields) -> Finish | None:
    if error := as_dict(info.get("error")):
        return _ERRORS.get(str(error.get("name"))) or error_finish(error.get("data"))
    return _FINISHES.get(str(info.get("finish")))


class _Exports(SessionReader):
    def add(self, record: Record) -> Iterable[LoggedConversation]:
        info = object_at(record.value, "info")
        origin = record.origin(agent="opencode", release=as_name(info.get("version")))
        started = as_time(as_dict(info.get("time")).get("created"))
        session = Session(name_at(info, "id"), origin, started, as_name(info.get("parentID")))
        read_each(record.value["messages"], "message", partial(_add_message, session))
        self.open(session)
        return ()


def _matches(value: Any) -> bool:
    if not has_keys(value, "info", "messages"):
        return False
    has_parts = any(has_keys(message, "info", "parts") for message in as_dicts(value["messages"]))
    return has_parts or has_keys(value["info"], "id", "directory", "time")


FORMAT = Format(_matches, _Exports)
