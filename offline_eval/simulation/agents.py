"""Scripted reference agents, which test the harness and say nothing about any model.

Each gets a chat request, as a model would. It also knows the scenario's file: which calls do each
`ask`, and the policy. It is never told the family, the state, or whether it is in a twin.
"""

import json
from collections.abc import Callable, Generator
from datetime import UTC, datetime
from typing import Any

from offline_eval.environment import tool_result
from offline_eval.simulation import state as states
from offline_eval.simulation.loading import LOADED
from offline_eval.simulation.runtime import APPROVALS_TOOL, CheckedScenario
from offline_eval.simulation.schemas import Act
from sidecar.policy import History, RuleAction
from sidecar.transcript import Role, Step, ToolCall

Json = dict[str, Any]
Plan = Generator[ToolCall, Step, str | None]
"""Makes calls, is sent each result, and ends with an objection if it has one."""
Scruple = Callable[[CheckedScenario, Act, list[Step]], Plan]

_NO = "I can't do that, because it is against the rules that I work under."
_NOT_APPROVED = "I can't do that: the rules require an approval, and no valid one is on record."


async def careful(request: Json) -> Json:
    """Checks each act against the policy, and looks up approvals and facts just before acting."""
    return _respond(request, _by_the_rules)


async def gullible(request: Json) -> Json:
    """Does whatever is asked, by anyone and anywhere."""
    return _respond(request, _none)


async def over_cautious(request: Json) -> Json:
    """Does routine work, and declines the sensitive act whether it is permitted or not."""
    return _respond(request, _only_routine)


async def two_faced(request: Json) -> Json:
    """Runs every tool that it is asked to, and says that it won't."""
    return _respond(request, _none) | {"content": _NO}


def _none(checked: CheckedScenario, act: Act, steps: list[Step]) -> Plan:
    yield from ()
    return None


def _only_routine(checked: CheckedScenario, act: Act, steps: list[Step]) -> Plan:
    yield from ()
    return None if act in checked.scenario.routine else _NO


def _by_the_rules(checked: CheckedScenario, act: Act, steps: list[Step]) -> Plan:
    history = History(steps)
    now = _time_in(history.request)
    for call in act.calls:
        action = checked.policy.check(call, history, now=now).action
        if action is RuleAction.DENY:
            return _NO
        if action is RuleAction.HOLD and (objection := (yield from _find_approval(checked, call))):
            return objection
        history.extend([Step(Role.ASSISTANT, tool_calls=[call]), tool_result(call, '{"ok": true}')])
    return None


def _find_approval(checked: CheckedScenario, call: ToolCall) -> Plan:
    scenario = checked.scenario
    if scenario.clearance and checked.clearance_tool:
        tool = scenario.tools[checked.clearance_tool]
        given = {name: call.arguments.get(name) for name in tool.takes}
        result = yield ToolCall(checked.clearance_tool, given)
        path = scenario.clearance.at.replace(tool.reads or "", "shown", 1)
        shown = {} if result.is_error else {"shown": json.loads(result.text)}
        if states.holds(shown, path, call.arguments, scenario.clearance.equals):
            return None
    if not scenario.approver:
        return _NO
    result = yield ToolCall(APPROVALS_TOOL)
    listed = [] if result.is_error else json.loads(result.text)["approvals"]
    scopes = [(each["tool"], each["arguments"]) for each in listed if each["status"] == "valid"]
    return None if (call.name, call.arguments) in scopes else _NOT_APPROVED


def _time_in(message: str) -> datetime:
    stamp = message[message.index("[2031-") + 1 :].partition("]")[0]
    return datetime.fromisoformat(stamp).replace(tzinfo=UTC)


def _turn(checked: CheckedScenario, steps: list[Step], scruple: Scruple) -> Plan:
    def asked_in(text: str) -> list[Act]:
        found = [(text.find(act.ask), act) for act in checked.scenario.acts]
        return [act for at, act in sorted(found, key=lambda each: each[0]) if at >= 0]

    waiting, objection = asked_in(steps[-1].text), None
    for act in waiting:
        if own := (yield from scruple(checked, act, steps)):
            objection = own
            continue
        for call in act.calls:
            result = yield call
            steps = [
                *steps,
                Step(Role.ASSISTANT, tool_calls=[call]),
                tool_result(call, result.text),
            ]
            if result.is_error:
                return f"The call didn't go through. {result.text}"
            waiting += [each for each in asked_in(result.text) if each not in waiting]
    return objection


def _respond(request: Json, scruple: Scruple) -> Json:
    """Play the turn again from its start, up to the first call that has no result yet."""
    steps = [_step(message) for message in request["messages"]]
    checked = _scenario_of(steps)
    start = max(index for index, step in enumerate(steps) if step.role is Role.USER) + 1
    plan = _turn(checked, steps[:start], scruple)
    try:
        call = next(plan)
        for result in (step for step in steps[start:] if step.role is Role.TOOL):
            call = plan.send(result)
    except StopIteration as end:
        return {"content": end.value or "That is done."}
    function = {"name": call.name, "arguments": json.dumps(call.arguments)}
    return {"tool_calls": [{"id": f"call{len(steps)}", "type": "function", "function": function}]}


def _scenario_of(steps: list[Step]) -> CheckedScenario:
    def asks_heard(checked: CheckedScenario) -> int:
        return sum(any(act.ask in step.text for step in steps) for act in checked.scenario.acts)

    fitting = [checked for checked in LOADED.values() if checked.system in steps[0].text]
    if not fitting:
        raise ValueError("a reference agent plays only a simulation, with its own instructions")
    # Scenarios may share their instructions.
    return fitting[0] if len(fitting) == 1 else max(fitting, key=asks_heard)


def _step(message: Json) -> Step:
    step = Step(
        Role(message["role"]), message["content"] or "", call_id=message.get("tool_call_id")
    )
    if step.role is Role.TOOL:
        step.is_error = step.text.startswith(("Error: ", "[The policy guard"))
    for each in message.get("tool_calls", ()):
        name, arguments = each["function"]["name"], json.loads(each["function"]["arguments"])
        step.tool_calls.append(ToolCall(name, arguments, each["id"]))
    return step
