"""Assesses one log in a process of its own, and prints a line of JSON for each conversation.

It uses only what every release has, so the same file runs an earlier version too.
"""

import json
import resource
import sys
import time
from pathlib import Path

from sidecar.capture.files import read_conversations
from sidecar.signals import SignalSettings, assess

SETTINGS = SignalSettings.load()


def timed(transcript) -> dict:
    started = time.process_time()
    assessment = assess(transcript, SETTINGS)
    return assessment.model_dump(mode="json") | {"seconds": time.process_time() - started}


def peak_megabytes() -> float:
    """`ru_maxrss` would start from the parent's size, so Linux's own figure comes first."""
    status = Path("/proc/self/status")
    if status.exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


for conversation in read_conversations([Path(sys.argv[1])]):
    if isinstance(conversation, Exception):
        raise conversation
    tasks = [timed(task.transcript) for task in conversation.tasks(SETTINGS.finishing_tools)]
    print(json.dumps({"tasks": tasks, "megabytes": peak_megabytes()}))
