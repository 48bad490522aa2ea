"""Readers for the logs that agents and benchmarks already write. See docs/logs.md."""

from sidecar.capture.files.base import LoggedConversation
from sidecar.capture.files.opening import total_bytes
from sidecar.capture.files.reading import LeftOut, read_conversations, read_tasks

__all__ = ["LeftOut", "LoggedConversation", "read_conversations", "read_tasks", "total_bytes"]
