"""Claude Code's session logs.

A line is one block of a message. Lines carry ids of their own, which name the tasks, so a session
that has grown or was resumed into another file repeats its earlier tasks under the same ids.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sidecar.capture.files.base import (
    Format,
    FormatReader,
    LoggedConversation,
    Record,
    as_time,
    digest,
    has_keys,
    word,
)
from sidecar.capture.files.sessions import join_reply
from sidecar.parsing import as_name
from sidecar.providers import anthropic
from sidecar.providers.base import content_text
from sidecar.providers.errors import error_finish
from sidecar.task import Origin, task_starts
from sidecar.transcript import Role, Step, Transcript
from sidecar.vocabulary import Finish, TaskKind

_BOOKKEEPING_KEYS = ("sessionId", "leafUuid", "messageId")
_LOCAL_OUTPUT = ("<local-command-", "<bash-input>", "<bash-stdout>", "<bash-stderr>")
_COMMAND = ("<command-name>", "<command-message>")
_INTERRUPTION = "[Request interrupted by user"


@dataclass(slots=True)
class _Thread:
    """The main conversation of a session, or one subagent's."""

    session: str
    origin: Origin
    steps: list[Step] = field(default_factory=list)
    line_ids: list[str] = field(default_factory=list)
    reply_id: str | None = None
    reply: Step | None = None
    summary: Step | None = None
    """A compaction between tasks. It waits for the reply of the task that it serves."""

    def add(self, line: dict[str, Any], line_id: str) -> None:
        message = line["message"] | {"role": line["type"]}
        if line["type"] == "assistant":
            steps = self._reply_steps(line, message)
            if steps and self.summary:
                steps, self.summary = [self.summary, *steps], None
        else:
            steps = self._user_steps(line, message)
        for step in steps:
            step.time = as_time(line.get("timestamp"))
        self.steps += steps
        self.line_ids += [line_id] * len(steps)

    def _reply_steps(self, line: dict[str, Any], message: dict[str, Any]) -> list[Step]:
        steps = anthropic.read_message(message)
        fragment = steps[-1]
        anthropic.note_reply(fragment, message)
        if line.get("isApiErrorMessage"):
            return [Step(Role.ASSISTANT, finish=error_finish({"message": fragment.text}))]
        if fragment.model == "<synthetic>":
            return []  # Filler that no model wrote.
        reply_id = as_name(message.get("id"))
        if self.reply and reply_id and reply_id == self.reply_id and len(steps) == 1:
            fragment.time = as_time(line.get("timestamp"))
            join_reply(self.reply, fragment)
            return []
        self.reply_id, self.reply = reply_id, fragment
        return steps

    def _user_steps(self, line: dict[str, Any], message: dict[str, Any]) -> list[Step]:
        steps: list[Step] = []
        for step in anthropic.read_message(message):
            if step.role is Role.TOOL:
                step.is_error = bool(step.is_error)  # Claude Code flags every failure.
            elif step.text.startswith(_LOCAL_OUTPUT) or _is_caveat(line, step):
                self._drop_local_command()
                continue
            elif step.text.startswith(_INTERRUPTION):
                # It ends the task, and the user's next words start another.
                if self._has_stopped() and not steps:
                    self.steps[-1].finish = Finish.INTERRUPTED
                    continue
                step = Step(Role.ASSISTANT, finish=Finish.INTERRUPTED)
            elif line.get("isCompactSummary"):
                step.compaction = True
                if self._has_stopped():
                    self.summary = step
                    continue
            steps.append(step)
        return steps

    def _has_stopped(self) -> bool:
        last = self.steps[-1] if self.steps else None
        return last is not None and last.role is Role.ASSISTANT and not last.tool_calls

    def _drop_local_command(self) -> None:
        """A command such as /cost or /model runs in the terminal and asks nothing of the agent."""
        last = self.steps[-1] if self.steps else None
        if last and last.role is Role.USER and last.text.startswith(_COMMAND):
            del self.steps[-1], self.line_ids[-1]

    def task_id(self, start: int) -> str:
        return digest(["claude-code", self.line_ids[start]])

    def conversation(self) -> LoggedConversation:
        is_main = self.origin.kind is TaskKind.MAIN
        self.origin.conversation = self.session if is_main else None
        return LoggedConversation(
            digest([self.session] if is_main else [self.session, self.line_ids[:1]]),
            Transcript(self.steps),
            self.origin,
            task_id=lambda task: self.task_id(task.start),
        )


