"""Recognises a subagent: a new conversation whose prompt a running task has just written."""

from sidecar.grouping.call import Call
from sidecar.grouping.keys import local_key
from sidecar.grouping.links import (
    MAX_PROMPTS,
    PROMPT_WINDOW,
    Link,
    delegates,
    offered_prompts,
    sought_prompts,
    worker_name,
)
from sidecar.grouping.position import CallPosition
from sidecar.grouping.task_index import Delegation, TaskIndex, TrackedTask
from sidecar.transcript import Step
from sidecar.vocabulary import TaskKind

_MAX_PARENTS = 64


def note_prompts(task: TrackedTask, call: Call, reply: Step) -> None:
    """Any text among a tool's arguments may be a prompt, for as long as the tool runs."""
    # A subagent that is started in the background outlives the call that started it.
    lasting = [(key, each) for key, each in task.delegations.items() if delegates(each.tool)]
    task.delegations = dict(lasting[-MAX_PROMPTS:])
    task.delegations |= {
        _key(call, link): Delegation(asked.name, worker_name(asked))
        for link, asked in offered_prompts(reply)
    }


def place_under_parent(
    task: TrackedTask, index: TaskIndex, call: Call, position: CallPosition
) -> None:
    """Where another task started this first call of a conversation, say so on the new task."""
    for link, is_whole in sought_prompts(position.steps):
        key = _key(call, link)
        if parent := _likeliest_parent(index, key, call, task.template):
            parent.claimed = (*parent.claimed[-MAX_PROMPTS:], key)
            # A tool that puts its argument into a prompt of its own makes a side call.
            has_tools = call.request.tools or position.reply.tool_calls
            tool, worker = parent.delegations[key]
            is_agent = has_tools or is_whole or delegates(tool)
            task.kind = TaskKind.SUBAGENT if is_agent else TaskKind.AUXILIARY
            task.parent_task_id = parent.id
            task.worker = worker if is_agent and task.agent == parent.agent else None
            return


def _likeliest_parent(
    index: TaskIndex, key: str, call: Call, template: str | None
) -> TrackedTask | None:
    """A job that runs again writes the same prompts again."""
    tasks = index.newest(key, _MAX_PARENTS)
    return max(
        (t for t in tasks if _can_have_started(t, t.delegations[key].tool, call, template)),
        key=lambda t: (not t.is_stopped, t.agent == call.origin.agent, key not in t.claimed),
        default=None,
    )


def _can_have_started(parent: TrackedTask, tool: str, call: Call, template: str | None) -> bool:
    is_same_caller = parent.client == call.client or parent.agent == call.origin.agent
    is_recent = (
        parent.last_call_at is not None and call.ended_at - parent.last_call_at <= PROMPT_WINDOW
    )
    # An agent that passes its user's words to a tool mustn't adopt the next user who says them.
    is_same_agent = template == parent.template or any(t.name == tool for t in call.request.tools)
    return is_same_caller and is_recent and (delegates(tool) or not is_same_agent)


def _key(call: Call, link: Link) -> str:
    return local_key(call.origin.subject, *link)
