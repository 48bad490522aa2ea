"""Groups model calls into tasks and conversations as they happen."""

from sidecar.capture.live.call import Call
from sidecar.capture.live.tracker import Tracked, Tracker

__all__ = ["Call", "Tracked", "Tracker"]
