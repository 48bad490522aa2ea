"""Gemini CLI's chats: one document, or a header and then a line each time a message changes.

Rewinds and patches change what the model is sent next, not what it did, so they are passed over.
"""

from collections.abc import Iterable
from typing import Any

import re2

from sidecar.capture.files.base import (
    Format,
    Found,
    LoggedConversation,
    Record,
    as_time,
    has_keys,
    token_count,
    word,
)
from sidecar.capture.files.fields import Fields, choice_at, name_at, read_each
from sidecar.capture.files.sessions import Session, SessionReader
from sidecar.parsing import as_dict, as_dicts, as_name
from sidecar.providers.base import content_text, tool_arguments
from sidecar.providers.errors import error_finish
from sidecar.providers.gemini.read import read_contents
from sidecar.transcript import Role, Step, ToolCall
from sidecar.vocabulary import Finish

_OWN_MESSAGES = ("<session_context>", "<hook_context>")
_COMMAND = re2.compile(r"/[\w:-]+(?:\s|$)")
_EXIT_CODE = re2.compile(r"\nExit Code: (-?\d+)\n")
_PROCESS_GROUP = re2.compile(r"\nProcess Group PGID: [^\n]*")
_WRAPPER = ("<untrusted_context>\n", "\n</untrusted_context>")


def _read_user(message: Fields) -> list[Step]:
    """Tool results are here too, but the reply that asked for them has their status."""
    said = [step.text for step in _read_parts(message.get("content")) if step.role is Role.USER]
    text = "\n".join(said).strip()
    is_request = text and not (text.startswith(_OWN_MESSAGES) or _COMMAND.match(text[:100]))
    return [Step(Role.USER, text)] if is_request else []


def _read_parts(parts: object, role: str = "user") -> list[Step]:
    return read_contents({"role": role, "parts": parts})


def _read_reply(message: Fields) -> list[Step]:
    reply = _read_parts(message.get("content"), "model")[-1]
    thoughts = as_dicts(message.get("thoughts"))
    reply.reasoning += content_text([thought.get("description") or "" for thought in thoughts])
    tokens = as_dict(message.get("tokens"))
    reply.model = as_name(message.get("model"))
    reply.context_tokens = token_count(tokens.get("input")) or None
    reply.output_tokens = token_count(tokens.get("output"))
    calls = message.get("toolCalls") or []
    reply.tool_calls = read_each(calls, "tool call", _read_call) or reply.tool_calls
    return [reply, *read_each(calls, "tool call", _read_result)]


def _read_call(call: Fields) -> list[ToolCall]:
    return [
        ToolCall(name_at(call, "name"), tool_arguments(call.get("args")), as_name(call.get("id")))
    ]


def _read_result(call: Fields) -> list[Step]:
    status = word(call.get("status"))
    if not call.get("result") and status not in ("success", "error", "cancelled"):
        return []
    parts = _read_parts(call.get("result") or content_text(call.get("resultDisplay")))
    text = "\n".join(part.text for part in parts)
    text = text.removeprefix(_WRAPPER[0]).removesuffix(_WRAPPER[1])
    has_failed = status in ("error", "cancelled") or any(part.is_error for part in parts)
    if call["name"] == "run_shell_command":  # It has the status `success` whatever its exit code.
        text = _PROCESS_GROUP.sub("", text)
        codes = _EXIT_CODE.findall(f"{text[-500:]}\n")
        has_failed = has_failed or bool(codes and codes[-1] != "0")
    time, call_id = as_time(call.get("timestamp")), as_name(call.get("id"))
    return [Step(Role.TOOL, text, time, call_id=call_id, is_error=has_failed)]


def _read_notice(message: Fields) -> list[Step]:
    text = content_text(message.get("content"))
    if "Request cancelled" in text:
        return [Step(Role.ASSISTANT, finish=Finish.INTERRUPTED)]
    if "[API Error" in text:
        return [Step(Role.ASSISTANT, finish=error_finish({"message": text}))]
    return []


_READERS = {
    "user": _read_user,
    "gemini": _read_reply,
    **dict.fromkeys(("info", "warning", "error"), _read_notice),
}


class _Chats(SessionReader):
    def __init__(self) -> None:
        super().__init__()
        self._chats: list[tuple[Session, dict[str, list[Step]]]] = []
        """Each with the steps of its messages' latest versions, by the messages' ids."""

    def add(self, record: Record) -> Iterable[LoggedConversation]:
        line = record.value
        if _matches(line):
            origin = record.origin(whole_file=True, agent="gemini-cli")
            # A subagent's chat lies in a folder that is named for its parent.
            parent = record.path.resolve().parent.name if line.get("kind") == "subagent" else None
            started = as_time(line.get("startTime"))
            self._chats.append((Session(name_at(line, "sessionId"), origin, started, parent), {}))
            self._chats[-1][1].update(read_each(line.get("messages", []), "message", _read_message))
            return ()
        if not self._chats:
            raise ValueError("the chat's first line couldn't be read")
        messages = self._chats[-1][1]
        if "type" in line:
            messages.update(_read_message(line))
        elif "$rewindTo" in line and list(messages)[-1:] == [line["$rewindTo"]]:
            messages.popitem()  # A request that failed is taken back.
        elif not any(messages.values()):
            history = as_dict(line.get("$set")).get("messages", [])
            messages.update(read_each(history, "message", _read_message))
        return ()

    def end_file(self) -> Found:
        chats, self._chats = self._chats, []
        for header, messages in chats:
            session = self.open(header)
            for message_id, steps in messages.items():
                for step in steps:
                    if step.role is Role.USER:
                        session.add_user(step.text, step.time, message_id)
                    elif step.role is Role.TOOL:
                        session.steps.append(step)
                    elif step.finish:
                        session.cut_off(step.finish, step.time)
                    else:
                        session.add_reply(step)
        return super().end_file()


def _read_message(message: Fields) -> list[tuple[str, list[Step]]]:
    steps = choice_at(message, "type", _READERS)(message)
    for step in steps:
        step.time = step.time or as_time(message.get("timestamp"))
    return [(name_at(message, "id"), steps)]


def _matches(value: Any) -> bool:
    return has_keys(value, "sessionId", "projectHash")


def _continues(line: Any) -> bool:
    is_update = any(key.startswith("$") for key in as_dict(line))
    return is_update or has_keys(line, "type")


FORMAT = Format(_matches, _Chats, _continues)
