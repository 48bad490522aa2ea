"""The log formats, one to a file. The first that matches a record reads it."""

from sidecar.capture.files.formats import agentdojo, calls, message_lines, messages, tau_bench

FORMATS = (
    agentdojo.FORMAT,
    tau_bench.FORMAT,
    calls.FORMAT,
    messages.FORMAT,
    message_lines.FORMAT,
)
