"""Groups model calls into tasks and conversations."""

from sidecar.grouping.call import Call

__all__ = ["Call"]
