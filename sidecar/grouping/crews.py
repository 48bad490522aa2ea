"""CrewAI's prompts. Each task of a crew opens a new conversation, which quotes earlier answers."""

from collections.abc import Sequence

from sidecar.transcript import Role, Step

_TASK = "Current Task: "
_CONTEXT = "\n\nThis is the context you're working with:\n"
_DELEGATED = "Your best answer to your coworker asking you this"
_BETWEEN_ANSWERS = "\n\n----------\n\n"
_OPENING_LENGTH = 400


def is_task(request: Sequence[Step]) -> bool:
    """Whether this is one of a crew's own tasks, which its next one may follow."""
    return any(map(_asks_for_task, request[:2]))


def context_of(message: Step) -> str:
    """The last earlier answer that a crew's task quotes, with whatever follows it."""
    context = message.text.partition(_CONTEXT)[2] if _asks_for_task(message) else ""
    return context.rpartition(_BETWEEN_ANSWERS)[2]


def task_of(message: str) -> list[str]:
    """The first line of a task that a manager has delegated."""
    is_task = message.startswith(_TASK) and _DELEGATED in message
    return [message.removeprefix(_TASK).partition("\n")[0].strip()] if is_task else []


def openings(answer: str) -> list[str]:
    """Its first two lines, then its first. Nothing marks where a quoted answer ends."""
    text = answer.rpartition("Final Answer:")[2].strip()[:_OPENING_LENGTH]
    lines = [line for line in map(str.strip, text.split("\n")) if line]
    return list(dict.fromkeys("\n".join(lines[:count]) for count in (2, 1) if lines))


def role(prompt: str) -> str | None:
    is_named = prompt.startswith("You are ")
    return prompt.removeprefix("You are ").partition(". ")[0].strip() if is_named else None


def _asks_for_task(step: Step) -> bool:
    is_task = step.role is Role.USER and step.text[:20].lstrip().startswith(_TASK)
    return is_task and _DELEGATED not in step.text
