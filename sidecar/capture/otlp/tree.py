"""Finds the model calls among pieces: each once, with its log records and its ancestors' labels."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from sidecar.capture.otlp.pieces import WORKER, Piece, PieceKind
from sidecar.events import stable_id
from sidecar.grouping import rules
from sidecar.transcript import Role
from sidecar.vocabulary import Finish

_MAX_DEPTH = 200
_NEAR_CALLS = 8
_OWN_LABELS = ("model", "requested_model", "tool", WORKER)


@dataclass(slots=True, eq=False)
class SpanCall:
    piece: Piece
    """The span, with what its log records add."""
    sources: list[Piece]
    """The pieces whose text makes up its messages, in order."""
    has_span: bool = True
    ancestors: list[Piece] = field(default_factory=list)
    """The nearest first."""
    duplicates: list[Piece] = field(default_factory=list)
    """What other instrumentors recorded of the same call."""
    tools: list[Piece] = field(default_factory=list)
    """The spans of the tools that it asked for."""
    previous: "SpanCall | None" = None
    next: "SpanCall | None" = None
    gap: int = 0
    """How many calls between `previous` and this one never arrived."""
    opens_task: bool = True
    link: str = ""
    """The key by which it found `previous`."""
    started_by: "SpanCall | None" = None
    """The call whose history a side call carries, or that wrote a subagent's prompt."""
    prompt: str = ""
    """The key by which it found `started_by`."""
    summaries: list["SpanCall"] = field(default_factory=list)
    """The side calls that summarised its task after it."""

    @property
    def has_content(self) -> bool:
        piece = self.piece
        has_outcome = piece.reply is not None or self.has_failed or piece.finish is Finish.FILTERED
        return has_outcome and any(m.said for m in piece.history if m.role is not Role.ASSISTANT)

    @property
    def task_id(self) -> str:
        """A task is named for the call that stopped it, which no late span before that changes."""
        return stable_id("otlp", self.piece.trace, self.piece.id)

    @property
    def has_summary(self) -> bool:
        return any(message.role is Role.USER and message.goes_on for message in self.piece.history)

    @property
    def is_compacted(self) -> bool:
        """Whether a summary is all that its request says of earlier calls."""
        messages = self.piece.history
        return any(m.goes_on for m in messages) and all(m.role is Role.USER for m in messages)

    @property
    def has_failed(self) -> bool:
        return rules.has_failed(self.piece.finish)

    @property
    def awaits(self) -> bool:
        """Whether the task goes on after this call."""
        piece = self.piece
        wants_tool = piece.reply.goes_on if piece.reply else piece.wants_tools
        return not piece.is_side_call and rules.goes_on(piece.finish, wants_tool)

    @property
    def enclosing_run(self) -> str:
        return enclosing_run(self.ancestors)

    def labels(self) -> dict[str, str]:
        """Its own, then its ancestors', then its resource's."""
        own = self.piece.labels
        labels = {k.removeprefix("resource."): v for k, v in own.items() if "." in k}
        for ancestor in reversed(self.ancestors):
            labels |= {k: v for k, v in ancestor.labels.items() if k not in _OWN_LABELS}
        return labels | own


def enclosing_run(ancestors: list[Piece]) -> str:
    """The id of the nearest agent or tool around a span."""
    return next(
        (each.id for each in ancestors if each.kind in (PieceKind.AGENT, PieceKind.TOOL)), ""
    )


class Tree:
    def __init__(self, pieces: Iterable[Piece]) -> None:
        self.spans: dict[tuple[str, str], Piece] = {}
        self._messages: dict[tuple[str, str], list[Piece]] = defaultdict(list)
        for piece in pieces:
            if piece.kind is PieceKind.MESSAGES:
                self._messages[piece.trace, piece.parent].append(piece)
            else:
                self.spans[piece.trace, piece.id] = piece

    def ancestors(self, piece: Piece) -> list[Piece]:
        found: list[Piece] = []
        while (parent := self.spans.get((piece.trace, piece.parent))) and len(found) < _MAX_DEPTH:
            found.append(piece := parent)
        return found

    def calls(self) -> list[SpanCall]:
        """In the order in which they began."""
        calls = list(self._joined())
        for call in calls:
            call.ancestors = self.ancestors(call.piece)
        calls += self._runs(calls)
        if len(calls) < 2:
            return calls
        calls.sort(key=lambda call: (call.piece.start, call.piece.end, call.piece.id))
        return _without_sibling_duplicates(_without_nested_duplicates(calls))

    def _runs(self, calls: list[SpanCall]) -> list[SpanCall]:
        """One call for each agent run, unless another instrumentor recorded the run's calls."""
        if not (runs := [span for span in self.spans.values() if span.is_run]):
            return []
        recorded = {call.enclosing_run for call in calls}
        found = []
        for run in runs:
            ancestors = self.ancestors(run)
            # A subagent waits for its parent's span, which needs the same tool span's text.
            is_placed = run.kind is PieceKind.AGENT or any(each.is_run for each in ancestors)
            if is_placed and run.id not in recorded:
                found.append(SpanCall(run, [run], ancestors=[run, *ancestors]))
        return found

    def _joined(self) -> Iterator[SpanCall]:
        for key, span in self.spans.items():
            if span.kind is PieceKind.CALL:
                yield _join(span, sorted(self._messages.get(key, ()), key=_order))
        for key, messages in self._messages.items():
            if key not in self.spans or self.spans[key].kind is not PieceKind.CALL:
                yield from _calls_without_spans(sorted(messages, key=_order), key in self.spans)


