"""pi's sessions: a header, and then an entry to a line. Branches are read in the order written."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from sidecar.capture.files.base import Format, LoggedConversation, Record, as_time, has_keys, word
from sidecar.capture.files.fields import Fields, name_at, object_at, read_each, token_sum
from sidecar.capture.files.sessions import Session, SessionReader
from sidecar.parsing import as_dict, as_name
from sidecar.providers.base import content_text, tool_arguments
from sidecar.providers.errors import error_finish
from sidecar.transcript import Role, Step, ToolCall, response_digest
from sidecar.vocabulary import Finish

_FINISHES = {"stop": Finish.STOP, "tooluse": Finish.STOP, "length": Finish.TRUNCATED}
_OTHER_ROLES = (
    *("system", "bashexecution", "custom", "hookmessage", "branchsummary", "compactionsummary"),
)
"""The user's own commands and the notes of extensions, which ask nothing of the agent."""


def _add_message(session: Session, entry: Fields, time: datetime | None) -> None:
    message = object_at(entry, "message")
    role, content = word(message.get("role")), message.get("content")
    if role == "user":
        # An entry's id has only eight digits.
        entry_id = f"{entry['id']} {time}" if entry.get("id") else None
        session.add_user(content_text(content), time, entry_id)
    elif role == "assistant":
        _add_reply(session, message, time)
    elif role == "toolresult":
        result = Step(Role.TOOL, content_text(content), time, is_error=bool(message.get("isError")))
        result.call_id = as_name(message.get("toolCallId"))
        session.steps.append(result)
    elif role not in _OTHER_ROLES:
        raise ValueError("a message's role must be one of user, assistant, toolResult")


def _add_reply(session: Session, message: Fields, time: datetime | None) -> None:
    blocks = read_each(message.get("content"), "block", lambda block: [block])
    usage, reason = as_dict(message.get("usage")), word(message.get("stopReason"))
    reply = Step(
        Role.ASSISTANT,
        content_text([block for block in blocks if not _is_call(block)]),
        time,
        tool_calls=read_each(blocks, "block", _read_call),
        finish=_FINISHES.get(reason),
        reasoning=content_text([block.get("thinking") or "" for block in blocks]),
        model=as_name(message.get("model")),
        context_tokens=token_sum(*map(usage.get, ("input", "cacheRead", "cacheWrite"))),
        output_tokens=token_sum(usage.get("output")),
    )
    if reason in ("error", "aborted"):  # pi runs no tool of such a reply, and doesn't send it on.
        failure = error_finish({"message": message.get("errorMessage")})
        finish = Finish.INTERRUPTED if reason == "aborted" else failure
        reply = Step(Role.ASSISTANT, time=time, finish=finish, model=reply.model)
    reply.response = response_digest(message.get("responseId"))
    session.add_reply(reply)


def _is_call(block: Fields) -> bool:
    return word(block.get("type")) == "toolcall"


def _read_call(block: Fields) -> Iterable[ToolCall]:
    if _is_call(block):
        arguments = tool_arguments(block.get("arguments"))
        yield ToolCall(name_at(block, "name"), arguments, as_name(block.get("id")))


class _Sessions(SessionReader):
    def add(self, record: Record) -> Iterable[LoggedConversation]:
        entry = record.value
        kind, time = word(entry["type"]), as_time(entry.get("timestamp"))
        if kind == "session":
            origin = record.origin(whole_file=True, agent="pi")
            self._session = self.open(Session(as_name(entry["id"]) or record.id, origin, time))
        elif kind == "message":
            _add_message(self._session, entry, time)
        elif kind == "compaction":
            self._session.add_summary(content_text(entry.get("summary")), time)
        elif has_keys(entry.get("message"), "role"):
            raise ValueError("the type of a message's entry must be message")
        return ()


def _matches(line: Any) -> bool:
    return has_keys(line, "type", "id", "cwd") and word(line["type"]) == "session"


FORMAT = Format(_matches, _Sessions, lambda line: has_keys(line, "type"))
