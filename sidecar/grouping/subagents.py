"""Recognises a subagent: a new conversation whose prompt a running task has just written."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import islice

from sidecar.grouping.call import Call
from sidecar.grouping.keys import distinctive_lines, local_key
from sidecar.grouping.task_index import TaskIndex, TrackedTask
from sidecar.steps.summaries import own_words
from sidecar.transcript import Role, Step
from sidecar.vocabulary import TaskKind

WINDOW = timedelta(hours=1)
"""How long after its parent's last call a subagent can begin."""

_DELEGATING_WORDS = ("agent", "delegate", "spawn", "coworker")
_PROMPT_LENGTHS = range(8, 100_000)
_MAX_PROMPTS = 32
_MAX_PARENTS = 64


def note_prompts(task: TrackedTask, call: Call, reply: Step) -> None:
    """Any text among a tool's arguments may be a prompt, for as long as the tool runs."""
    # A subagent that is started in the background outlives the call that started it.
    lasting = [(key, tool) for key, tool in task.delegations.items() if _delegates(tool)]
    task.delegations = dict(lasting[-_MAX_PROMPTS:])
    prompts = ((text, each.name) for each in reply.tool_calls for text in _texts(each.arguments))
    for text, tool in islice(prompts, _MAX_PROMPTS):
        for part in {text, max(distinctive_lines(text), key=len, default=text)}:
            task.delegations[_key(call, part)] = tool


def find_parent(
    index: TaskIndex, call: Call, steps: list[Step], template: str | None
) -> tuple[TrackedTask, TaskKind] | None:
    """`steps` are the first call's, with its reply."""
    messages = [own_words(step.text) for step in steps if step.role is Role.USER][-3:]
    for text in reversed(messages):
        for part in (text, *distinctive_lines(text)):
            key = _key(call, part)
            if parent := _likeliest_parent(index, key, call, template):
                parent.claimed = (*parent.claimed[-_MAX_PROMPTS:], key)
                # A tool that puts its argument into a prompt of its own makes a side call.
                has_tools = call.request.tools or steps[-1].tool_calls
                is_agent = has_tools or part == text or _delegates(parent.delegations[key])
                return parent, TaskKind.SUBAGENT if is_agent else TaskKind.AUXILIARY
    return None


def _likeliest_parent(
    index: TaskIndex, key: str, call: Call, template: str | None
) -> TrackedTask | None:
    """A job that runs again writes the same prompts again."""
    tasks = index.newest(key, _MAX_PARENTS)
    return max(
        (task for task in tasks if _can_have_started(task, task.delegations[key], call, template)),
        key=lambda t: (t.stopped_at is None, t.agent == call.origin.agent, key not in t.claimed),
        default=None,
    )


def _can_have_started(parent: TrackedTask, tool: str, call: Call, template: str | None) -> bool:
    is_same_caller = parent.client == call.client or parent.agent == call.origin.agent
    is_recent = parent.last_call_at is not None and call.ended_at - parent.last_call_at <= WINDOW
    # An agent that passes its user's words to a tool mustn't adopt the next user who says them.
    is_same_agent = template == parent.template or any(t.name == tool for t in call.request.tools)
    return is_same_caller and is_recent and (_delegates(tool) or not is_same_agent)


def _delegates(tool: str) -> bool:
    name = tool.lower()
    return name in ("task", "new_task") or any(word in name for word in _DELEGATING_WORDS)


def _key(call: Call, text: str) -> str:
    return local_key("prompt", call.origin.subject, text)


def _texts(value: object, depth: int = 0) -> Iterator[str]:
    if isinstance(value, str) and len(value) in _PROMPT_LENGTHS:
        yield value.strip()
    elif isinstance(value, dict | list) and depth < 3:
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner, depth + 1)
