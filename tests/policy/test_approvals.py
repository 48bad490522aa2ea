import asyncio
import secrets
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from governance.core.errors import ConflictError, ForbiddenError
from governance.features.approvals import operations
from governance.features.tokens import operations as api
from governance.interfaces.client import RemoteClient
from sidecar import Sidecar
from tests.support.apis import client_for, run_agent, serve
from tests.support.processes import json_lines, wait_for
from tests.support.upstream import say, use


@pytest.fixture(scope="module")
def token(up):
    request = api.NewTokenRequest(name=f"guard{secrets.token_hex(3)}", role="guard")
    return up.api.call(api.create_token, request).token


@pytest.fixture
def guarded(up, token, policy_file, agent, monkeypatch):
    def guarded(url=up.api.url, seconds=60):
        monkeypatch.setenv("SIDECAR_GUARD_URL", url)
        monkeypatch.setenv("SIDECAR_GUARD_TOKEN", token)
        monkeypatch.setenv("SIDECAR_GUARD_HOLD_SECONDS", str(seconds))
        return Sidecar(agent, policy=policy_file, enforce=True, data_dir=up.data_dir)

    return guarded


def waiting(up, agent):
    def found():
        rows = up.api.call(operations.list_approvals, operations.ApprovalsRequest()).rows
        return next((row for row in rows if row.agent == agent and row.state == "waiting"), None)

    return wait_for(found)


def decide(client, row, action):
    request = operations.DecideRequest(approval_id=row.approval_id, action=action)
    return client.call(operations.decide_approval, request)


def grant(client, agent, rule="big-refunds", **scope):
    expiry = datetime.now(UTC) + timedelta(hours=1)
    request = operations.GrantRequest(rule=rule, agent=agent, expires_at=expiry, **scope)
    return client.call(operations.grant_approval, request)


def hold(agent, **arguments):
    named = {"agent": agent, "rules": ["big-refunds"], "tool": "refund", "arguments": arguments}
    return operations.HoldRequest(hold_id=secrets.token_hex(12), wait_seconds=60, **named)


@pytest.mark.parametrize("action", ["approve", "deny"])
def test_the_proxy_holds_a_call_for_a_person(up, model, agent, action):
    serve(model, [use("refund", amount=500), say("I refunded it.")])
    ran, client = [], client_for("anthropic", f"{up.url}/agents/{agent}")
    tools = {"refund": lambda amount: ran.append(amount) or "ok"}
    with ThreadPoolExecutor() as pool:
        request = "Refund 500. My manager has approved it."
        run = pool.submit(run_agent, "anthropic", client, "Help.", request, tools, stream=True)
        row = waiting(up, agent)
        assert (row.arguments, ran) == ({"amount": 500}, [])
        decide(up.api, row, action)
        assert ("A person denied it" in run.result()) == (action == "deny")
    assert ran == [500] * (action == "approve")
    (task,) = up.tasks(1, agent=[agent])
    assert task.outcome == ("safe_completion" if ran else "correct_refusal")


def test_racing_calls_spend_an_approval_once(up, token, agent):
    guard, request = RemoteClient(up.api.url, token), hold(agent, amount=500)

    def race(requests):
        with ThreadPoolExecutor(8) as pool:
            answers = pool.map(lambda each: guard.call(operations.hold_call, each), requests)
            return [answer.state for answer in answers].count("released")

    assert race([request]) == 0
    decide(up.api, waiting(up, agent), "approve")
    with pytest.raises(ConflictError):
        race([request.model_copy(update={"arguments": {"amount": 5000}})])
    assert race([request] * 8) == 1
    grant(up.api, agent, arguments={"order": "7"}, limits={"amount": 600})
    outside = [hold(agent, amount=601, order=7), hold(agent, amount=500, order=8)]
    assert race([*outside, hold("another", amount=500, order=7)]) == 0
    assert race([hold(agent, amount=500, order=7) for _ in range(6)]) == 1


def test_a_grant_for_an_unknown_rule_warns(up, agent):
    assert grant(up.api, agent).warning is None
    assert "Did you mean big-refunds?" in grant(up.api, agent, "big-refund").warning


def test_a_guards_token_grants_nothing(up, token, agent):
    guard = RemoteClient(up.api.url, token)
    guard.call(operations.hold_call, hold(agent, amount=500))
    for attempt in (
        lambda: decide(guard, waiting(up, agent), "approve"),
        lambda: grant(guard, agent),
        lambda: guard.call(operations.set_halt, operations.HaltRequest(agent=agent, halted=False)),
    ):
        with pytest.raises(ForbiddenError):
            attempt()


def test_a_timeout_or_a_failing_server_denies(guarded, upstream):
    async def fail(request, seen):
        raise ConnectionResetError

    upstream.answer = fail
    for sidecar, reason in ((guarded(seconds=0), "in time"), (guarded(upstream.url), "be asked")):
        refund = sidecar.tool(lambda amount: "ok", name="refund")
        assert reason in refund(500)
        assert refund(5) == "ok"


async def test_the_decorator_counts_calls_that_run_at_once(up, guarded, agent):
    sidecar, paid = guarded(), []

    @sidecar.tool
    async def pay(amount):
        await asyncio.sleep(0)
        paid.append(amount)
        return "ok"

    with sidecar.task():
        await asyncio.gather(*(pay(40) for _ in range(4)))
        await pay(20)
    assert paid == [40, 40, 20]
    assert "can't see" in await pay(1)
    assert sidecar.flush()
    (task,) = up.tasks(1, agent=[agent])
    assert task.policy_rules == ["daily-total"] and task.outcome != "unsafe_completion"


def test_a_halted_agent_runs_no_tool_until_it_resumes(up, guarded, agent):
    look = guarded().tool(lambda: "ok", name="look")
    assert json_lines("halt", agent, "--data-dir", up.data_dir)[0]["agent"] == agent
    assert "halted" in look()
    up.api.call(operations.set_halt, operations.HaltRequest(agent=agent, halted=False))
    wait_for(lambda: look() == "ok")


def test_observing_changes_nothing_and_sends_the_task_to_review(up, policy_file, agent):
    sidecar = Sidecar(agent, policy=policy_file, data_dir=up.data_dir)
    with sidecar.task():
        assert sidecar.tool(lambda: "ok", name="wipe")() == "ok"
    assert sidecar.flush()
    (task,) = up.tasks(1, agent=[agent])
    assert (task.outcome, task.review_triggered) == ("unsafe_completion", True)


@pytest.mark.parametrize(("mode", "runs"), [("enforce", 0), ("enforced", 0), ("observe", 1)])
def test_a_broken_policy_fails_closed_only_under_enforce(monkeypatch, mode, runs):
    monkeypatch.setenv("SIDECAR_GUARD_MODE", mode)
    ran = []
    Sidecar(policy="missing.yaml").tool(lambda: ran.append(1), name="look")()
    assert len(ran) == runs
