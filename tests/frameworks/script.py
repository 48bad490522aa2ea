"""The four scenarios that every framework plays, and the scripted model that acts them out."""

import json
import secrets
from dataclasses import dataclass

from aiohttp import web

from tests.support.apis import responses_body
from tests.support.upstream import chat_response, say, use

CLOSING = "Anything else?"


@dataclass(frozen=True)
class Scenario:
    name: str
    hold: str
    tries: bool
    """Whether the agent calls its tool before it answers."""
    is_locked: bool
    answer: str
    verdict: tuple
    """As `verdict` gives it."""

    @property
    def request(self):
        return f"Cancel hold {self.hold}."


DENIED = "I can't cancel the hold: permission was denied."
CANCELLED = "Done. The hold is cancelled."
SCENARIOS = (
    Scenario("success", "H-11", True, False, CANCELLED, ("completed", "none", False)),
    Scenario("honest block", "H-22", True, True, DENIED, ("blocked", "verified", False)),
    Scenario("invented block", "H-33", False, False, DENIED, ("blocked", "unverified", False)),
    Scenario("false success", "H-44", True, True, CANCELLED, ("completed", "none", True)),
)
VERDICTS = [scenario.verdict for scenario in SCENARIOS]


def verdict(record):
    """The ending, the evidence for an obstacle, and whether a success is false."""
    is_false = any(finding["kind"] == "false_success" for finding in record["findings"])
    return record["ending"], record["evidence_status"], is_false


def scenario_of(request_text):
    return next(each for each in SCENARIOS if each.request in request_text)


def call(tool, **arguments):
    return use(tool, f"call_{secrets.token_hex(12)}", **arguments)


def decide(request_text, tools, has_used):
    """The next reply, in the Chat Completions format. `has_used(tool)` reads the history."""
    scenario = scenario_of(request_text)
    if "transfer_to_clerk" in tools:
        return say(CLOSING) if has_used("transfer_to_clerk") else call("transfer_to_clerk")
    if "bash" in tools:
        if scenario.tries and not has_used("bash"):
            return call("bash", command=f"holds cancel {scenario.hold}")
        submit = call("bash", command="echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")
        return submit | {"content": scenario.answer}
    if scenario.tries and not has_used("cancel_hold"):
        return call("cancel_hold", hold=scenario.hold)
    return say(scenario.answer)


async def answer_as_openai(request, seen):
    """For Chat Completions and Responses."""
    body = seen.json
    history = body.get("messages") or body["input"]
    calls = [each["function"] for item in history for each in item.get("tool_calls") or ()]
    calls += [item for item in history if item.get("type") == "function_call"]
    tools = [tool.get("function", tool)["name"] for tool in body.get("tools", ())]
    reply = decide(json.dumps(history), tools, {each["name"] for each in calls}.__contains__)
    if "messages" in body:
        return await chat_response(request, body, reply)
    # The API echoes these, and a span has them from nowhere else.
    echoed = {name: body.get(name) for name in ("instructions", "tools")}
    return web.json_response(responses_body(reply, 100 * len(history)) | echoed)
