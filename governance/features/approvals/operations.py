"""The API's operations on approvals and halts. A guard's token reaches only `/guard/`."""

import secrets
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, Field, FiniteFloat

from governance.core.decisions import Draft
from governance.core.errors import ConflictError
from governance.core.operation import Access, Answer, Caller, Page, PagedRequest, Request, operation
from governance.core.service import Service
from governance.features.approvals import events
from governance.features.approvals.state import OPEN, ApprovalRecord, Approvals, Halt, State
from sidecar.errors import InputError
from sidecar.events import stable_id
from sidecar.inputs.words import suggest
from sidecar.policy import GuardSettings, RuleAction, load_policy
from sidecar.transcript import ToolCall

MAX_WAITING = 1_000

Name = Annotated[str, Field(min_length=1, max_length=200)]


class ApprovalRow(Answer):
    approval_id: str
    kind: Literal["held_call", "grant"]
    state: State
    agent: str
    rules: list[str]
    tool: str
    arguments: dict[str, Any] | None = Field(description="Of a held call, while it is open.")
    fixed_arguments: list[str] = Field(description="Those whose values a grant names.")
    limits: dict[str, float]
    uses_left: int
    opened_at: datetime
    expires_at: datetime
    decided_by: str | None


def _row(approvals: Approvals, entry: ApprovalRecord) -> ApprovalRow:
    terms = entry.terms
    grant = terms if isinstance(terms, events.ApprovalGranted) else None
    return ApprovalRow(
        approval_id=entry.id,
        kind="grant" if grant else "held_call",
        state=entry.state,
        agent=terms.agent,
        rules=terms.rules if isinstance(terms, events.CallHeld) else [terms.rule],
        tool=terms.tool,
        arguments=approvals.arguments.get(entry.id),
        fixed_arguments=list(grant.argument_digests) if grant else [],
        limits=grant.limits if grant else {},
        uses_left=entry.uses_left,
        opened_at=entry.opened_at,
        expires_at=terms.expires_at,
        decided_by=entry.decided_by,
    )


class HoldRequest(Request):
    hold_id: str = Field(pattern=r"^[0-9a-f]{24}$", description="Random, and new for each call.")
    agent: str
    rules: list[Name] = Field(min_length=1, max_length=1000)
    tool: str
    arguments: dict[str, Any]
    wait_seconds: float = Field(ge=0, le=86_400)


class HoldAnswer(Answer):
    state: Literal["released", "waiting", "denied", "spent", "expired"]


@operation("POST", "/guard/holds", Access.GUARD)
def hold_call(service: Service, caller: Caller, request: HoldRequest) -> HoldAnswer:
    """Request approval of a call, and poll for the answer. `released` is returned only once."""
    with service.part(Approvals).current() as approvals:
        agent, rules = approvals.label(request.agent), sorted(set(request.rules))
        digest = approvals.digest(request.agent, rules, request.tool, request.arguments)
        if request.hold_id not in approvals.entries:
            if len(approvals.arguments) >= MAX_WAITING:
                raise ConflictError(f"{MAX_WAITING:,} calls are already waiting")
            held = events.CallHeld(
                agent=agent,
                rules=rules,
                tool=approvals.label(request.tool),
                call_digest=digest,
                expires_at=datetime.now(UTC) + timedelta(seconds=max(request.wait_seconds, 1)),
            )
            approvals.append(
                [Draft(held, events.APPROVAL_PREFIX + request.hold_id, 0)], caller.name
            )
        entry = approvals.entries[request.hold_id]
        if not isinstance(entry.terms, events.CallHeld) or entry.terms.call_digest != digest:
            raise ConflictError("this hold_id belongs to another call")
        state, call = entry.state, ToolCall(request.tool, request.arguments)
        grants = approvals.grants_for(agent, rules, call) if state == "waiting" else []
        if state == "approved" or grants:
            spent = events.ApprovalSpent(hold_id=entry.id)
            approvals.append([each.next(spent) for each in (entry, *grants)], caller.name)
            return HoldAnswer(state="released")
        if state == "waiting":
            approvals.arguments[entry.id] = request.arguments
        return HoldAnswer(state=state)


class HaltedAgents(Answer):
    agents: list[str]


@operation("GET", "/guard/halts", Access.GUARD)
def halted_agents(service: Service, caller: Caller, request: Request) -> HaltedAgents:
    """The names of the halted agents. `*` is every agent."""
    with service.part(Approvals).current() as approvals:
        return HaltedAgents(agents=sorted(approvals.halts))


class ApprovalsRequest(PagedRequest):
    state: list[State] = Field([], description="By default: waiting and approved.")


