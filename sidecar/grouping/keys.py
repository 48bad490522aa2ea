"""The keys by which a later request finds the task that an earlier reply belongs to."""

import json
from collections.abc import Sequence

from sidecar.events import stable_id
from sidecar.grouping.rules import is_unique_id
from sidecar.steps.syntaxes import WrittenCall
from sidecar.transcript import Role, Step, ToolCall, derived_all

canonical_json = json.JSONEncoder(sort_keys=True, default=str).encode


class HistoryDigest:
    """Digests of a conversation at each length. System text is left out: it often has the time."""

    def __init__(self, scope: str, steps: Sequence[Step]) -> None:
        self._scope = scope
        self._steps: list[Step] = []
        self._digests = [hash(scope)]
        self.extend(steps)

    def extend(self, steps: Sequence[Step]) -> None:
        self._steps += steps
        digest, add = self._digests[-1], self._digests.append
        for own in derived_all(steps, _digest):
            if own:
                digest = hash((digest, own))
            add(digest)

    def key(self, length: int) -> str:
        return str(self._digests[length])

    def keys_after(self, index: int) -> list[str]:
        """Keys for the history that ends in the reply at `index`, the surest first.

        The later ones survive agents that trim old steps, rewrite ids or drop a reply's text.
        """
        steps, keys = self._steps, [self.key(index + 1)]
        if has_unique_ids(reply := steps[index]):
            keys.append(tool_request_key(self._scope, reply))
        user = Role.USER
        request = next((step.text for step in reversed(steps[:index]) if step.role is user), "")
        said = [_action(call) for call in _real_calls(reply)] or [reply.text.strip()]
        return [*keys, local_key(self._scope, request.strip(), *said)]


def _digest(step: Step) -> int | None:
    if step.role is Role.SYSTEM:
        return None
    calls = map(_identity, _real_calls(step)) if step.tool_calls else ()
    return hash((step.role, step.text.strip(), *calls))


def has_unique_ids(reply: Step) -> bool:
    return any(is_unique_id(call.id) for call in reply.tool_calls)


def tool_request_key(scope: str, reply: Step) -> str:
    """The same on every replica, and in the history of the call that follows."""
    if has_unique_ids(reply):
        # A request that continues a stored reply repeats nothing of it but these.
        return stable_id(scope, *sorted(call.id or "" for call in reply.tool_calls))
    return stable_id(scope, *map(_identity, reply.tool_calls))


def local_key(*parts: str | None) -> str:
    """A cheap key that holds no text, and means nothing outside this process."""
    return str(hash(parts))


def action_key(caller: str, reply: Step) -> str:
    """The last resort, for a history that has lost the user's request."""
    return local_key("action", caller, *map(_action, reply.tool_calls))


def _real_calls(step: Step) -> list[ToolCall]:
    """A written call is part of the text, and may be recognised only once its result is there."""
    return [call for call in step.tool_calls if not isinstance(call, WrittenCall)]


def _identity(call: ToolCall) -> str:
    return f"{call.id or ''} {_action(call)}"


def _action(call: ToolCall) -> str:
    return call.name + canonical_json(call.arguments)
