"""Builds the transcript of an assembled task."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from sidecar.capture.otlp import agent_runs
from sidecar.capture.otlp.assembly import SpanTask, as_time
from sidecar.capture.otlp.conventions import Text
from sidecar.capture.otlp.digests import digest, sought_links
from sidecar.capture.otlp.links import RETRY
from sidecar.capture.otlp.messages import join_replies
from sidecar.capture.otlp.pieces import Piece, PieceKind
from sidecar.capture.otlp.tree import SpanCall
from sidecar.grouping import handoffs, rules
from sidecar.task import task_starts
from sidecar.transcript import AgentSetup, Exchange, Role, Step, ToolCall, Transcript, exchanges
from sidecar.vocabulary import Finish, TaskKind

TextOf = Callable[[Piece], Text | None]

_END_OF_TURN_TOKENS = 4
"""What a reply that really is empty may cost."""


@dataclass(slots=True)
class TaskSteps:
    transcript: Transcript
    steps: dict[SpanCall, int]
    """Where each call's reply stands."""


def build_transcript(
    span_task: SpanTask, text_of: TextOf, finishing_tools: Sequence[str]
) -> TaskSteps | None:
    """None where the text of the task's last call is gone."""
    # A failed call after which the task went on leaves no step, as in the next one's history.
    calls = [call for call in span_task.calls if call is span_task.last or not call.has_failed]
    if not span_task.last.has_content:
        return without_content(calls)
    if span_task.last.piece.is_run:
        return _run_transcript(span_task.last, text_of)
    texts: list[Text] = []
    for call in reversed(calls):
        if not (text := _whole_text(call, text_of)):
            break
        texts.insert(0, text.normalised(finishing_tools))
    if not texts:
        return None

    # Each call adds what is new in its request, so a trimmed history loses nothing.
    steps: list[Step] = []
    for call, text in zip(calls[-len(texts) :], texts, strict=True):
        resumed = _after_link(call, text.history, finishing_tools) if steps else None
        if resumed is None:
            _extend(steps, text.history, _gap(call))
        else:
            steps += _results_before(call, text_of, finishing_tools) + resumed
        steps.append(text.reply or Step(Role.ASSISTANT))
    replies = [index for index, step in enumerate(steps) if step.role is Role.ASSISTANT]
    places, remaining = {}, len(replies)
    for call in reversed(calls):
        if remaining > 0:
            places[call] = replies[remaining - 1]
            steps[places[call]] = _noted(steps[places[call]], call)
        remaining -= 1 + _gap(call)
    if any(call.tools for call in places):
        _add_tool_spans(steps, places, text_of)
    first = min(places.values())
    start = max((at for at in task_starts(steps, finishing_tools) if at <= first), default=0)
    is_midway = rules.begins_midway(texts[0].history, start) and not span_task.calls[0].previous
    if span_task.kind is TaskKind.AUXILIARY:
        start, is_midway = len(texts[0].history) - 1, False
    tools = next((text.tools for text in reversed(texts) if text.tools), None)
    transcript = Transcript(steps, start, tools, has_content=not _is_text_missing(steps[-1]))
    # Where earlier calls' text is gone, the later requests may not repeat all their steps.
    is_short = len(places) < len(calls)
    transcript.is_partial = (is_midway or is_short) and transcript.has_content
    requests = zip(map(places.get, calls[-len(texts) :]), texts, strict=True)
    return TaskSteps(_with_agents(transcript, requests), places)


def _run_transcript(call: SpanCall, text_of: TextOf) -> TaskSteps | None:
    """Tool spans' text is held in memory only, so results may be missing."""
    tools = [(tool, text) for tool in call.tools if (text := text_of(tool)) and text.reply]
    run = text_of(call.piece)
    if run and call.piece.kind is PieceKind.TOOL:
        own = run.reply.tool_calls[0] if run.reply else ToolCall("")
        if run := agent_runs.delegated_run(own, run.history[0].text):
            run.history += [text.reply for _, text in tools if text.reply]
    if not run:
        return None
    results = {
        tool.call_id: replace(text.history[0], is_error=tool.finish is Finish.ERROR or None)
        for tool, text in tools
    }
    steps = agent_runs.with_results(run, lambda asked: results.get(digest(asked.id or "")))
    last = rules.last_reply(steps) or 0
    steps[last] = _noted(steps[last], call)
    is_short = any(each.result is None for each in exchanges(steps[:last]))
    has_end = bool(steps[last].text or steps[last].tool_calls or call.has_failed)
    transcript = Transcript(steps, has_content=has_end, is_partial=is_short or steps[0].compaction)
    return TaskSteps(transcript, {call: last})


def _with_agents(transcript: Transcript, requests: Iterable[tuple[int | None, Text]]) -> Transcript:
    """Takes the place of each call's reply, with the call's text."""
    agents: dict[int, AgentSetup] = {}
    steps = transcript.steps
    for at, text in requests:
        if at and (agents or handoffs.may_hand_over(text.history, steps[at])):
            handoffs.note_agent(agents, steps[transcript.start : at + 1], text.history, text.tools)
    return handoffs.with_agents(transcript, agents)


