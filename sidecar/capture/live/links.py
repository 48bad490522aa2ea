"""The keys by which a later request finds the task that an earlier reply belongs to."""

import json
from collections.abc import Sequence
from hashlib import blake2b

from sidecar.events import stable_id
from sidecar.transcript import Role, Step, ToolCall

_UNIQUE_ID_LENGTH = 16


class History:
    """A running digest of a conversation. System text is left out: it often holds the time."""

    def __init__(self, scope: str) -> None:
        self._scope = scope
        self._digest = blake2b(scope.encode(), digest_size=12)
        self._last_request = ""

    def extend(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if step.role is not Role.SYSTEM:
                parts = [step.role, step.text.strip(), *map(_identity, step.tool_calls), ""]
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
        if any(len(call.id or "") >= _UNIQUE_ID_LENGTH for call in reply.tool_calls):
            keys.append(tool_request_key(self._scope, reply))
        said = [_action(call) for call in reply.tool_calls] or [reply.text.strip()]
        return [*keys, stable_id(self._scope, self._last_request.strip(), *said)]


def tool_request_key(scope: str, reply: Step) -> str:
    """The same on every replica, and in the history of the call that follows."""
    return stable_id(scope, *map(_identity, reply.tool_calls))


def _identity(call: ToolCall) -> str:
    return f"{call.id or ''} {_action(call)}"


def _action(call: ToolCall) -> str:
    return call.name + json.dumps(call.arguments, sort_keys=True, default=str)
