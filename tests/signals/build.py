"""Short ways to write a transcript."""

from sidecar.signals import SignalSettings, assess
from sidecar.task import FINISHING_TOOLS, task_starts
from sidecar.transcript import Role, Step, ToolCall, ToolSpec, Transcript

DEFAULTS = SignalSettings()


def system(text):
    return [Step(Role.SYSTEM, text)]


def user(text):
    return [Step(Role.USER, text)]


def say(text, **fields):
    return [Step(Role.ASSISTANT, text, **fields)]


def call(tool, result, /, *, said="", error=None, **arguments):
    """A call and, unless `result` is None, its answer."""
    steps = say(said, tool_calls=[ToolCall(tool, arguments)])
    return steps if result is None else [*steps, Step(Role.TOOL, result, is_error=error)]


def shell(command, result, **fields):
    return call("bash", result, command=command, **fields)


def task(*parts, tools=None, **fields):
    """The last task of a conversation."""
    steps = [step for part in parts for step in part]
    specs = tools and [tool if isinstance(tool, ToolSpec) else ToolSpec(tool) for tool in tools]
    start = ([0, *task_starts(steps, FINISHING_TOOLS)])[-1]
    return Transcript(steps, start, specs, **fields)


def read(*parts, settings=DEFAULTS, **fields):
    return assess(task(*parts, **fields), settings)


def kinds(assessment):
    return {finding.kind for finding in assessment.findings}
