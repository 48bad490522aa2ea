"""A case's tasks, with duplicates folded: those in which the agent said much the same."""

import re
import threading
from datetime import datetime
from typing import NamedTuple

from cachetools import LRUCache
from pydantic import Field

from governance.core.operation import Answer, Request
from governance.core.service import Service
from governance.core.store import Store
from governance.core.transcripts import read_transcripts
from governance.features.cases.events import Likeness
from governance.features.cases.members import Member, members_of
from governance.features.cases.queries import CaseRecord
from sidecar.text import one_line
from sidecar.transcript import Role, Transcript, exchanges

MOST_READ = 200
_QUOTE_LENGTH = 400
_MOST_TOKENS = 3_000_000
"""Of transcripts, for one list."""
_SHARED_WORDS = 0.75
_REMEMBERED = 5000
# Where no space parts words, as in Chinese, each character counts as one.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]|[^\W\u0e00-\u0e7f\u3040-\u9fff]+")
# Numbers, ids, placeholders and quoted values differ between duplicates.
_VALUE = re.compile(r"""[a-z_.@/:-]*[0-9@][a-z0-9_.@/:-]*|"[^"]{1,80}"|(?<!\w)'[^']{1,80}'(?!\w)""")
_RECORDS = """
SELECT task_id, model, evidence_step, stopped_at, dated, revision, context_tokens_estimate
FROM tasks WHERE task_id IN {among:Array(String)} AND task_id IN (
    SELECT owner_id FROM all_content
    WHERE owner_id IN {among:Array(String)} AND kind = 'transcript')
"""


class GroupsRequest(Request):
    case_id: str = Field(min_length=1, description="A case's id, or a unique prefix of it.")
    blind: bool = False
    limit: int = Field(20, ge=1, le=MOST_READ)


class TaskWords(Answer):
    request: str
    reply: str = Field(description="The agent's last words.")
    tool: str = Field(description="Of the deciding result, or else the last. Empty for none.")
    result: str


class TaskGroup(TaskWords):
    """Duplicates, in the words of the newest."""

    task_id: str
    tasks: int
    task_ids: list[str]
    models: list[str] = Field(description="Empty in a blind review.")
    is_covered: bool = Field(description="A false flag covers them.")
    last_seen_at: datetime | None


class TaskGroups(Answer):
    rows: list[TaskGroup] = Field(description="The largest first, and covered ones last.")
    others: int = Field(
        description=f"Tasks past the limit or the newest {MOST_READ}, or with no transcript."
    )


class _Task(Answer):
    task_id: str
    model: str | None
    evidence_step: int | None
    stopped_at: datetime
    dated: bool
    revision: int
    context_tokens_estimate: int


class _Wording(NamedTuple):
    """What duplicates share, as hashes."""

    tool: int
    words: frozenset[int]

    def is_like(self, other: "_Wording") -> bool:
        shared, either = len(self.words & other.words), len(self.words | other.words)
        return self.tool == other.tool and shared >= _SHARED_WORDS * either


class Duplicates:
    """Get it with `service.part(Duplicates)`. It remembers hashes, and no text to erase."""

    def __init__(self, service: Service) -> None:
        self._store = service.store
        self._lock = threading.Lock()
        self._known: LRUCache[tuple[str, int], _Wording] = LRUCache(_REMEMBERED)

    def groups(self, record: CaseRecord, limit: int, *, is_blind: bool) -> TaskGroups:
        members, size = members_of(self._store, record, MOST_READ)
        covers = set() if is_blind else {cover.likeness for cover in record.snapshot.covers}
        covered = {each.task_id for each in members if each.likeness in covers}
        folded = self._folded(members)
        folded.sort(key=lambda tasks: (tasks[0].task_id in covered, -len(tasks)))
        said = _words(self._store, [tasks[0] for tasks in folded[:limit]], is_blind=is_blind)
        rows = [
            TaskGroup(
                **said[newest.task_id].model_dump(),
                task_id=newest.task_id,
                tasks=len(tasks),
                task_ids=[each.task_id for each in tasks],
                models=[] if is_blind else sorted({each.model for each in tasks if each.model}),
                is_covered=newest.task_id in covered,
                last_seen_at=newest.stopped_at if newest.dated else None,
            )
            for tasks in folded
            if (newest := tasks[0]).task_id in said
        ]
        return TaskGroups(rows=rows, others=size.tasks - sum(row.tasks for row in rows))

    def with_duplicates(self, record: CaseRecord, task_ids: set[str]) -> set[str]:
        members, _ = members_of(self._store, record, MOST_READ)
        groups = ({each.task_id for each in tasks} for tasks in self._folded(members))
        return task_ids.union(*(ids for ids in groups if ids & task_ids))

    def _folded(self, members: list[Member]) -> list[list[_Task]]:
        rows = self._store.rows_among(_RECORDS, [each.task_id for each in members])
        found = {row["task_id"]: _Task.model_validate(row) for row in rows}
        tasks, room = {}, _MOST_TOKENS
        for member in members:
            if room > 0 and (task := found.get(member.task_id)):
                tasks[member], room = task, room - task.context_tokens_estimate
        wordings = self._wordings(list(tasks.values()))
        groups: list[tuple[Likeness | None, _Wording, list[_Task]]] = []
        for member, task in tasks.items():
            if not (own := wordings.get(task.task_id)):
                continue
            alike = (t for kind, w, t in groups if kind == member.likeness and w.is_like(own))
            if group := next(alike, None):
                group.append(task)
            else:
                groups.append((member.likeness, own, [task]))
        return [group for *_, group in groups]

    def _wordings(self, tasks: list[_Task]) -> dict[str, _Wording]:
        with self._lock:
            known = {t.task_id: w for t in tasks if (w := self._known.get((t.task_id, t.revision)))}
        said = _words(self._store, [t for t in tasks if t.task_id not in known], is_blind=False)
        for task in (each for each in tasks if each.task_id in said):
            words = said[task.task_id]
            text = _VALUE.sub(" ", (words.reply or words.request).casefold())
            wording = _Wording(hash(words.tool), frozenset(map(hash, _WORD.findall(text))))
            with self._lock:
                known[task.task_id] = self._known[task.task_id, task.revision] = wording
        return known


def _words(store: Store, tasks: list[_Task], *, is_blind: bool) -> dict[str, TaskWords]:
    whole = read_transcripts(store, [each.task_id for each in tasks]).whole
    return {
        task.task_id: _words_in(whole[task.task_id], None if is_blind else task.evidence_step)
        for task in tasks
        if task.task_id in whole
    }


def _words_in(transcript: Transcript, evidence_step: int | None) -> TaskWords:
    steps = transcript.task_steps
    replies = (s.text for s in reversed(steps) if s.role is Role.ASSISTANT and s.text.strip())
    answered = [each for each in exchanges(transcript.steps, transcript.start) if each.result]
    deciding = [each for each in answered if each.result_step == evidence_step]
    last = next(reversed(deciding or answered), None)
    texts = {
        "request": next((step.text for step in steps if step.role is Role.USER), ""),
        "reply": next(replies, ""),
        "tool": last.call.name if last else "",
        "result": last.result.text if last and last.result else "",
    }
    return TaskWords(**{name: one_line(text, _QUOTE_LENGTH) for name, text in texts.items()})
