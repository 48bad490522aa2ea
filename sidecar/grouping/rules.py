"""What one call says about its task."""

from collections.abc import Sequence
from datetime import timedelta

from sidecar.steps.summaries import own_words
from sidecar.task import ends_task
from sidecar.transcript import Role, Step
from sidecar.vocabulary import Finish

RETRY_WINDOW = timedelta(minutes=2)
"""How long after a failed call the same request is its retry."""
MAX_FOLLOW_UPS = 3
"""How many messages a user may add to a failed request, and still be retrying it."""

_FAILURES = (Finish.ERROR, Finish.INTERRUPTED, Finish.MALFORMED, Finish.OVERFLOW)
_UNIQUE_ID_LENGTH = 16


def has_failed(finish: Finish | None) -> bool:
    """Whether a call gave no usable reply. If its task goes on, such a call leaves no step."""
    return finish in _FAILURES


def asks_for_tool(step: Step, finishing_tools: Sequence[str]) -> bool:
    """Whether a reply calls tools, none of which finishes the task."""
    return bool(step.tool_calls) and not any(ends_task(c, finishing_tools) for c in step.tool_calls)


def goes_on(finish: Finish | None, wants_tool: bool) -> bool:
    """Whether the task is still running after a call."""
    return finish is Finish.PAUSED or (wants_tool and finish in (None, Finish.STOP, Finish.OTHER))


def may_resume(finish: Finish | None, is_running: bool) -> bool:
    """Whether the task can go on with a shorter or summarised history."""
    return is_running or finish is Finish.OVERFLOW


def is_unique_id(call_id: str | None) -> bool:
    """Short tool-call ids, such as `call_1`, repeat across conversations."""
    return len(call_id or "") >= _UNIQUE_ID_LENGTH


def last_reply(steps: Sequence[Step]) -> int | None:
    replies = (i for i in reversed(range(len(steps))) if steps[i].role is Role.ASSISTANT)
    return next(replies, None)


def is_mid_task(request: Sequence[Step], finishing_tools: Sequence[str]) -> bool:
    """Whether the request's last reply was waiting for tools."""
    index = last_reply(request)
    return index is not None and asks_for_tool(request[index], finishing_tools)


def is_interjection(request: Sequence[Step], finishing_tools: Sequence[str]) -> bool:
    """Whether the request ends in a user's message that came while the agent was at work."""
    if not request or request[-1].role is not Role.USER:
        return False
    return is_mid_task(request, finishing_tools) and bool(own_words(request[-1].text))


def last_results(request: Sequence[Step]) -> list[Step]:
    """The tool results after the last reply. In a request for a summary, no other call has them."""
    index = last_reply(request)
    return [] if index is None else [s for s in request[index:] if s.role is Role.TOOL]


def begins_midway(request: Sequence[Step], start: int) -> bool:
    """Whether the first request seen of a task lacks the task's beginning.

    It then holds a summary in place of earlier steps, or replies and results but no user's message.
    """
    roles = {step.role for step in request} - {Role.SYSTEM}
    return any(step.compaction for step in request[start:]) or bool(
        roles and Role.USER not in roles
    )
