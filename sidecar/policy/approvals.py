"""What a person has allowed. Approvals are given to the engine, never read from a conversation."""

import threading
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sidecar.policy.values import argument, fits, has_arguments, number
from sidecar.transcript import ToolCall


@dataclass(frozen=True, slots=True)
class Approval:
    id: str
    rule: str | None = None
    """The `hold` rule that it answers. None answers any."""
    tool: str = "*"
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """Arguments that must have these values."""
    limits: Mapping[str, float] = field(default_factory=dict)
    """Arguments that may be at most these numbers."""
    granted_at: datetime | None = None
    expires_at: datetime | None = None
    """The first moment at which it no longer holds. A withdrawal brings this forward."""
    uses: int | None = 1
    """None for any number."""

    @property
    def is_timed(self) -> bool:
        return bool(self.granted_at or self.expires_at)

    def covers(self, rule: str, call: ToolCall) -> bool:
        if self.rule not in (None, rule) or not fits(call.name, self.tool):
            return False
        try:
            return has_arguments(call.arguments, self.arguments) and all(
                number(argument(call.arguments, path)) <= most for path, most in self.limits.items()
            )
        except ValueError:
            return False

    def holds_at(self, now: datetime | None) -> bool:
        if now is None:
            return not self.is_timed
        has_begun = self.granted_at is None or self.granted_at <= now
        return has_begun and (self.expires_at is None or now < self.expires_at)


class Approvals:
    """Approvals and how often each was used. Threads may share it."""

    def __init__(self, approvals: Iterable[Approval] = ()) -> None:
        self._approvals = {approval.id: approval for approval in approvals}
        self._used: Counter[str] = Counter()
        self._lock = threading.Lock()

    def grant(self, approval: Approval) -> None:
        """Add an approval, or replace the one with its id. Uses so far still count."""
        with self._lock:
            self._approvals[approval.id] = approval

    def spend(self, rules: Sequence[str], call: ToolCall, now: datetime | None) -> tuple[str, ...]:
        """Use approvals for every one of the rules and give their ids, or use none."""
        with self._lock:
            usable = [
                each
                for each in self._approvals.values()
                if each.holds_at(now) and (each.uses is None or self._used[each.id] < each.uses)
            ]
            chosen: list[Approval] = []
            for rule in rules:
                found = next((each for each in chosen + usable if each.covers(rule, call)), None)
                if found is None:
                    return ()
                chosen.append(found)
            ids = tuple(dict.fromkeys(each.id for each in chosen))
            self._used.update(ids)
            return ids
