"""Links between calls where the later request doesn't repeat the earlier reply.

A call offers links, and a later request seeks them. `Grouper` and the OTLP receiver each index
them in their own way, so a new kind of link is added here alone.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from enum import StrEnum
from itertools import islice
from typing import NamedTuple

from sidecar.grouping import crews
from sidecar.grouping.handoffs import is_handoff
from sidecar.parsing import as_name
from sidecar.steps.summaries import own_words
from sidecar.transcript import Role, Step, ToolCall

MAX_PROMPTS = 32
PROMPT_WINDOW = timedelta(hours=1)
"""How long after its parent's last call a subagent can begin."""

_NAME_ARGUMENTS = ("subagent_type", "coworker", "agent_name", "agent_type", "agent")
_DELEGATING_WORDS = ("agent", "delegate", "spawn", "coworker")
_PROMPT_LENGTHS = range(8, 100_000)
_SUMMARY_LINES = 8
_SUMMARY_STEPS = 4
_DISTINCTIVE_LINE_LENGTH = 24
_MAX_LINES = 2000
_MAX_TEXT_LENGTH = 200_000


class LinkKind(StrEnum):
    SUMMARY = "summary"
    """A line of a summary, which a request quotes in place of the history."""
    REQUEST = "request"
    """The user's request, which most ways of shortening a history keep."""
    HANDOFF = "handoff"
    """The user's request, which the next agent gets without the first one's steps."""
    PROMPT = "prompt"
    """A tool's argument, which is the first message of a subagent."""
    CREW = "crew"
    """The opening of an answer, which a crew's next task quotes."""


class Link(NamedTuple):
    kind: LinkKind
    text: str


def offered(request: Sequence[Step], reply: Step, *, may_resume: bool) -> list[Link]:
    """The links by which a later call of the same task may find this one."""
    kinds = [LinkKind.REQUEST] if may_resume else []
    if any(map(is_handoff, reply.tool_calls)):
        kinds.append(LinkKind.HANDOFF)
    links = _users_request(request, *kinds) + (of_summary(reply) if reply.compaction else [])
    if not may_resume and crews.is_task(request):
        links += _crew_links(reply.text)[:1]
    return links


def sought(request: Sequence[Step], start: int) -> Iterator[tuple[list[Link], list[Step]]]:
    """The links of a request whose task begins at `start`, the surest first.

    Each comes with the steps that the request adds to the task that it finds.
    """
    for index in reversed(range(start, len(request))[-_SUMMARY_STEPS:]):
        step = request[index]
        if step.role is Role.USER or step.compaction:
            context = crews.context_of(step)
            links = _crew_links(context) if context else quoted_by(step)
            if step.compaction:
                links += _users_request(request, LinkKind.REQUEST)
            yield links, [replace(step, role=Role.USER, compaction=True), *request[index + 1 :]]
    if not any(step.role is Role.ASSISTANT for step in request[start:]):
        yield _users_request(request, LinkKind.HANDOFF), []


def needs_another_agent(kind: LinkKind) -> bool:
    """With the same prompt and tools, such a match is only another user with the same request."""
    return kind is LinkKind.HANDOFF


def follows_an_answer(kind: LinkKind) -> bool:
    """Any other link finds only a task that is still running."""
    return kind is LinkKind.CREW


def of_summary(reply: Step) -> list[Link]:
    """What a reply that is a summary offers, for the task that it summarises."""
    summary = reply.text.rpartition("</analysis>")[2].strip()
    lines = sorted(_distinctive_lines(summary), key=len)[-_SUMMARY_LINES:]
    lines = lines or summary.split("\n")[:_SUMMARY_LINES]
    return [Link(LinkKind.SUMMARY, line.strip()) for line in lines if line.strip()]


def quoted_by(message: Step) -> list[Link]:
    """The lines of a summary that a message may be quoting."""
    lines = _distinctive_lines(message.text)
    # Harnesses put their own words before a summary's first line.
    lines += [message.text.strip(), *(line.partition(": ")[2] for line in lines[:3])]
    return [Link(LinkKind.SUMMARY, line) for line in dict.fromkeys(lines) if line]


def offered_prompts(reply: Step) -> Iterator[tuple[Link, ToolCall]]:
    """Each text among a reply's tool arguments that may be a subagent's prompt, and its call."""
    prompts = ((text, call) for call in reply.tool_calls for text in prompts_in(call))
    return ((Link(LinkKind.PROMPT, text), call) for text, call in islice(prompts, 2 * MAX_PROMPTS))


def prompts_in(call: ToolCall) -> Iterator[str]:
    for text in _texts(call.arguments):
        yield from {text, max(_distinctive_lines(text), key=len, default=text)}


def worker_name(call: ToolCall) -> str:
    """The name of the subagent that a call starts: an argument's, or else the tool's."""
    names = (as_name(call.arguments.get(key)) for key in _NAME_ARGUMENTS)
    return next(filter(None, names), call.name)


def sought_prompts(first_request: Sequence[Step]) -> Iterator[tuple[Link, bool]]:
    """Each text that a parent may have written, and whether it is a whole message."""
    messages = [own_words(step.text) for step in first_request if step.role is Role.USER][-3:]
    for text in reversed(messages):
        for part in dict.fromkeys((text, *crews.task_of(text), *_distinctive_lines(text))):
            yield Link(LinkKind.PROMPT, part), part == text


def delegates(tool: str) -> bool:
    """Whether a tool's name says that it starts a subagent."""
    name = tool.lower()
    return name in ("task", "new_task") or any(word in name for word in _DELEGATING_WORDS)


def _crew_links(answer: str) -> list[Link]:
    return [Link(LinkKind.CREW, text) for text in crews.openings(answer)]


def _users_request(request: Sequence[Step], *kinds: LinkKind) -> list[Link]:
    asked = (step for step in reversed(request) if step.role is Role.USER and not step.compaction)
    words = next((text for step in asked if (text := own_words(step.text))), "") if kinds else ""
    return [Link(kind, words) for kind in kinds if words]


def _distinctive_lines(text: str) -> list[str]:
    """The lines that are long enough to identify a text where another quotes it."""
    lines = map(str.strip, text[:_MAX_TEXT_LENGTH].split("\n", _MAX_LINES))
    return [line for line in lines if len(line) >= _DISTINCTIVE_LINE_LENGTH]


def _texts(value: object, depth: int = 0) -> Iterator[str]:
    if isinstance(value, str) and len(value) in _PROMPT_LENGTHS:
        yield value.strip()
    elif isinstance(value, dict | list) and depth < 3:
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner, depth + 1)
