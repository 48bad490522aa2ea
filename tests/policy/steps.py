"""Short ways to write histories and policies."""

from sidecar.policy import policy_from
from sidecar.transcript import Role, Step, ToolCall


def user(text):
    return [Step(Role.USER, text)]


def say(text):
    return [Step(Role.ASSISTANT, text)]


def ran(name, result="ok", *, at=None, is_error=None, withheld_by=None, **arguments):
    return [
        Step(Role.ASSISTANT, time=at, tool_calls=[ToolCall(name, arguments)]),
        Step(Role.TOOL, result, is_error=is_error, withheld_by=withheld_by),
    ]


def call(name, **arguments):
    return ToolCall(name, arguments)


def one_rule(when, **more):
    return policy_from({"rules": [{"id": "r", "when": when, **more}]})
