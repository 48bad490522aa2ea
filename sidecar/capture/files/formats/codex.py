"""Codex CLI's rollouts.

A line is `{timestamp, type, payload}`, and the conversation is in the `response_item` lines, as
Responses items. Rollouts from before September 2025 have a header and then the bare items.
"""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

import re2

from sidecar.capture.files.base import (
    Format,
    LoggedConversation,
    Record,
    as_time,
    file_stem,
    has_keys,
    token_count,
    word,
)
from sidecar.capture.files.fields import Fields, name_at, object_at
from sidecar.capture.files.sessions import Session, SessionReader
from sidecar.parsing import as_dict, as_dicts, as_name
from sidecar.providers import responses
from sidecar.providers.base import content_text, tool_arguments
from sidecar.providers.errors import error_finish
from sidecar.transcript import Role, Step
from sidecar.vocabulary import Finish

_LINE_TYPES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_OLD_HEADER_KEYS = {"id", "timestamp", "instructions", "git"}
_OWN_MESSAGES = (
    *("<environment_context>", "<user_instructions>", "# AGENTS.md instructions", "<skill>"),
    *("<turn_aborted>", "<user_shell_command>", "<user_action>", "<recommended_plugins>"),
    "<codex_internal_context",
)
"""Codex writes these in the user's name."""
_OUTPUT_HEADER = re2.compile(
    r"(?:(?:Chunk ID|Wall time|Original token count|Total output lines): [^\n]*\n"
    r"|(?:Exit code:|Process exited with code) (-?\d+)\n)+Output:\n?"
)
_NOT_RUN = re2.compile(
    r"apply_patch verification failed|failed to parse function arguments|unsupported call: "
    r"|(?:[\w ]{0,20}|Wall time: [^\n]*\n)(?:rejected|aborted) by user|Script (?:failed|terminated)"
)


class _Rollout:
    def __init__(self, session: Session, forked_from: str | None) -> None:
        self.session = session
        self.forked_from = forked_from
        self._turn_id: str | None = None
        self._failed_calls: set[str | None] = set()
        self._total_usage: object = None
        self._early_usage: Fields = {}
        self._replies = 0

    def add_item(self, item: Fields, time: datetime | None) -> None:
        kind = word(name_at(item, "type"))
        if kind in ("function_call", "custom_tool_call"):
            name_at(item, "name")
        if kind == "agent_message":  # From another agent.
            said = [part for part in as_dicts(item.get("content")) if "text" in part]
            item, kind = {"role": "user", "content": said}, "message"
        steps = responses.read_items([item | {"type": kind}])
        if not steps and ("call_id" in item or "role" in item):
            raise ValueError("the item is a message or a tool call of an unknown type")
        for step in steps:
            step.time = time
            if step.role is Role.ASSISTANT:
                self._add_reply(step)
            elif step.role is Role.TOOL:
                _read_output(step)
                step.is_error = step.call_id in self._failed_calls or step.is_error
                self.session.steps.append(step)
            else:
                self._add_message(step)

    def _add_reply(self, part: Step) -> None:
        session = self.session
        part.model = session.origin.model
        follows_part = session.reply and session.steps[-1] is session.reply
        if not follows_part or session.steps[-1].finish:
            _note_usage(part, self._early_usage)
            self._early_usage = {}
            self._replies += 1
        session.add_reply(part, self._replies)

    def _add_message(self, step: Step) -> None:
        session, text = self.session, step.text.lstrip()
        if step.compaction:
            session.add_summary("", step.time)
        elif step.role is Role.SYSTEM or text.startswith(_OWN_MESSAGES):
            if not session.reply:
                session.steps.append(Step(Role.SYSTEM, step.text))
        elif session.is_working() or not text.startswith("<subagent_notification>"):
            session.add_user(step.text, step.time, self._turn_id)
            self._turn_id = None

    def add_event(self, event: Fields, time: datetime | None) -> None:
        session, kind = self.session, word(event.get("type"))
        if kind == "token_count":
            self._add_usage(as_dict(event.get("info")))
        elif kind in ("task_started", "turn_started"):
            if session.is_open:  # Codex was killed, or this is a fork of a running turn.
                session.cut_off(Finish.INTERRUPTED, time)
            turn_id = as_name(event.get("turn_id")) or ""
            # Some versions number the turns of each session from 0.
            self._turn_id, session.is_open = None if turn_id.isdecimal() else turn_id, True
        elif kind in ("task_complete", "turn_complete", "turn_aborted", "error"):
            session.is_open = False
            if kind == "turn_aborted":
                session.cut_off(Finish.INTERRUPTED, time)
            elif kind == "error" or event.get("error"):
                session.cut_off(error_finish(event), time)
        elif _has_failed(outcome := as_dict(event.get("item")) or event):
            self._failed_calls.add(as_name(outcome.get("call_id") or outcome.get("id")) or "")

    def _add_usage(self, info: Fields) -> None:
        """A count is repeated, and some versions write it before the reply that it counts."""
        if not info or info.get("total_token_usage", info) == self._total_usage:
            return
        self._total_usage = info.get("total_token_usage", info)
        usage, reply = as_dict(info.get("last_token_usage")), self.session.reply
        if reply and reply.context_tokens is None and not reply.finish:
            _note_usage(reply, usage)
        else:
            self._early_usage = usage


