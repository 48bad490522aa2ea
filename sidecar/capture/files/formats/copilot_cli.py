"""GitHub Copilot CLI's `events.jsonl`: a line is `{type, data}`."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from sidecar.capture.files.base import (
    Format,
    LoggedConversation,
    Record,
    as_time,
    has_keys,
    token_count,
    word,
)
from sidecar.capture.files.fields import Fields, name_at, object_at, read_each
from sidecar.capture.files.sessions import Session, SessionReader
from sidecar.parsing import as_dict, as_name
from sidecar.providers.base import content_text, tool_arguments
from sidecar.providers.errors import error_finish
from sidecar.transcript import Role, Step, ToolCall
from sidecar.vocabulary import Finish


def _add_event(session: Session, kind: str, data: Fields, time: datetime | None) -> None:
    if model := as_name(data.get("newModel") or data.get("selectedModel") or data.get("model")):
        session.origin.model = model
    if kind == "system.message" and not session.reply:
        session.steps.append(Step(Role.SYSTEM, content_text(data.get("content"))))
    elif kind == "user.message":
        _add_request(session, data.get("content"), time)
    elif kind == "hook.start" and data.get("hookType") == "userPromptSubmitted":
        _add_request(session, as_dict(data.get("input")).get("prompt"), time)
    elif kind == "assistant.message":
        reply = Step(Role.ASSISTANT, content_text(data.get("content")), time)
        reply.tool_calls = read_each(data.get("toolRequests") or [], "tool request", _read_call)
        reply.reasoning = content_text(data.get("reasoningText"))
        reply.model = session.origin.model
        reply.output_tokens = token_count(data.get("outputTokens"))
        session.add_reply(reply, data.get("apiCallId"))
    elif kind == "tool.execution_complete" and not data.get("isUserRequested"):
        session.steps.append(_read_result(data, time))
    elif kind == "session.compaction_complete" and data.get("success"):
        session.add_summary(content_text(data.get("summaryContent")), time)
    elif kind in ("abort", "session.error"):
        session.cut_off(Finish.INTERRUPTED if kind == "abort" else error_finish(data), time)


def _add_request(session: Session, content: object, time: datetime | None) -> None:
    """A hook on the prompt logs it a second time."""
    text, last = content_text(content), session.steps[-1] if session.steps else None
    if not (last and last.role is Role.USER and last.text == text):
        session.add_user(text, time)


def _read_call(request: Fields) -> Iterable[ToolCall]:
    arguments = tool_arguments(request.get("arguments"))
    yield ToolCall(name_at(request, "name"), arguments, as_name(request.get("toolCallId")))


def _read_result(data: Fields, time: datetime | None) -> Step:
    text = as_dict(data.get("error")).get("message") or as_dict(data.get("result")).get("content")
    exit_code = as_dict(data.get("shellExecution")).get("exitCode")
    has_failed = data.get("success") is False or bool(exit_code)
    call_id = name_at(data, "toolCallId")
    return Step(Role.TOOL, content_text(text), time, call_id=call_id, is_error=has_failed)


class _Events(SessionReader):
    def add(self, record: Record) -> Iterable[LoggedConversation]:
        event = record.value
        kind, time = word(event["type"]), as_time(event.get("timestamp"))
        data = object_at(event, "data")
        if kind == "session.start":
            release = as_name(data.get("copilotVersion"))
            origin = record.origin(whole_file=True, agent="copilot-cli", release=release)
            self._main = self.open(Session(as_name(data["sessionId"]) or record.id, origin, time))
        session = main = self._main
        if subagent := as_name(event.get("agentId") or data.get("parentToolCallId")):
            if not kind.startswith(("user.", "assistant.message", "tool.")):
                return ()
            origin = record.origin(whole_file=True, agent=main.origin.agent)
            origin.release = main.origin.release
            session = self.open(Session(f"{main.id} {subagent}", origin, time, main.id))
        _add_event(session, kind, data, time)
        return ()


def _matches(line: Any) -> bool:
    return has_keys(as_dict(line).get("data"), "sessionId") and line.get("type") == "session.start"


FORMAT = Format(_matches, _Events, lambda line: has_keys(line, "type"))