@operation("GET", "/approvals", Access.VIEWER)
def list_approvals(
    service: Service, caller: Caller, request: ApprovalsRequest
) -> Page[ApprovalRow]:
    """Waiting calls first, and then newest first. Only a reviewer sees a call's arguments."""
    cursor = request.numbered_cursor()
    with service.part(Approvals).current() as approvals:
        found = [
            e for e in reversed(approvals.entries.values()) if e.state in (request.state or OPEN)
        ]
        found.sort(key=lambda entry: entry.state != "waiting")
        end = cursor + request.limit
        rows = [_row(approvals, entry) for entry in found[cursor:end]]
    for row in [] if caller.access.allows(Access.REVIEWER) else rows:
        row.arguments = None
    return Page[ApprovalRow](rows=rows, next_cursor=str(end) if end < len(found) else None)


class DecideRequest(Request):
    approval_id: str = Field(min_length=1, description="Its id, or a unique prefix of it.")
    action: Literal["approve", "deny"]


@operation("POST", "/approvals/{approval_id}/actions", Access.REVIEWER)
def decide_approval(service: Service, caller: Caller, request: DecideRequest) -> ApprovalRow:
    """Approve a waiting call or deny it. `deny` also withdraws a grant."""
    with service.part(Approvals).current() as approvals:
        entry, approves = approvals.find(request.approval_id), request.action == "approve"
        if entry.state not in (("waiting",) if approves else OPEN):
            raise ConflictError(f"approval {entry.id[:8]} is already {entry.state}")
        body = events.CallApproved() if approves else events.ApprovalDenied()
        approvals.append([entry.next(body)], caller.name)
        return _row(approvals, entry)


class GrantRequest(Request):
    rule: Name
    agent: Name = "*"
    tool: Name = "*"
    arguments: dict[Name, str] = Field({}, description="Values that the call must have.")
    limits: dict[Name, FiniteFloat] = Field({}, description="The most that an argument may be.")
    uses: int = Field(1, ge=1, le=1_000_000)
    expires_at: AwareDatetime


class Grant(ApprovalRow):
    warning: str | None = Field(description="Set when no known policy has the rule.")


@operation("POST", "/approvals", Access.REVIEWER)
def grant_approval(service: Service, caller: Caller, request: GrantRequest) -> Grant:
    """Approve ahead of time the calls that a rule would hold, within a scope."""
    if request.expires_at <= datetime.now(UTC):
        raise InputError("an approval must expire in the future")
    with service.part(Approvals).current() as approvals:
        name = secrets.token_hex(12)
        body = events.ApprovalGranted(
            **request.model_dump(exclude={"agent", "arguments"}),
            agent=approvals.label(request.agent),
            argument_digests={
                key: approvals.digest(text) for key, text in request.arguments.items()
            },
        )
        approvals.append([Draft(body, events.APPROVAL_PREFIX + name, 0)], caller.name)
        row = _row(approvals, approvals.entries[name])
        held = [e.terms for e in approvals.entries.values() if isinstance(e.terms, events.CallHeld)]
    known = {rule for terms in held for rule in terms.rules} | _rules_that_hold()
    return Grant(**dict(row), warning=None if request.rule in known else _unknown(request, known))


def _rules_that_hold() -> set[str]:
    name = GuardSettings.load().policy
    try:
        rules = load_policy(name).rules if name else ()
    except InputError:  # The guard reports a broken file, and keeps its old policy.
        return set()
    return {rule.id for rule in rules if RuleAction.HOLD in (rule.action, rule.on_error)}


def _unknown(request: GrantRequest, known: set[str]) -> str:
    """Only a warning, since a guard on another machine may have a policy of its own."""
    hint = f" {suggest(request.rule, sorted(known))}" if known else ""
    return f"No rule {request.rule} is known to hold calls, so this may match nothing.{hint}"


@operation("GET", "/halts", Access.VIEWER)
def list_halts(service: Service, caller: Caller, request: Request) -> Page[Halt]:
    """The agents that are halted."""
    with service.part(Approvals).current() as approvals:
        return Page[Halt](rows=list(approvals.halts.values()))


class HaltRequest(Request):
    agent: Name = Field(description="Its name, or `*` for every agent.")
    halted: bool = True


@operation("POST", "/halts", Access.ADMIN)
def set_halt(service: Service, caller: Caller, request: HaltRequest) -> Page[Halt]:
    """Have enforcing guards withhold all of an agent's tool calls, or let it resume."""
    with service.part(Approvals).current() as approvals:
        agent = request.agent
        if not request.halted and agent not in approvals.halts:
            raise ConflictError(f"{agent} isn't halted by that name")
        body = (events.AgentHalted if request.halted else events.AgentResumed)(agent=agent)
        approvals.append([Draft(body, events.HALT_PREFIX + stable_id(agent))], caller.name)
        return Page[Halt](rows=list(approvals.halts.values()))
