"""The current approvals and halts, built from the decisions."""

import hmac
import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from governance.core.decisions import Decision, DecisionBody, Draft
from governance.core.errors import only_match
from governance.core.operation import Answer
from governance.core.service import Service
from governance.features.approvals import events
from sidecar.keys import hash_key
from sidecar.policy import Approval
from sidecar.policy.values import argument, fits
from sidecar.redaction import Redactor
from sidecar.transcript import ToolCall

State = Literal["waiting", "approved", "denied", "spent", "expired"]
OPEN = ("waiting", "approved")


class Halt(Answer):
    agent: str
    halted_at: datetime
    halted_by: str


@dataclass(slots=True)
class ApprovalRecord:
    id: str
    terms: events.CallHeld | events.ApprovalGranted
    opened_at: datetime
    uses_left: int
    decided_by: str | None = None
    is_denied: bool = False
    revision: int = 1

    @property
    def state(self) -> State:
        if self.is_denied:
            return "denied"
        if not self.uses_left:
            return "spent"
        if self.terms.expires_at <= datetime.now(UTC):
            return "expired"
        return "approved" if self.decided_by else "waiting"

    def next(self, body: DecisionBody) -> Draft:
        return Draft(body, events.APPROVAL_PREFIX + self.id, self.revision)


class Approvals:
    """Get it with `service.part(Approvals)`, and use it inside `current()`."""

    def __init__(self, service: Service) -> None:
        self.entries: dict[str, ApprovalRecord] = {}
        self.halts: dict[str, Halt] = {}
        self.arguments: dict[str, dict[str, Any]] = {}
        """Of the calls that wait, unredacted: a person must see what they approve. Never stored."""
        self._service = service
        self._key = hash_key(service.settings)
        self.label = Redactor(self._key).label
        self._sequence = 0
        self._lock = threading.Lock()

    @contextmanager
    def current(self) -> Iterator["Approvals"]:
        """Up to date, and for one caller at a time."""
        with self._lock:
            self._fold(self._service.decisions.after(self._sequence, events.PREFIX))
            self.arguments = {
                name: arguments
                for name, arguments in self.arguments.items()
                if self.entries[name].state in OPEN
            }
            yield self

    def append(self, drafts: list[Draft], actor: str) -> None:
        self._fold(self._service.decisions.append(drafts, actor))

    def find(self, id_prefix: str) -> ApprovalRecord:
        found = [entry for name, entry in self.entries.items() if name.startswith(id_prefix)]
        return only_match(found, "approval", id_prefix)

    def digest(self, *values: object) -> str:
        text = json.dumps(values, sort_keys=True)
        return hmac.digest(self._key, f"approval:{text}".encode(), "sha256").hex()[:32]

    def grants_for(self, agent: str, rules: list[str], call: ToolCall) -> list[ApprovalRecord]:
        """Advance approvals that together cover every rule, or none."""
        chosen = []
        for rule in rules:
            usable = (e for e in self.entries.values() if self._covers(e, agent, rule, call))
            if (found := next(usable, None)) is None:
                return []
            chosen.append(found)
        return chosen

    def _covers(self, entry: ApprovalRecord, agent: str, rule: str, call: ToolCall) -> bool:
        terms = entry.terms
        if not isinstance(terms, events.ApprovalGranted) or entry.state != "approved":
            return False
        scope = Approval(entry.id, terms.rule, terms.tool, limits=terms.limits)
        return (
            fits(agent, terms.agent)
            and scope.covers(rule, call)
            and all(
                self.digest(as_typed(argument(call.arguments, name))) == digest
                for name, digest in terms.argument_digests.items()
            )
        )

    def _fold(self, decisions: list[Decision]) -> None:
        for decision in decisions:
            if decision.entity.startswith(events.HALT_PREFIX):
                self._fold_halt(decision)
            else:
                self._fold_approval(decision)
            self._sequence = decision.sequence

    def _fold_halt(self, decision: Decision) -> None:
        agent = decision.body["agent"]
        self.halts.pop(agent, None)
        if decision.type == events.AgentHalted.type:
            self.halts[agent] = Halt(agent=agent, halted_at=decision.time, halted_by=decision.actor)

    def _fold_approval(self, decision: Decision) -> None:
        name = decision.entity.removeprefix(events.APPROVAL_PREFIX)
        if decision.type == events.CallHeld.type:
            self.entries[name] = ApprovalRecord(
                name, decision.read(events.CallHeld), decision.time, 1
            )
        elif decision.type == events.ApprovalGranted.type:
            terms = decision.read(events.ApprovalGranted)
            self.entries[name] = ApprovalRecord(
                name, terms, decision.time, terms.uses, decision.actor
            )
        elif entry := self.entries.get(name):
            entry.revision = decision.revision
            if decision.type == events.ApprovalSpent.type:
                entry.uses_left -= 1
            else:
                entry.decided_by = decision.actor
                entry.is_denied = decision.type != events.CallApproved.type


def as_typed(value: object) -> str:
    """As a person would write the value on a command line."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)
