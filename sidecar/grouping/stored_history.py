"""Restores the history that a request leaves to the provider, as the Responses API allows."""

from dataclasses import dataclass
from itertools import groupby, takewhile

from sidecar.grouping.call import Call
from sidecar.grouping.history_cache import HistoryCache
from sidecar.providers.base import ProviderReply, Reference, reply_steps
from sidecar.transcript import Role, Step, ToolCall
from sidecar.vocabulary import Finish

UNSEEN_HISTORY = "[earlier history, which the provider holds and the sidecar didn't see]"
UNSEEN_TOOL = "unseen"


@dataclass(slots=True)
class Resolved:
    instructions: list[Step]
    """They hold for one call, and aren't stored."""
    history: list[Step]
    has_gap: bool = False

    @property
    def steps(self) -> list[Step]:
        return self.instructions + self.history


class StoredHistories:
    def __init__(self, limit: int) -> None:
        self._histories = HistoryCache(limit)

    def resolve(self, call: Call) -> Resolved:
        request = call.request
        name = _name(call, request.follows or request.thread)
        given = request.steps
        if any(isinstance(step, Reference) for step in given):
            given = self._dereference(call)
        count = int(request.has_instructions)
        instructions, given = given[:count], given[count:]
        if name is None:
            return Resolved(instructions, given)
        held = self._histories.get(name)
        # A conversation that is new to us is usually new altogether.
        has_gap = held is None and bool(request.follows)
        earlier = held or []
        if earlier and earlier[-1].finish is Finish.PAUSED and not earlier[-1].text:
            earlier, has_gap = earlier[:-1], True
        results = list(takewhile(lambda step: step.role is Role.TOOL, given))
        if has_gap or (results and not earlier):
            earlier = earlier or [Step(Role.USER, UNSEEN_HISTORY, compaction=True)]
            calls = [ToolCall(UNSEEN_TOOL, {"id": r.call_id}, r.call_id) for r in results]
            return Resolved(
                instructions, [*earlier, Step(Role.ASSISTANT, tool_calls=calls), *given], True
            )
        return Resolved(instructions, earlier + given)

    def store(self, call: Call, resolved: Resolved) -> None:
        request, reply = call.request, call.reply
        if not (request.is_stored and isinstance(reply, ProviderReply) and reply.id):
            return
        said = reply_steps(reply)
        names = [name for each in (reply.id, request.thread) if (name := _name(call, each))]
        continued = _name(call, request.follows or request.thread)
        # A client that has sent a history will send it again.
        is_stateless = any(step.role is Role.ASSISTANT for step in request.steps)
        is_likely = bool(reply.tool_calls) and (bool(continued) or not is_stateless)
        self._histories.put(names, resolved.history + said, is_likely=is_likely, extends=continued)
        items = [name for item_id in reply.item_ids if (name := _name(call, item_id, "item"))]
        refers = any(isinstance(step, Reference) for step in request.steps)
        self._histories.put(items, said, is_likely=refers)

    def _dereference(self, call: Call) -> list[Step]:
        """A run of references, and of items beside them, is one earlier reply."""
        steps: list[Step] = []
        for _, group in groupby(call.request.steps, lambda step: step.role):
            run = list(group)
            names = [_name(call, s.item_id, "item") for s in run if isinstance(s, Reference)]
            if not names:
                steps += run
            elif known := self._histories.get(names[0] or ""):
                steps += known
            else:
                calls = [each for step in run for each in step.tool_calls]
                text = "".join(step.text for step in run)
                steps.append(Step(Role.ASSISTANT, text, tool_calls=calls))
        return steps


def _name(call: Call, stored_id: str | None, kind: str = "history") -> str | None:
    """Within one subject, so that a transcript never holds another's data."""
    return stored_id and f"{kind} {hash((call.origin.subject, stored_id))}"
