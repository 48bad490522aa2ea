"""Reads what agents write as plain text into steps of the right kind, alike for every way in."""

from collections.abc import Callable

from sidecar.steps.hand_backs import without_hand_backs
from sidecar.steps.summaries import mark_summaries
from sidecar.steps.text_tools import read_text_tools
from sidecar.transcript import Step


def normalise(steps: list[Step], is_finishing: Callable[[str], bool]) -> list[Step]:
    """Pure, and a second pass changes nothing. The number of steps may change."""
    steps = mark_summaries(steps)
    if any(step.tool_calls for step in steps):
        # An agent that has real tool calls only talks about the other kind.
        return without_hand_backs(steps)
    return read_text_tools(steps, is_finishing)
