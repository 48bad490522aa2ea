"""The `[signals]` settings."""

from sidecar.settings import Names, Section
from sidecar.task import FINISHING_TOOLS


class SignalSettings(Section):
    table = "signals"

    finishing_tools: Names = FINISHING_TOOLS
