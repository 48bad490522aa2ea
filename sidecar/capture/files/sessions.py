"""What the session logs of coding agents share: they grow, and are written an event at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from sidecar.capture.files.base import FormatReader, Found, LoggedConversation, digest
from sidecar.grouping.rules import has_failed
from sidecar.task import FINISHING_TOOLS, Origin, ends_task, task_starts
from sidecar.transcript import Role, Step, Transcript, response_digest
from sidecar.vocabulary import Finish, TaskKind


@dataclass(slots=True)
class Session:
    id: str
    origin: Origin
    started: datetime | None = None
    parent: str | None = None
    """The session that started this one as a subagent."""
    is_open: bool = False
    """The log says that the last task hasn't ended."""
    transcript: Transcript = field(default_factory=lambda: Transcript([]))
    reply: Step | None = None
    """The latest one."""
    _reply_id: object = None
    _entry_ids: dict[int, str] = field(default_factory=dict)
    _summary: Step | None = None
    """A compaction between tasks. It waits for the reply of the task that it serves."""

    @property
    def steps(self) -> list[Step]:
        return self.transcript.steps

    def add_user(self, text: str, time: datetime | None, entry_id: str | None = None) -> None:
        """An `entry_id` names the task, so a forked session repeats it under the same id."""
        if entry_id:
            self._entry_ids[len(self.steps)] = entry_id
        self.steps.append(Step(Role.USER, text, time))

    def add_reply(self, reply: Step, reply_id: object = None) -> None:
        """Parts with one `reply_id` are one model call."""
        if self.reply and reply_id and reply_id == self._reply_id:
            join_reply(self.reply, reply)
            return
        reply.response = reply.response or response_digest(reply_id)
        if self._was_retried():
            self.steps.pop()
        self.steps.extend([self._summary, reply] if self._summary else [reply])
        self.reply, self._reply_id, self._summary = reply, reply_id, None

    def add_summary(self, text: str, time: datetime | None) -> None:
        summary = Step(Role.USER, text or "[compacted history]", time, compaction=True)
        if self.is_working():
            self.steps.append(summary)
        else:
            self._summary = summary

    def cut_off(self, finish: Finish, time: datetime | None) -> None:
        """End the running task, so that the user's next words start another."""
        if self.is_working():
            model = self.reply.model if self.reply else None
            self.add_reply(Step(Role.ASSISTANT, time=time, finish=finish, model=model))

    def is_working(self) -> bool:
        """Whether a request or a tool's result waits for the model."""
        for step in reversed(self.steps):
            if step.role is Role.USER and not step.compaction:
                return True
            if step.role is Role.ASSISTANT:
                calls = step.tool_calls
                return bool(calls) and not any(ends_task(c, FINISHING_TOOLS) for c in calls)
        return False

    def _was_retried(self) -> bool:
        last = self.steps[-1] if self.steps else None
        return last is not None and has_failed(last.finish) and not (last.text or last.tool_calls)

    def task_id(self, start: int) -> str:
        return digest([self.origin.agent, self._entry_ids.get(start) or [self.id, start]])

    def conversation(self) -> LoggedConversation:
        self.origin.conversation = None if self.parent else self.id
        return LoggedConversation(
            digest([self.origin.agent, self.id]),
            self.transcript,
            self.origin,
            time=self.started,
            task_id=lambda task: self.task_id(task.start),
            is_open=self.is_open,
        )


def join_reply(reply: Step, part: Step) -> None:
    reply.text = "\n".join(text for text in (reply.text, part.text) if text)
    reply.reasoning += part.reasoning
    reply.tool_calls += part.tool_calls
    reply.time = part.time or reply.time
    reply.finish = part.finish or reply.finish
    reply.context_tokens = part.context_tokens or reply.context_tokens
    reply.output_tokens = part.output_tokens or reply.output_tokens


class SessionReader(FormatReader):
    """Puts each subagent under the task that its parent session was working on when it began."""

    def __init__(self) -> None:
        self._sessions: dict[str, Session] = {}
        """Those of the file that is being read."""
        self._subagents: list[Session] = []
        self._task_starts: dict[str, list[tuple[datetime | None, str]]] = {}

    def open(self, session: Session) -> Session:
        return self._sessions.setdefault(session.id, session)

    def is_reading(self, session: Session) -> bool:
        return self._sessions.get(session.id) is session

    def end_file(self) -> Found:
        sessions, self._sessions = self._sessions, {}
        for session in sessions.values():
            self._task_starts[session.id] = [
                (session.steps[start].time, session.task_id(start))
                for start in task_starts(session.steps, FINISHING_TOOLS)
            ]
            if session.parent:
                self._subagents.append(session)  # Its parent may be in a later file.
            else:
                yield session.conversation()

    def end(self) -> Iterator[LoggedConversation]:
        for session in self._subagents:
            session.origin.kind = TaskKind.SUBAGENT
            for time, task_id in self._task_starts.get(str(session.parent), []):
                if not (time and session.started and time > session.started):
                    session.origin.parent_task_id = task_id
            yield session.conversation()
