"""What the guard needs of an API: find a reply's tool calls, and take some of them out.

A client gets a streamed call as it was checked, written anew, and never the upstream's fragments:
two programs can put the same fragments together differently.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from sidecar.parsing import parse_json
from sidecar.providers.sse import Json
from sidecar.transcript import Role, Step, ToolCall
from sidecar.vocabulary import Finish

Item = TypeVar("Item")

NOTICE_MARK = "sidecarguard"
"""In the id of a notice, where an API needs one, so that a request which repeats it is known."""

Proposed = ToolCall | None
"""A tool call that a reply asks for, or None where its name or arguments are incomplete."""


class UncheckableError(ValueError):
    """Its message is shown to the agent, so it quotes nothing."""


class Rewriter(ABC):
    """Rewrites one reply. Events pass until one may hold a tool call, and the rest are held.

    `keep` says for each call whether it stays, and `notice` is the text to show for the others.
    """

    def __init__(self) -> None:
        self.passed: list[Json] = []
        """The events that the agent has been sent."""

    @abstractmethod
    def calls_in_body(self, body: Any) -> list[Proposed]: ...

    @abstractmethod
    def rewrite_body(self, body: Any, keep: Sequence[bool], notice: str) -> Any: ...

    @abstractmethod
    def notice_body(self, notice: str) -> Json:
        """A reply that holds only the notice."""

    @abstractmethod
    def may_pass(self, event: Json) -> bool:
        """Whether this event can go to the agent unchecked."""

    @abstractmethod
    def calls_in_events(self, held: list[Json]) -> list[Proposed]: ...

    @abstractmethod
    def rewrite_events(self, keep: Sequence[bool], notice: str) -> list[Json]:
        """The events to send in place of those last given to `calls_in_events`."""

    @abstractmethod
    def notice_events(self, notice: str) -> list[Json]:
        """Events that end the stream with the notice, and with nothing that was held."""

    def result_for(self, call: ToolCall, notice: str) -> Json:
        """For an API with `add_tool_results`: what answers a withheld call of this reply."""
        raise NotImplementedError


class WholeReplyRewriter(Rewriter):
    """A rewriter for any API: reads the reply into a step, and writes that step back.

    It holds a stream until its end, and loses the fields that a step doesn't have.
    """

    def __init__(
        self,
        read_reply: Callable[[Any], Step],
        read_stream: Callable[[Iterable[Json]], Step],
        write_reply: Callable[[Step], Json],
        write_stream: Callable[[Step], list[Json]],
    ) -> None:
        super().__init__()
        self._read_reply, self._read_stream = read_reply, read_stream
        self._write_reply, self._write_stream = write_reply, write_stream
        self._streamed = Step(Role.ASSISTANT)

    def calls_in_body(self, body: Any) -> list[Proposed]:
        return list(self._read_reply(body).tool_calls)

    def rewrite_body(self, body: Any, keep: Sequence[bool], notice: str) -> Any:
        return self._write_reply(_rewritten(self._read_reply(body), keep, notice))

    def notice_body(self, notice: str) -> Json:
        return self._write_reply(Step(Role.ASSISTANT, notice, finish=Finish.STOP))

    def may_pass(self, event: Json) -> bool:
        return False

    def calls_in_events(self, held: list[Json]) -> list[Proposed]:
        self._streamed = self._read_stream(held)
        if self._streamed.finish is Finish.INTERRUPTED:
            raise UncheckableError("the stream ended early")
        return list(self._streamed.tool_calls)

    def rewrite_events(self, keep: Sequence[bool], notice: str) -> list[Json]:
        return self._write_stream(_rewritten(self._streamed, keep, notice))

    def notice_events(self, notice: str) -> list[Json]:
        return self._write_stream(Step(Role.ASSISTANT, notice, finish=Finish.STOP))


def _rewritten(reply: Step, keep: Sequence[bool], notice: str) -> Step:
    kept = [call for call, stays in zip(reply.tool_calls, keep, strict=True) if stays]
    return replace(reply, text="\n\n".join(filter(None, (reply.text, notice))), tool_calls=kept)


def proposed(name: object, arguments: object, call_id: object = None) -> Proposed:
    if isinstance(arguments, str):
        try:
            arguments = parse_json(arguments) if arguments.strip() else {}
        except ValueError:
            return None
    if not (name and isinstance(name, str) and isinstance(arguments, dict | None)):
        return None
    return ToolCall(name, arguments or {}, call_id if isinstance(call_id, str) else None)


def objects(value: object) -> list[Json]:
    if value is None:
        return []
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise UncheckableError("the reply isn't in the API's format")
    return value


def replaced(
    items: list[Item], is_call: Sequence[bool], keep: Sequence[bool], notice: Item | None
) -> list[Item]:
    """Without the withheld calls. The notice stands before the first call, as text does."""
    verdicts, kept = iter(keep), list[Item]()
    for item, calls in zip(items, is_call, strict=True):
        if calls and notice:
            kept, notice = [*kept, notice], None
        if not calls or next(verdicts):
            kept.append(item)
    return kept
