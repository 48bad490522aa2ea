"""Joins a log's subagents to their parents, and adds a task for each worker's turn."""

from collections import deque
from collections.abc import Iterator

from sidecar.grouping import links
from sidecar.grouping.handoffs import worker_tasks
from sidecar.task import CapturedTask
from sidecar.vocabulary import TaskKind

MAX_WAITING = 200
"""How many tasks apart a subagent and its parent may be read. A session's files come in a row."""


class LoggedWorkers:
    """Tasks keep their order."""

    def __init__(self) -> None:
        self._waiting: deque[CapturedTask] = deque()

    def add(self, task: CapturedTask) -> Iterator[CapturedTask]:
        for other in self._waiting:
            if task.origin.parent_task_id == other.id:
                _adopt(other, task)
            elif other.origin.parent_task_id == task.id:
                _adopt(task, other)
        self._waiting.append(task)
        while self._waiting and (len(self._waiting) > MAX_WAITING or _is_alone(self._waiting[0])):
            yield from _with_turns(self._waiting.popleft())

    def end(self) -> Iterator[CapturedTask]:
        while self._waiting:
            yield from _with_turns(self._waiting.popleft())


def _is_alone(task: CapturedTask) -> bool:
    calls = (call for step in task.transcript.task_steps for call in step.tool_calls)
    is_subagent = task.origin.kind is TaskKind.SUBAGENT
    return not (is_subagent or any(links.delegates(call.name) for call in calls))


def _with_turns(task: CapturedTask) -> list[CapturedTask]:
    return [task, *(own for _, own in worker_tasks(task))]


def _adopt(parent: CapturedTask, child: CapturedTask) -> None:
    # A broken log's parents may form a ring.
    if child.origin.kind is not TaskKind.SUBAGENT or _holds(child, parent):
        return
    parent.subagents.append(child)
    if child.origin.agent == parent.origin.agent and not child.origin.worker:
        names = {
            link: links.worker_name(call)
            for step in parent.transcript.task_steps
            for link, call in links.offered_prompts(step)
        }
        sought = links.sought_prompts(child.transcript.steps[: child.transcript.start + 1])
        child.origin.worker = next((names[link] for link, _ in sought if link in names), None)


def _holds(task: CapturedTask, other: CapturedTask) -> bool:
    return task is other or any(_holds(each, other) for each in task.subagents)
