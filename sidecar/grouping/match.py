"""The task that a call was found to belong to, with its transcript up to that call."""

from dataclasses import dataclass

from sidecar.grouping import rules
from sidecar.grouping.position import CallPosition
from sidecar.grouping.task_index import TrackedTask
from sidecar.transcript import Role, Step


@dataclass(slots=True)
class Match:
    task: TrackedTask
    steps: list[Step]
    """The task's transcript before this call's reply."""
    start: int
    answered: int | None = None
    """The reply whose tool results are new with this call."""
    unseen_from: int | None = None
    """Where the request's replies begin whose calls weren't seen here."""
    interrupts: TrackedTask | None = None
    summarises: TrackedTask | None = None


def as_sent(task: TrackedTask, position: CallPosition, answered: int | None) -> Match:
    task.is_spliced = False
    return Match(task, position.steps, position.start, answered)


def spliced(
    task: TrackedTask, position: CallPosition, held: list[Step], added: list[Step]
) -> Match:
    task.is_spliced = True
    # The instructions that count are those in force now.
    for index, (old, new) in enumerate(zip(held, position.steps, strict=False)):
        if old.role is not Role.SYSTEM or new.role is not Role.SYSTEM:
            break
        held[index] = old if old.text == new.text else new
    answered = rules.last_reply(held)
    is_own = answered is not None and answered >= task.start
    return Match(task, held + added, task.start, answered if is_own else None)
