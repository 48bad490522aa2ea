"""Reads what agents write as plain text into steps of the right kind, alike for every way in."""

from collections.abc import Callable

from sidecar.steps.summaries import mark_summary
from sidecar.steps.text_tools import read_text_tools
from sidecar.transcript import Step


def normalise(steps: list[Step], is_finishing: Callable[[str], bool]) -> list[Step]:
    """Pure, and a second pass changes nothing. Only text tools can change the number of steps."""
    steps = [mark_summary(step) for step in steps]
    if any(step.tool_calls for step in steps):
        return steps  # An agent that has real tool calls only talks about the other kind.
    return read_text_tools(steps, is_finishing)