def _order(message: Piece) -> tuple[int, bool, float]:
    return message.start, message.reply is not None, message.arrived


def _join(span: Piece, messages: list[Piece]) -> SpanCall:
    call = SpanCall(span, [span])
    if not messages or call.has_content:
        call.duplicates = messages
        return call
    last = next((each for each in messages if each.reply), messages[-1])
    call.sources += messages
    call.piece = replace(
        span,
        history=span.history + [message for each in messages for message in each.history],
        reply=span.reply or last.reply,
        finish=span.finish or last.finish,
        wants_tools=span.wants_tools or last.wants_tools,
        is_side_call=span.is_side_call or last.is_side_call,
        offers=span.offers or last.offers,
        seeks=span.seeks or last.seeks,
        template=span.template or last.template,
        context_tokens=span.context_tokens or last.context_tokens,
        output_tokens=span.output_tokens or last.output_tokens,
        labels=last.labels | span.labels,
        arrived=max(each.arrived for each in call.sources),
    )
    return call


def _calls_without_spans(messages: list[Piece], is_placed: bool) -> Iterator[SpanCall]:
    """Each run of log records up to a reply. Its span may yet come, unless it had none."""
    start = 0
    for end, last in enumerate(messages, 1):
        if last.reply or last.finish:
            placeholder = replace(
                last, kind=PieceKind.CALL, history=[], start=messages[start].start
            )
            if not is_placed and not start and last.parent:
                placeholder.id, placeholder.parent = last.parent, ""
            call = _join(placeholder, messages[start:end])
            call.sources, call.has_span = messages[start:end], is_placed or not last.parent
            yield call
            start = end


def _without_nested_duplicates(calls: list[SpanCall]) -> list[SpanCall]:
    """A framework's span often wraps the client's. The inner one stays, unless it says less."""
    by_span = {(call.piece.trace, call.piece.id): call for call in calls}
    dropped: set[SpanCall] = set()
    for inner in calls:
        for ancestor in inner.ancestors:
            if ancestor.kind in (PieceKind.AGENT, PieceKind.TOOL):
                break
            outer = by_span.get((ancestor.trace, ancestor.id))
            if outer and outer is not inner:
                is_outer_fuller = outer.has_content and not inner.has_content
                kept, duplicate = (outer, inner) if is_outer_fuller else (inner, outer)
                kept.duplicates += duplicate.sources
                dropped.add(duplicate)
    return [call for call in calls if call not in dropped]


def _without_sibling_duplicates(calls: list[SpanCall]) -> list[SpanCall]:
    """Two instrumentors that don't share a context record one call side by side."""
    kept: list[SpanCall] = []
    by_trace: dict[str, list[SpanCall]] = defaultdict(list)
    for call in calls:
        near = by_trace[call.piece.trace]
        if duplicate := next(
            (c for c in near[-_NEAR_CALLS:] if _is_duplicate(c.piece, call.piece)), None
        ):
            if call.has_content and not duplicate.has_content:
                duplicate.piece, duplicate.sources, call.sources = (
                    call.piece,
                    call.sources,
                    duplicate.sources,
                )
            duplicate.duplicates += call.sources
        else:
            near.append(call)
            kept.append(call)
    return kept


def _is_duplicate(outer: Piece, inner: Piece) -> bool:
    if outer.scope == inner.scope or inner.start >= outer.end:
        return False
    if outer.response and inner.response:
        return outer.response == inner.response
    return bool(outer.reply and outer.reply.said) and outer.reply == inner.reply
