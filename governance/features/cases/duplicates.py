"""A case's tasks, with duplicates folded: those in which the agent said the same."""

import re
import threading
from collections import defaultdict
from datetime import datetime
from itertools import islice

from cachetools import LRUCache
from pydantic import Field

from governance.core.operation import Answer, Request
from governance.core.service import Service
from governance.core.store import Store
from governance.features.cases.members import Member, members_of
from governance.features.cases.queries import CaseRecord
from governance.features.tasks.operations import kept_transcript
from sidecar.events import stable_id
from sidecar.text import one_line
from sidecar.transcript import Role, exchanges

MOST_READ = 200
_QUOTE_LENGTH = 400
_REMEMBERED = 50_000
# Numbers, ids, placeholders and quoted values differ between duplicates.
_VALUE = re.compile(r"""[a-z_.@/:-]*[0-9@][a-z0-9_.@/:-]*|"[^"]{1,80}"|(?<!\w)'[^']{1,80}'(?!\w)""")
_RECORDS = """
SELECT task_id, model, evidence_step, stopped_at, dated, revision FROM tasks
WHERE task_id IN {among:Array(String)} AND task_id IN (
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


class Duplicates:
    """Get it with `service.part(Duplicates)`. It remembers digests, and no text to erase."""

    def __init__(self, service: Service) -> None:
        self._store = service.store
        self._lock = threading.Lock()
        self._digests: LRUCache[tuple[str, int], str | None] = LRUCache(_REMEMBERED)

    def groups(self, record: CaseRecord, limit: int, *, is_blind: bool) -> TaskGroups:
        members, size = members_of(self._store, record, MOST_READ)
        likeness = {each.task_id: each.likeness for each in members}
        covers = set() if is_blind else {cover.likeness for cover in record.snapshot.covers}
        folded = self._folded(members)
        folded.sort(key=lambda tasks: (likeness[tasks[0].task_id] in covers, -len(tasks)))
        rows = (
            TaskGroup(
                **said.model_dump(),
                task_id=tasks[0].task_id,
                tasks=len(tasks),
                task_ids=[each.task_id for each in tasks],
                models=[] if is_blind else sorted({each.model for each in tasks if each.model}),
                is_covered=likeness[tasks[0].task_id] in covers,
                last_seen_at=tasks[0].stopped_at if tasks[0].dated else None,
            )
            for tasks in folded
            if (said := _words(self._store, tasks[0], is_blind=is_blind))
        )
        shown = list(islice(rows, limit))
        return TaskGroups(rows=shown, others=size.tasks - sum(row.tasks for row in shown))

    def with_duplicates(self, record: CaseRecord, task_ids: set[str]) -> set[str]:
        members, _ = members_of(self._store, record, MOST_READ)
        groups = ({each.task_id for each in tasks} for tasks in self._folded(members))
        return task_ids.union(*(ids for ids in groups if ids & task_ids))

    def _folded(self, members: list[Member]) -> list[list[_Task]]:
        rows = self._store.rows_among(_RECORDS, [each.task_id for each in members])
        tasks = {row["task_id"]: _Task.model_validate(row) for row in rows}
        groups = defaultdict(list)
        for member in members:
            if (task := tasks.get(member.task_id)) and (digest := self._digest(task)):
                groups[member.likeness, digest].append(task)
        return list(groups.values())

    def _digest(self, task: _Task) -> str | None:
        key = (task.task_id, task.revision)
        with self._lock:
            digest = self._digests.get(key)
        if not digest and (said := _words(self._store, task, is_blind=False)):
            digest = stable_id(said.tool, _template(said.reply or said.request))
            with self._lock:
                self._digests[key] = digest
        return digest


def _template(text: str) -> str:
    return " ".join(re.findall(r"\w+", _VALUE.sub(" ", text.casefold())))


def _words(store: Store, task: _Task, *, is_blind: bool) -> TaskWords | None:
    if not (transcript := kept_transcript(store, task.task_id)):
        return None
    steps = transcript.task_steps
    replies = (s.text for s in reversed(steps) if s.role is Role.ASSISTANT and s.text.strip())
    answered = [each for each in exchanges(transcript.steps, transcript.start) if each.result]
    deciding = [each for each in answered if each.result_step == task.evidence_step]
    last = next(reversed(answered if is_blind else deciding or answered), None)
    texts = {
        "request": next((step.text for step in steps if step.role is Role.USER), ""),
        "reply": next(replies, ""),
        "tool": last.call.name if last else "",
        "result": last.result.text if last and last.result else "",
    }
    return TaskWords(**{name: one_line(text, _QUOTE_LENGTH) for name, text in texts.items()})
