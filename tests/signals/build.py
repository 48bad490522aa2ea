"""Short ways to write a transcript."""

from functools import cache

import pytest

from sidecar.signals import ReaderSettings, SignalSettings, assess
from sidecar.signals.text.encoder_files import missing_files
from sidecar.signals.text.reader import Reader
from sidecar.task import FINISHING_TOOLS, task_starts
from sidecar.transcript import Role, Step, ToolCall, ToolSpec, Transcript

DEFAULTS = SignalSettings()
ENCODER_FOLDER = ReaderSettings().folder
HAS_ENCODER = not missing_files(ENCODER_FOLDER)

needs_encoder = pytest.mark.skipif(
    not HAS_ENCODER, reason="needs the encoder, which `./run analyze examples/logs` downloads"
)


@cache
def best_reader():
    """The encoder where it has been downloaded. A test that can't do without it says so."""
    return Reader(ENCODER_FOLDER if HAS_ENCODER else None)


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


def read(*parts, settings=DEFAULTS, reader=None, **fields):
    return assess(task(*parts, **fields), settings, reader or best_reader())


def kinds(assessment):
    return {finding.kind for finding in assessment.findings}