def _note_usage(reply: Step, usage: Fields) -> None:
    reply.context_tokens = token_count(usage.get("input_tokens")) or None
    reply.output_tokens = token_count(usage.get("output_tokens"))


def _has_failed(outcome: Fields) -> bool:
    """Of the event that ends a command, a patch or an MCP call, which precedes its output."""
    result = as_dict(outcome.get("result"))
    return (
        outcome.get("status") in ("failed", "declined")
        or outcome.get("success") is False
        or "Err" in result
        or as_dict(result.get("Ok", result)).get("isError") is True
    )


def _read_output(result: Step) -> None:
    """Take the exit code out of a command's output, and timings that make equal outputs differ."""
    wrapped = tool_arguments(result.text) if result.text.startswith('{"output"') else {}
    code: object = as_dict(wrapped.get("metadata")).get("exit_code")
    if code is not None:
        result.text = content_text(wrapped.get("output"))
    elif _NOT_RUN.match(result.text[:200]):
        result.is_error = True
    elif header := _OUTPUT_HEADER.match(result.text[:400]):
        code, result.text = header[1], result.text[header.end() :]
    if code is not None:
        result.is_error = str(code) != "0"
        if result.is_error:
            result.text = f"{result.text.rstrip()}\nExit code: {code}".lstrip()


class _Rollouts(SessionReader):
    _rollout: _Rollout | None = None

    def add(self, record: Record) -> Iterable[LoggedConversation]:
        line = record.value
        kind, time = word(line.get("type")), as_time(line.get("timestamp"))
        if kind == "session_meta":
            self._begin(record, object_at(line, "payload"))
            return ()
        if _is_old_header(line):
            self._begin(record, line)
            return ()
        rollout = self._current(record)
        if kind == "response_item":
            rollout.add_item(object_at(line, "payload"), time)
        elif kind == "event_msg":
            rollout.add_event(object_at(line, "payload"), time)
        elif kind == "turn_context":
            rollout.session.origin.model = as_name(object_at(line, "payload").get("model"))
        elif kind == "compacted":
            summary = content_text(object_at(line, "payload").get("message"))
            rollout.session.add_summary(summary, time)
        elif "type" in line and "payload" not in line:
            rollout.add_item(line, time)
        elif has_keys(line.get("payload"), "role", "content"):
            raise ValueError("the type of a message's line must be response_item")
        return ()

    def _current(self, record: Record) -> _Rollout:
        """A rollout that has lost its first line is still read."""
        if self._rollout and self.is_reading(self._rollout.session):
            return self._rollout
        return self._begin(record, {})

    def _begin(self, record: Record, meta: Fields) -> _Rollout:
        session_id, last = as_name(meta.get("id")) or file_stem(record.path), self._rollout
        # A fork copies its parent's rollout, with that one's header.
        is_copied = last and last.forked_from and last.session.reply is None
        if last and self.is_reading(last.session) and (is_copied or last.session.id == session_id):
            return last
        release = as_name(meta.get("cli_version"))
        origin = record.origin(whole_file=True, agent="codex", release=release)
        started = as_time(meta.get("timestamp") or record.value.get("timestamp"))
        session = self.open(Session(session_id, origin, started, _parent(meta)))
        given = meta.get("base_instructions") or meta.get("instructions")
        if instructions := content_text(as_dict(given).get("text", given)):
            session.steps.append(Step(Role.SYSTEM, instructions))
        self._rollout = _Rollout(session, as_name(meta.get("forked_from_id")))
        return self._rollout


def _parent(meta: Fields) -> str | None:
    if not (source := as_dict(meta.get("source")).get("subagent")):
        return None
    spawn = as_dict(as_dict(source).get("thread_spawn"))
    return as_name((meta | spawn).get("parent_thread_id")) or "not logged"


def _is_old_header(line: Any) -> bool:
    return has_keys(line, "id", "timestamp") and line.keys() <= _OLD_HEADER_KEYS


def _matches(line: Any) -> bool:
    if has_keys(line, "timestamp", "payload"):
        return word(line.get("type")) in _LINE_TYPES
    return _is_old_header(line) or line == {"record_type": "state"}


def _continues(line: Any) -> bool:
    kind = word(as_dict(line).get("type"))
    is_item = kind in ("message", "reasoning", "other") or kind.endswith(("_call", "_call_output"))
    return is_item or kind in _LINE_TYPES or has_keys(line, "type", "payload")


FORMAT = Format(_matches, _Rollouts, _continues)
