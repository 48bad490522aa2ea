"""OpenHands' events: the SDK's, which have a `kind`, and the actions and observations of 0.x.

They come as a list, as the `history` of an evaluation's record, or as a folder with a file for
each. The SDK's events don't name their model: `base_state.json` beside that folder does.
"""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from sidecar.capture.files.base import (
    Format,
    FormatReader,
    Found,
    LoggedConversation,
    Record,
    as_time,
    digest,
    has_keys,
    pick,
    token_count,
)
from sidecar.capture.files.fields import Fields, name_at, object_at, read_each
from sidecar.capture.files.formats.messages import note_reply, read_tools
from sidecar.capture.files.sessions import Session
from sidecar.parsing import as_dict, as_dicts, as_name
from sidecar.providers.base import content_text, tool_arguments
from sidecar.providers.errors import error_finish
from sidecar.task import Origin
from sidecar.transcript import Role, Step, ToolCall
from sidecar.vocabulary import Finish

_STILL_RUNNING = -1
"""The exit code of a command that hasn't ended."""
_BOOKKEEPING = ("recall", "change_agent_state", "null", "condensation_request")


class _Conversation:
    def __init__(self, origin: Origin, first: Fields, state: Fields) -> None:
        model = as_dict(as_dict(state.get("agent")).get("llm")).get("model")
        origin = replace(origin, agent="openhands", model=as_name(model))
        self.session = Session(digest(pick(first, "id", "timestamp")), origin)
        self.session.is_open = state.get("execution_status") == "running"
        self._usage = {
            str(usage.get("response_id")): usage
            for metrics in as_dict(as_dict(state.get("stats")).get("usage_to_metrics")).values()
            for usage in as_dicts(as_dict(metrics).get("token_usages"))
        }
        self._call_of_action: dict[str, str | None] = {}

    def add(self, event: Fields) -> Iterable[None]:
        time = as_time(event.get("timestamp"))
        if "kind" in event:
            self._add_sdk_event(event, time)
        elif "action" in event:
            self._add_action(event, time)
        elif "observation" in event:
            self._add_observation(event, time)
        else:
            raise ValueError("an event must have a `kind`, an `action` or an `observation`")
        return ()

    def _add_sdk_event(self, event: Fields, time: datetime | None) -> None:
        session = self.session
        match event["kind"]:
            case "SystemPromptEvent":
                session.steps.append(Step(Role.SYSTEM, content_text(event.get("system_prompt"))))
            case "MessageEvent":
                message = object_at(event, "llm_message")
                text = content_text(message.get("content"))
                if message.get("role") == "assistant":
                    self._add_sdk_reply(event, Step(Role.ASSISTANT, text, time))
                else:
                    session.add_user(text, time)
            case "ActionEvent":
                given = as_dict(event.get("tool_call"))
                arguments = as_dict(given.get("function") or given).get("arguments")
                action = {k: v for k, v in as_dict(event.get("action")).items() if k != "kind"}
                call = ToolCall(name_at(event, "tool_name"), tool_arguments(arguments) or action)
                call.id = as_name(event.get("tool_call_id") or event.get("id"))
                self._call_of_action[str(event.get("id"))] = call.id
                text = content_text(event.get("thought"))
                self._add_sdk_reply(event, Step(Role.ASSISTANT, text, time, tool_calls=[call]))
            case "ObservationEvent":
                seen = object_at(event, "observation")
                has_failed = bool(seen.get("is_error")) or _has_bad_exit(seen)
                self._add_result(event, seen.get("content", seen.get("output")), has_failed)
            case "UserRejectObservation" | "AgentErrorEvent":
                self._add_result(event, event.get("rejection_reason") or event.get("error"), True)
            case "Condensation":
                session.add_summary(content_text(event.get("summary")), time)
            case "ConversationErrorEvent":
                session.cut_off(_failure(f"{event.get('code')} {event.get('detail')}"), time)
            case "InterruptEvent":
                session.cut_off(Finish.INTERRUPTED, time)
            case "ACPToolCallEvent":
                raise ValueError("the tool calls of an ACP agent aren't read: use its own log")

    def _add_sdk_reply(self, event: Fields, reply: Step) -> None:
        response_id = as_name(event.get("llm_response_id"))
        usage = self._usage.get(str(response_id), {})
        reply.reasoning = content_text(event.get("reasoning_content"))
        reply.model = as_name(usage.get("model"))
        reply.context_tokens = token_count(usage.get("prompt_tokens")) or None
        reply.output_tokens = token_count(usage.get("completion_tokens"))
        self.session.add_reply(reply, response_id)

    def _add_result(self, event: Fields, content: object, has_failed: bool) -> None:
        action = str(event.get("action_id", event.get("cause")))
        call_id = as_name(event.get("tool_call_id")) or self._call_of_action.get(action)
        text, time = content_text(content), as_time(event.get("timestamp"))
        self.session.steps.append(Step(Role.TOOL, text, time, call_id=call_id, is_error=has_failed))

    def _add_action(self, event: Fields, time: datetime | None) -> None:
        session, action, args = self.session, name_at(event, "action"), object_at(event, "args")
        text = content_text(args.get("content") if action in ("system", "message") else None)
        if action == "system":
            session.steps.append(Step(Role.SYSTEM, text))
            session.transcript.tools = read_tools(args)
            session.origin.release = as_name(args.get("openhands_version"))
        elif action == "condensation":
            session.add_summary(content_text(args.get("summary")), time)
        elif event.get("source") != "agent":
            if action == "message":
                session.add_user(text, time)
        elif action not in _BOOKKEEPING:
            metadata = as_dict(event.get("tool_call_metadata"))
            response = as_dict(metadata.get("model_response"))
            reply = Step(Role.ASSISTANT, text or content_text(args.get("thought")), time)
            note_reply(reply, response)
            if action != "message":
                reply.tool_calls = [_old_call(event, metadata, response)]
                self._call_of_action[str(event.get("id"))] = reply.tool_calls[0].id
            session.origin.model = reply.model = reply.model or session.origin.model
            session.add_reply(reply, response.get("id"))

    def _add_observation(self, event: Fields, time: datetime | None) -> None:
        kind, extras = event["observation"], as_dict(event.get("extras"))
        if str(event.get("cause")) in self._call_of_action and kind != "agent_state_changed":
            has_failed = kind in ("error", "user_rejected") or extras.get("error") is True
            self._add_result(event, event.get("content"), has_failed or _has_bad_exit(extras))
        elif extras.get("agent_state") == "error":
            self.session.cut_off(_failure(content_text(extras.get("reason"))), time)
        elif extras.get("agent_state") == "stopped":
            self.session.cut_off(Finish.INTERRUPTED, time)


