"""A bounded index of recent tasks. It holds keys and counts: their text is in `history_cache`."""

from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from sidecar.vocabulary import TaskKind


class Delegation(NamedTuple):
    tool: str
    worker: str


@dataclass(slots=True, eq=False)
class TrackedTask:
    id: str
    conversation_id: str
    kind: TaskKind = TaskKind.MAIN
    parent_task_id: str | None = None
    release: str | None = None
    last_call_at: datetime | None = None
    is_stopped: bool = False
    key_hashes: tuple[int, ...] = ()
    """The hashes of its keys, which take half the room."""

    agent: str | None = None
    client: str = ""
    template: str | None = None
    """The fingerprint of the prompt and tools that it began with."""
    worker: str | None = None
    """As a subagent, the name that its parent called it by."""
    delegations: dict[str, Delegation] = field(default_factory=dict)
    """By each key by which a subagent's prompt may find this task."""
    claimed: tuple[str, ...] = ()
    """Those of the keys by which a subagent has found it."""

    start: int = 0
    reply_at: int = 0
    """Where its last call's reply begins in its transcript."""
    replies: int = 0
    is_spliced: bool = False
    """Its transcript has steps that its requests no longer carry."""
    is_partial: bool = False
    """Some of its steps were never seen, or are no longer held."""
    may_resume: bool = True
    """It is running, or only a full context window stopped it."""
    answered_interjection: bool = False
    """It stopped to answer a message that came in mid-work, which may have asked for a summary."""

    # For whoever records the task as it runs.
    context_tokens: int | None = None
    revision: int = 0
    recorded_at: datetime | None = None
    recorded_stop: datetime | None = None
    recorded_workers: tuple[str, ...] = ()
    is_escalated: bool = False

    def has_key(self, key: str) -> bool:
        return hash(key) in self.key_hashes


class TaskIndex:
    """Finds tasks by key. Tasks with identical histories share a key, and are matched in turn."""

    def __init__(self, capacity: int, on_eviction: Callable[[str], None]) -> None:
        self._on_eviction = on_eviction
        self._capacity = capacity
        self._by_hash: dict[int, list[TrackedTask]] = {}
        # Apart, so that a flood of one-call chats can't push out a task that waits on a slow tool.
        self._running: OrderedDict[TrackedTask, None] = OrderedDict()
        self._stopped: OrderedDict[TrackedTask, None] = OrderedDict()

    def __len__(self) -> int:
        return len(self._running) + len(self._stopped)

    def remember(self, task: TrackedTask, keys: list[str], *, keeps_others: bool = False) -> None:
        """Index a task under these keys, as a rule in place of those that it had."""
        self._forget(task)
        kept = task.key_hashes if keeps_others else ()
        task.key_hashes = tuple(dict.fromkeys([*kept, *map(hash, keys)]))
        for each in task.key_hashes:
            if tasks := self._by_hash.get(each):
                tasks.append(task)
            else:
                self._by_hash[each] = [task]
        tier = self._stopped if task.is_stopped else self._running
        tier[task] = None
        if len(tier) > self._capacity:
            self._forget(oldest := next(iter(tier)))
            oldest.key_hashes = ()
            self._on_eviction(oldest.id)

    def longest_waiting(self, keys: list[str]) -> TrackedTask | None:
        """The task that has waited longest under the first key that has any."""
        if tasks := self._under_first_of(keys):
            tasks.append(tasks.pop(0))
        return tasks[-1] if tasks else None

    def latest(self, *keys: str) -> TrackedTask | None:
        return tasks[-1] if (tasks := self._under_first_of(keys)) else None

    def newest(self, key: str, most: int) -> list[TrackedTask]:
        return self._under_first_of([key])[: -most - 1 : -1]

    def _under_first_of(self, keys: Iterable[str]) -> list[TrackedTask]:
        for key in keys:
            if tasks := self._by_hash.get(hash(key)):
                return tasks
        return []

    def _forget(self, task: TrackedTask) -> None:
        self._running.pop(task, None)
        self._stopped.pop(task, None)
        for each in task.key_hashes:
            tasks = self._by_hash[each]
            tasks.remove(task)
            if not tasks:
                del self._by_hash[each]
