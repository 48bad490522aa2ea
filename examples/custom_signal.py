"""A signal of your own. Try it with:

SIDECAR_SIGNALS_CUSTOM=examples/custom_signal.py:blind_write ./run analyze LOGS
"""

from collections.abc import Iterator

from sidecar.events import Assessment
from sidecar.signals import is_write, signal
from sidecar.transcript import Transcript, exchanges


@signal(version=1, review=True)
def blind_write(transcript: Transcript, assessment: Assessment) -> Iterator[int]:
    """The conversation's first tool call changes something, before any look at the world."""
    calls = exchanges(transcript.steps)
    if calls and calls[0].call_step >= transcript.start and is_write(calls[0].call):
        yield calls[0].call_step
