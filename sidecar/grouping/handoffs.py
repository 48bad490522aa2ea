"""Agents that take turns within one task, by a handoff or as a crew's next member.

The task stays whole, and holds every agent's steps. Each matcher notes the prompt and tools of each
turn with `note_agent`, and `worker_tasks` cuts the workers' own tasks from the result.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import re2

from sidecar.events import stable_id
from sidecar.grouping import crews
from sidecar.parsing import as_name, well_formed
from sidecar.release import fingerprint
from sidecar.task import CapturedTask
from sidecar.transcript import AgentSetup, Role, Step, ToolCall, ToolSpec, Transcript
from sidecar.vocabulary import TaskKind

_HANDOFF_TOOLS = ("transfer_to_", "transfer_back_to_", "handoff", "hand_off")
_NAME_ARGUMENTS = ("agent_name", "agent", "target", "to")
_CONFIRMATION = re2.compile(
    r"""(?i)^\{["']assistant["']:|^(?:successfully )?(?:transferred|hand(?:ed|ing) off) to """
)


@dataclass(slots=True)
class Turn:
    """The steps from `start` up to `end`, which one agent took."""

    start: int
    end: int
    name: str | None = None
    """None where the task's first agent has it."""
    handoff: int | None = None
    """The reply that handed the task over."""
    has_own_request: bool = False
    """It opens with a crew's next task, which is the step at `start`."""
    setup: AgentSetup | None = None


def is_handoff(call: ToolCall) -> bool:
    return call.name.startswith(_HANDOFF_TOOLS) and not call.name.startswith("transfer_to_human")


def may_hand_over(request: Sequence[Step], reply: Step) -> bool:
    """Whether another agent may make the task's next call."""
    return any(map(is_handoff, reply.tool_calls)) or crews.is_task(request)


def note_agent(
    agents: dict[int, AgentSetup],
    task_steps: Sequence[Step],
    request: Sequence[Step],
    tools: list[ToolSpec] | None,
) -> None:
    """Add the agent that wrote the last of `task_steps`, in answer to `request`."""
    number, reply = len(_turns(task_steps, 0)) - 1, task_steps[-1]
    if number not in agents:
        opening = takewhile(lambda step: step.role is Role.SYSTEM, request)
        agents[number] = AgentSetup("\n".join(step.text for step in opening), tools or None)
    known = agents[number]
    agents[number] = replace(
        known,
        model=reply.model or known.model,
        context_tokens=max(known.context_tokens or 0, reply.context_tokens or 0) or None,
    )


def with_agents(transcript: Transcript, agents: dict[int, AgentSetup]) -> Transcript:
    """The whole task, under the prompt and tools of the agent that began it."""
    if not any(agents):
        return transcript
    whole = replace(transcript, agents=dict(agents))
    if first := agents.get(0):
        count = _prompt_length(whole.steps)
        texts = [first.prompt, *[""] * count][:count]
        whole.steps = [*(Step(Role.SYSTEM, text) for text in texts), *whole.steps[count:]]
        whole.tools = first.tools
    return whole


def worker_turns(transcript: Transcript) -> list[Turn]:
    """The turns of agents other than the task's own."""
    turns = _turns(transcript.steps, transcript.start)
    if len(turns) == 1:
        return []
    names: dict[str | None, str | None] = {}
    joined: list[tuple[Turn, str | None]] = []
    for number, turn in enumerate(turns):
        turn.setup = transcript.agents.get(number)
        template = fingerprint(_alone(turn.setup or AgentSetup()))
        if template and joined and template == joined[-1][1]:
            joined[-1][0].end = turn.end  # Such as `transfer_to_savings`, which moves money.
            continue
        if turn.has_own_request:
            turn.name = _crew_role(turn)
        elif template in names:
            turn.name = names[template]
        elif not (template and names) and not _is_confirmed(turn, transcript.steps):
            turn.name = None
        if template:
            names.setdefault(template, turn.name)
        joined.append((turn, template))
    turns = [turn for turn, _ in joined]
    if len(turns) > 1 and turns[1].has_own_request:
        turns[0].name, turns[0].has_own_request = _crew_role(turns[0]), True  # It has no leader.
    return [turn for turn in turns if turn.name]


def worker_tasks(task: CapturedTask) -> Iterator[tuple[Turn, CapturedTask]]:
    """A `subagent` task for each worker's turn. It stops and is corrected with `task`."""
    is_one_call = len(task.transcript.steps) - task.transcript.start <= 2
    if is_one_call or task.is_turn or task.origin.kind is TaskKind.AUXILIARY:
        return
    for number, turn in enumerate(worker_turns(task.transcript)):
        origin = replace(
            task.origin, worker=turn.name, kind=TaskKind.SUBAGENT, parent_task_id=task.id
        )
        own = _as_worker_saw(task.transcript, turn)
        worker = replace(task, transcript=own, origin=origin, is_turn=True, subagents=[])
        yield turn, replace(worker, id=stable_id("turn", task.id, number))


def as_first_agent_saw(transcript: Transcript) -> Transcript | None:
    """With each worker's answer as its handoff's result. None where a worker had the last word."""
    steps = list(transcript.steps)
    for turn in reversed(worker_turns(transcript)):
        if turn.end == len(transcript.steps) or turn.handoff is None:
            return None
        said = [step.text for step in steps[turn.start : turn.end] if step.role is Role.ASSISTANT]
        del steps[turn.start : turn.end]
        if said[-1] and steps[turn.start - 1].role is Role.TOOL:
            steps[turn.start - 1] = replace(steps[turn.start - 1], text=said[-1])
    return replace(transcript, steps=steps, agents={})


def _turns(steps: Sequence[Step], start: int) -> list[Turn]:
    """Wherever the steps allow a change of agent. A turn's number depends on earlier steps only."""
    turns = [Turn(start, len(steps))]
    last: int | None = None
    for index in range(start, len(steps)):
        step, turn = steps[index], None
        if last is None:
            pass
        elif step.role is Role.USER and crews.context_of(step):
            turn, last = Turn(index, len(steps), has_own_request=True), None
        elif step.role is Role.ASSISTANT:
            if call := next(filter(is_handoff, steps[last].tool_calls), None):
                turn = Turn(index, len(steps), _target(call), last)
            elif turns[-1].name and last == index - 1 and not steps[last].tool_calls:
                turn = Turn(index, len(steps))  # The worker has answered.
        if turn:
            turns[-1].end = index
            turns.append(turn)
        if step.role is Role.ASSISTANT:
            last = index
    return turns


def _target(call: ToolCall) -> str | None:
    if call.name.startswith("transfer_back_to_"):
        return None
    named = call.name.partition("_to_")[2]
    given = (as_name(call.arguments.get(key)) for key in _NAME_ARGUMENTS)
    return named if named not in ("", "agent") else next(filter(None, given), call.name)


def _is_confirmed(turn: Turn, steps: Sequence[Step]) -> bool:
    """Without the agents' prompts, only a framework's own result tells a handoff from a tool."""
    between = steps[turn.handoff + 1 : turn.start] if turn.handoff is not None else ()
    return any(_CONFIRMATION.search(well_formed(step.text[:100])) for step in between)


def _crew_role(turn: Turn) -> str | None:
    return crews.role(turn.setup.prompt) if turn.setup else None


def _alone(setup: AgentSetup) -> Transcript:
    return Transcript([Step(Role.SYSTEM, setup.prompt)] if setup.prompt else [], tools=setup.tools)


def _prompt_length(steps: Sequence[Step]) -> int:
    return sum(1 for _ in takewhile(lambda step: step.role is Role.SYSTEM, steps))


def _as_worker_saw(whole: Transcript, turn: Turn) -> Transcript:
    """Its own prompt, the history, the request and its own steps, which keep their order."""
    own = whole.steps[turn.start : turn.end]
    if turn.has_own_request:
        before, own = [replace(own[0], compaction=False)], own[1:]
    else:
        before = _history(whole, turn)
    setup = turn.setup or AgentSetup()
    replies = [index for index, step in enumerate(own) if step.role is Role.ASSISTANT]
    for index in replies if turn.setup else ():
        # A history has no usage, or that of the whole task.
        own[index] = replace(own[index], model=setup.model, context_tokens=setup.context_tokens)
    if replies and (last := own[replies[-1]]).text and _only_hands_over(last):
        own[replies[-1] :] = [replace(last, tool_calls=[])]  # Those words are its answer.
    before = _alone(setup).steps + before
    return Transcript(
        before + own,
        len(before) - 1,
        setup.tools,
        has_content=whole.has_content,
        is_partial=whole.is_partial,
    )


def _history(whole: Transcript, turn: Turn) -> list[Step]:
    """It ends in the user's request, which is repeated after any work that others did on it."""
    steps = whole.steps
    earlier, request = steps[_prompt_length(steps) : whole.start], steps[whole.start]
    end = turn.start
    if turn.handoff is not None and _only_hands_over(handing := steps[turn.handoff]):
        is_briefed = any(call.arguments.keys() - _NAME_ARGUMENTS for call in handing.tool_calls)
        end = end if is_briefed else turn.handoff
    others = [s for s in steps[whole.start + 1 : end] if s.role is not Role.SYSTEM]
    if request.role is not Role.USER:
        return [*earlier, request, *others, Step(Role.USER)]
    return [*earlier, request, *others, request] if others else [*earlier, request]


def _only_hands_over(reply: Step) -> bool:
    return bool(reply.tool_calls) and all(map(is_handoff, reply.tool_calls))