def _old_call(event: Fields, metadata: Fields, response: Fields) -> ToolCall:
    """The call as the model wrote it, or else the action that OpenHands made of it."""
    arguments = {key: value for key, value in event["args"].items() if value and key != "thought"}
    for choice in as_dicts(response.get("choices")):
        for call in as_dicts(as_dict(choice.get("message")).get("tool_calls")):
            if call.get("id") == metadata.get("tool_call_id"):
                arguments = tool_arguments(as_dict(call.get("function")).get("arguments"))
    name = as_name(metadata.get("function_name")) or name_at(event, "action")
    return ToolCall(name, arguments, as_name(metadata.get("tool_call_id") or event.get("id")))


def _has_bad_exit(fields: Fields) -> bool:
    code = fields.get("exit_code", as_dict(fields.get("metadata")).get("exit_code"))
    return code not in (None, 0, _STILL_RUNNING)


def _failure(reason: str) -> Finish:
    if any(limit in reason for limit in ("MaxIterations", "MaxBudget", "reached maximum")):
        return Finish.TRUNCATED
    return Finish.OVERFLOW if "ContextWindow" in reason else error_finish({"message": reason})


class _Events(FormatReader):
    def __init__(self) -> None:
        self._state: tuple[Path, Fields] | None = None
        self._events: list[Record] = []

    def add(self, record: Record) -> Found:
        if self._events and _place(record) != _place(self._events[0]):
            yield from self.end()
        if _is_state(record.value):
            self._state = record.path.parent, record.value
        elif _is_event(record.value):
            self._events.append(record)
        else:
            yield _read_evaluation(record)

    def end_file(self) -> Found:
        if self._events and self._events[0].number is not None:
            yield from self.end()

    def end(self) -> Found:
        records, self._events = self._events, []
        if not records:
            return
        first, folder = records[0], records[0].path.parent
        state = self._state[1] if self._state and self._state[0] in (folder, folder.parent) else {}
        if first.number is None and "kind" not in first.value:  # 10.json sorts before 9.json.
            records.sort(key=lambda record: token_count(record.value.get("id")) or 0)
        origin = replace(first, path=_place(first)).origin(whole_file=True)
        conversation = _Conversation(origin, records[0].value, state)
        for record in records:
            try:
                conversation.add(record.value)
            except ValueError as error:
                yield record.error(str(error))
        yield conversation.session.conversation()


def _place(record: Record) -> Path:
    return record.path.parent if record.number is None else record.path


def _read_evaluation(record: Record) -> LoggedConversation:
    run, metadata = record.value, as_dict(record.value.get("metadata"))
    state = {"agent": {"llm": metadata.get("llm_config") or metadata.get("llm")}}
    conversation = _Conversation(record.origin(), as_dicts(run["history"])[0], state)
    read_each(run["history"], "event", conversation.add)
    logged = conversation.session.conversation()
    logged.labels = pick(run, "instance_id", "report")
    return logged


def _is_event(value: Any) -> bool:
    if not has_keys(value, "id", "timestamp"):
        return False
    kind = str(value.get("kind"))
    is_old = has_keys(value, "action", "args") or has_keys(value, "observation", "extras")
    return is_old or kind.endswith(("Event", "Observation")) or kind.startswith("Condensation")


def _is_state(value: Any) -> bool:
    return has_keys(value, "agent", "workspace", "execution_status")


def _matches(value: Any) -> bool:
    history = as_dicts(as_dict(value).get("history"))
    return _is_event(value) or _is_state(value) or any(map(_is_event, history[:1]))


FORMAT = Format(_matches, _Events)