def _is_text_missing(reply: Step) -> bool:
    """The model wrote something that the instrumentor didn't record, such as a refusal."""
    is_empty = not (reply.text or reply.tool_calls or reply.reasoning)
    return is_empty and (reply.output_tokens or 0) > _END_OF_TURN_TOKENS


def _first_attempt(call: SpanCall) -> SpanCall:
    """A failed call leaves no step, so its retry stands where it would have."""
    while call.previous and call.previous.has_failed and call.link.startswith(RETRY):
        call = call.previous
    return call


def _after_link(
    call: SpanCall, request: list[Step], finishing_tools: Sequence[str]
) -> list[Step] | None:
    """What a request adds to its task, where one of `grouping.links` found that task."""
    first = _first_attempt(call)
    if first.link not in first.piece.seeks:
        return None
    return next(
        (new for key, new in sought_links(request, finishing_tools) if key == first.link), None
    )


def _results_before(call: SpanCall, text_of: TextOf, finishing_tools: Sequence[str]) -> list[Step]:
    """The last tool results, which only an overflowing call or a request for a summary had."""
    if (previous := _first_attempt(call).previous) is None:
        return []
    holders = [previous] if previous.has_failed else previous.summaries
    text = _whole_text(holders[0], text_of) if holders else None
    return rules.last_results(text.normalised(finishing_tools).history) if text else []


def _gap(call: SpanCall) -> int:
    while call.previous and call.previous.has_failed and not call.opens_task:
        call = call.previous
    return call.gap


def _whole_text(call: SpanCall, text_of: TextOf) -> Text | None:
    if not call.has_content:
        return None
    whole = Text()
    for piece in call.sources:
        text = text_of(piece)
        if text is None and (piece.history or piece.reply):
            return None
        if text:
            whole.history += text.history
            whole.is_normal = text.is_normal and len(call.sources) == 1
            whole.reply, whole.tools = whole.reply or text.reply, whole.tools or text.tools
    whole.history = join_replies(whole.history)
    return whole


def _extend(steps: list[Step], history: list[Step], gap: int) -> None:
    """Add what a request holds after the reply that `steps` ends with."""
    replies = [index for index, step in enumerate(history) if step.role is Role.ASSISTANT]
    if not steps or len(replies) <= gap:
        steps += [step for step in history if not steps or step.role is not Role.SYSTEM]
        return
    known = replies[-1 - gap]
    if not steps[-1].tool_calls:  # Only its result shows that some text was a call.
        steps[-1] = replace(steps[-1], tool_calls=history[known].tool_calls)
    steps += history[known + 1 :]


def _noted(step: Step, call: SpanCall) -> Step:
    piece = call.piece
    responses = (
        each.response or each.response_in_body for each in (*call.sources, *call.duplicates)
    )
    return replace(
        step,
        time=as_time(piece.end),
        finish=piece.finish,
        model=piece.labels.get("model"),
        context_tokens=piece.context_tokens,
        output_tokens=piece.output_tokens,
        response=piece.response or next(filter(None, responses), None),
    )


def _add_tool_spans(steps: list[Step], places: dict[SpanCall, int], text_of: TextOf) -> None:
    """Spans know which tools failed, and hold the results that no later request does."""
    asked: dict[int, list[Exchange]] = {}
    for exchange in exchanges(steps, min(places.values())):
        asked.setdefault(exchange.call_step, []).append(exchange)
    last = len(steps) - 1
    for call, index in places.items():
        for tool in call.tools:
            if not (answered := _take_exchange(asked.get(index, []), tool)):
                continue
            at = answered.result_step
            if at is None and index == last:
                result = Step(Role.TOOL, call_id=answered.call.id, tool_name=answered.call.name)
                result.text = text.history[0].text if (text := text_of(tool)) else ""
                at = len(steps)
                steps.append(result)
            if at is not None and tool.finish is Finish.ERROR:
                steps[at] = replace(steps[at], is_error=True)


def _take_exchange(open_ones: list[Exchange], tool: Piece) -> Exchange | None:
    with_id = [each for each in open_ones if digest(each.call.id or "") == tool.call_id]
    named = [each for each in open_ones if each.call.name == tool.labels.get("tool")]
    if not (fitting := with_id or named):
        return None
    open_ones[:] = [each for each in open_ones if each is not fitting[0]]
    return fitting[0]


def without_content(calls: list[SpanCall]) -> TaskSteps:
    steps: list[Step] = []
    places = {}
    for call in calls:
        names = [tool.labels.get("tool", "") for tool in call.tools]
        places[call] = len(steps)
        steps.append(_noted(Step(Role.ASSISTANT, tool_calls=list(map(ToolCall, names))), call))
        for name, tool in zip(names, call.tools, strict=True):
            steps.append(Step(Role.TOOL, tool_name=name, is_error=tool.finish is Finish.ERROR))
    return TaskSteps(Transcript(steps, has_content=False), places)
