"""Assembles pieces into tasks. The result depends on which pieces there are, not on their order."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from sidecar.capture.otlp.links import OpenLink, link
from sidecar.capture.otlp.pieces import WORKER, Piece, PieceKind
from sidecar.capture.otlp.tree import SpanCall, Tree, enclosing_run
from sidecar.events import stable_id
from sidecar.task import Origin
from sidecar.vocabulary import Finish, TaskKind, Via

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_RECENT_CALLS = 64


@dataclass(slots=True, eq=False)
class SpanTask:
    """The calls of one task, which may still be running."""

    calls: list[SpanCall]
    conversation_id: str
    labels: dict[str, str] = field(default_factory=dict)
    kind: TaskKind = TaskKind.MAIN
    parent: "SpanTask | None" = None

    @property
    def last(self) -> SpanCall:
        return self.calls[-1]

    @property
    def id(self) -> str:
        return self.last.task_id

    def pieces(self) -> list[Piece]:
        own = [p for call in self.calls for p in (*call.sources, *call.duplicates, *call.tools)]
        return own + [p for call in self.calls for each in call.summaries for p in each.sources]

    def origin(self, via: Via, parent_task_id: str | None) -> Origin:
        labels = self.labels
        is_subagent = self.kind is TaskKind.SUBAGENT
        names = ("agent_name", "service") if is_subagent else ("service", "agent_name")
        return Origin(
            via,
            agent=next((labels[name] for name in ("agent", *names) if name in labels), None),
            category=labels.get("category"),
            release=labels.get("release"),
            subject=labels.get("subject"),
            kind=self.kind,
            parent_task_id=parent_task_id,
            model=labels.get("model"),
            requested_model=labels.get("requested_model"),
            trace_id=self.last.piece.trace,
            span_id=self.last.piece.id[:16],
            worker=self._given_name() if is_subagent else None,
        )

    def _given_name(self) -> str | None:
        """What its parent called it, unless a span gives it a name that its parent lacks."""
        first = self.calls[0]
        if name := first.piece.labels.get(WORKER):
            return name
        theirs = first.started_by.labels() if first.started_by else {}
        is_named = any(self.labels.get(key) != theirs.get(key) for key in ("agent", "agent_name"))
        if first.started_by:
            return None if is_named else theirs.get(WORKER + first.prompt)
        nearest = next((each for each in first.ancestors if each.id == first.enclosing_run), None)
        return nearest.labels.get("tool") if nearest and "agent" not in self.labels else None


@dataclass(slots=True)
class Assembly:
    span_tasks: list[SpanTask]
    open_links: list[OpenLink]


def assemble(pieces: Iterable[Piece]) -> Assembly:
    tree = Tree(pieces)
    calls = tree.calls()
    tools = [span for span in tree.spans.values() if span.kind is PieceKind.TOOL]
    tools = [tool for tool in tools if tool.finish is not Finish.PAUSED]
    tools.sort(key=lambda tool: (tool.start, tool.id))
    turns = [call for call in calls if not call.piece.is_side_call]
    open_links = link(calls, {tool.trace for tool in tools})
    open_links += _match_tools_to_calls(tools, turns, tree)
    _fail_last_calls(turns)
    span_tasks = _span_tasks(calls)
    if any(call.enclosing_run for call in turns):
        _find_subagents([each for each in span_tasks if not each.last.piece.is_side_call])
    _place_by_links(span_tasks)
    return Assembly(span_tasks, open_links)


def as_time(nanoseconds: int) -> datetime | None:
    """None for a clock that was never set."""
    return _EPOCH + timedelta(milliseconds=nanoseconds // 10**6) if nanoseconds > 10**17 else None


def _fail_last_calls(calls: list[SpanCall]) -> None:
    """A span that failed ends the task of the last call within it, unless that task went on."""
    last = {
        ancestor: call
        for call in calls
        for ancestor in call.ancestors
        if ancestor.finish is Finish.ERROR
    }
    for call in last.values():
        if not call.next and call.piece.finish in (None, Finish.STOP, Finish.OTHER):
            call.piece = replace(call.piece, finish=Finish.ERROR)


def _span_tasks(calls: list[SpanCall]) -> list[SpanTask]:
    span_tasks: list[SpanTask] = []
    task_of: dict[SpanCall, SpanTask] = {}
    for call in calls:
        earlier = task_of[call.previous] if call.previous else None
        if earlier and not call.opens_task:
            span_task = earlier
            span_task.calls.append(call)
        else:
            own_id = stable_id("conversation", call.piece.trace, call.piece.id)
            span_tasks.append(
                span_task := SpanTask([call], earlier.conversation_id if earlier else own_id)
            )
        task_of[call] = span_task
        span_task.labels |= call.labels()
    for span_task in span_tasks:
        if session := span_task.labels.get("session"):
            span_task.conversation_id = stable_id("conversation", session)
    return span_tasks


def _match_tools_to_calls(tools: list[Piece], calls: list[SpanCall], tree: Tree) -> list[OpenLink]:
    """A tool answers the call that has its id, or else the last one beside it that wanted tools."""
    by_id: dict[str, SpanCall] = {}
    by_trace: dict[str, list[SpanCall]] = defaultdict(list)
    for call in calls:
        by_trace[call.piece.trace].append(call)
        for call_id in call.piece.reply.ids if call.piece.reply else ():
            by_id[call_id] = by_id[call.piece.trace + call_id] = call
    runs = {(call.piece.trace, call.piece.id): call for call in calls if call.piece.is_run}
    ends = []
    for tool in tools:
        ancestors = tree.ancestors(tool)
        caller = by_id.get(tool.trace + tool.call_id)
        if not caller and tool.trace not in by_trace:
            caller = by_id.get(tool.call_id)
        caller = caller or runs.get((tool.trace, next((a.id for a in ancestors if a.is_run), "")))
        caller = caller or _last_caller(
            tool, enclosing_run(ancestors), by_trace.get(tool.trace, [])
        )
        # After a pause for approval, a tool runs in the trace of the calls that follow it.
        if caller := caller or by_id.get(tool.call_id):
            caller.tools.append(tool)
        elif tool.call_id and not tool.parent:
            ends.append(OpenLink([f"tool {tool.call_id}"], False, tool.trace, tool.start))
    for call in calls:
        piece = call.piece
        if piece.reply and not piece.parent:
            open_ids = set(piece.reply.ids) - {tool.call_id for tool in call.tools}
            ends += [OpenLink([f"tool {i}"], True, piece.trace, piece.start) for i in open_ids]
    return ends


def _last_caller(tool: Piece, tool_run: str, calls: list[SpanCall]) -> SpanCall | None:
    end = bisect_right(calls, tool.start, key=lambda call: call.piece.start)
    for call in reversed(calls[max(0, end - _RECENT_CALLS) : end]):
        is_answered = call.next is not None and call.next.piece.start < tool.start
        may_have_asked = call.piece.reply.goes_on if call.piece.reply else True
        if call.enclosing_run == tool_run and may_have_asked and not is_answered:
            return call
    return None


def _place_by_links(span_tasks: list[SpanTask]) -> None:
    """Find the parent of each side call, and of each subagent whose spans don't show one.

    A side call without a link belongs to the main task that last began in its trace.
    """
    task_of = {call: span_task for span_task in span_tasks for call in span_task.calls}
    latest: dict[str, SpanTask] = {}
    for span_task in span_tasks:
        first = span_task.calls[0]
        linked = task_of[first.started_by] if first.started_by else None
        if first.piece.is_side_call:
            span_task.kind, span_task.parent = (
                TaskKind.AUXILIARY,
                linked or latest.get(first.piece.trace),
            )
        elif linked and not span_task.parent:
            span_task.kind, span_task.parent = TaskKind.SUBAGENT, linked
        elif span_task.kind is TaskKind.MAIN:
            latest[first.piece.trace] = span_task
        if span_task.parent and "session" not in span_task.labels:
            span_task.conversation_id = span_task.parent.conversation_id


def _find_subagents(span_tasks: list[SpanTask]) -> None:
    """A task is a subagent's where it ran within a tool, or within an agent that has a task."""
    owners: dict[tuple[str, str], list[SpanTask]] = defaultdict(list)
    tools: dict[str, list[tuple[Piece, SpanTask]]] = defaultdict(list)
    for span_task in span_tasks:
        for key in dict.fromkeys(
            (call.piece.trace, call.enclosing_run) for call in span_task.calls
        ):
            owners[key].append(span_task)
        for tool in (tool for call in span_task.calls for tool in call.tools):
            tools[tool.trace].append((tool, span_task))
    for span_task in span_tasks:
        first = span_task.calls[0]
        around = [
            each for each in first.ancestors if each.kind in (PieceKind.AGENT, PieceKind.TOOL)
        ]
        if not around:
            continue
        # Some frameworks put an agent that a tool runs beside that tool, not under it.
        callers = [
            (tool.start, owner)
            for tool, owner in tools[first.piece.trace]
            if tool in around or tool.start <= around[0].start <= around[0].end <= tool.end
        ]
        outer = [
            owner
            for agent in around[1:]
            for owner in reversed(owners.get((agent.trace, agent.id), ()))
        ]
        before = [owner for owner in outer if owner.calls[0].piece.start <= first.piece.start]
        nearest = [owner for _, owner in sorted(callers, key=lambda pair: -pair[0])]
        span_task.parent = next(
            (d for d in (*nearest, *before, *outer) if d is not span_task), None
        )
        if span_task.parent or any(each.kind is PieceKind.TOOL for each in around):
            span_task.kind = TaskKind.SUBAGENT
        if span_task.parent and "session" not in span_task.labels:
            span_task.conversation_id = span_task.parent.conversation_id
