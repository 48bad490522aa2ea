"""The keys by which a later request finds the task that an earlier reply belongs to."""

import json
from hashlib import blake2b

from sidecar.events import stable_id
from sidecar.grouping.rules import is_unique_id
from sidecar.steps.syntaxes import WrittenCall
from sidecar.transcript import Role, Step, ToolCall

canonical_json = json.JSONEncoder(sort_keys=True, default=str).encode


class HistoryDigest:
    """A running digest of a conversation. System text is left out: it often holds the time."""

    def __init__(self, scope: str) -> None:
        self._scope = scope
        self._digest = blake2b(scope.encode(), digest_size=12)
        self._last_request = ""

    def add(self, step: Step) -> None:
        if step.role is not Role.SYSTEM:
            calls = map(_identity, _real_calls(step)) if step.tool_calls else ()
            parts = [step.role, step.text.strip(), *calls, ""]
            self._digest.update("\x1f".join(parts).encode(errors="replace"))
        if step.role is Role.USER:
            self._last_request = step.text

    def key(self) -> str:
        return self._digest.hexdigest()

    def keys_after(self, reply: Step) -> list[str]:
        """Keys for a history that ends in `reply`, the surest first.

        The later ones survive agents that trim old steps, rewrite ids or drop a reply's text.
        """
        keys = [self.key()]
        if has_unique_ids(reply):
            keys.append(tool_request_key(self._scope, reply))
        said = [_action(call) for call in _real_calls(reply)] or [reply.text.strip()]
        return [*keys, stable_id(self._scope, self._last_request.strip(), *said)]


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