def _is_caveat(line: dict[str, Any], step: Step) -> bool:
    return bool(line.get("isMeta")) and step.text.startswith("Caveat:")


class _Sessions(FormatReader):
    def __init__(self) -> None:
        self._threads: dict[tuple[str, str | None], _Thread] = {}
        self._chain_of_line: dict[str, str | None] = {}
        self._callers: dict[tuple[str, str], list[tuple[datetime | None, str]]] = {}
        """When and by which task each prompt was given to a subagent, in each session."""
        self._orphans: list[_Thread] = []

    def add(self, record: Record) -> Iterable[LoggedConversation]:
        line = record.value | {"type": word(record.value["type"])}
        line_id = as_name(line.get("uuid")) or record.id
        if line_id in self._chain_of_line:
            return ()
        chain = self._chain_of_line[line_id] = self._chain(line, line_id)
        if line["type"] in ("user", "assistant"):
            if not isinstance(line.get("message"), dict):
                raise ValueError("the line has no message")
            if "content" not in line["message"]:
                raise ValueError("the line resembles Claude Code's, but its message has no content")
            key = (str(line.get("sessionId")), chain)
            if key not in self._threads:
                origin = record.origin(
                    whole_file=True,
                    agent="claude-code",
                    release=as_name(line.get("version")),
                    kind=TaskKind.SUBAGENT if chain else TaskKind.MAIN,
                )
                self._threads[key] = _Thread(key[0], origin)
            self._threads[key].add(line, line_id)
        elif has_keys(line.get("message"), "role"):
            raise ValueError("the type of a message's line must be user or assistant")
        return ()

    def _chain(self, line: dict[str, Any], line_id: str) -> str | None:
        """Which subagent wrote a line. Those that run at once interleave theirs."""
        if not line.get("isSidechain"):
            return None
        parent = str(line.get("parentUuid") or line.get("logicalParentUuid"))
        return as_name(line.get("agentId")) or self._chain_of_line.get(parent) or line_id

    def end_file(self) -> Iterable[LoggedConversation]:
        threads = [thread for thread in self._threads.values() if thread.steps]
        self._threads, self._chain_of_line = {}, {}
        for thread in threads:
            self._note_callers(thread)
        for thread in threads:
            if thread.origin.kind is TaskKind.MAIN or self._find_parent(thread):
                yield thread.conversation()
            else:
                self._orphans.append(thread)  # Its session may be in a later file.

    def end(self) -> Iterator[LoggedConversation]:
        for thread in self._orphans:
            self._find_parent(thread)
            yield thread.conversation()

    def _note_callers(self, thread: _Thread) -> None:
        starts, task_id = set(task_starts(thread.steps, ())), ""
        for index, step in enumerate(thread.steps):
            task_id = thread.task_id(index) if index in starts else task_id
            for call in step.tool_calls:
                if prompt := content_text(call.arguments.get("prompt")).strip():
                    key = (thread.session, digest(prompt))
                    self._callers.setdefault(key, []).append((step.time, task_id))

    def _find_parent(self, thread: _Thread) -> bool:
        opening = thread.steps[0]
        for time, task_id in self._callers.get((thread.session, digest(opening.text.strip())), []):
            came_later = time and opening.time and time > opening.time
            if not (came_later and thread.origin.parent_task_id):
                thread.origin.parent_task_id = task_id
        return thread.origin.parent_task_id is not None


def _matches(line: Any) -> bool:
    if not has_keys(line, "type"):
        return False
    is_message = "role" in line or has_keys(line.get("message"), "role")
    is_bookkeeping = not is_message and any(key in line for key in _BOOKKEEPING_KEYS)
    return is_bookkeeping or has_keys(line, "sessionId", "uuid")


FORMAT = Format(_matches, _Sessions)
