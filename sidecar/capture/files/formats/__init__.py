"""The log formats, one to a file. The first that matches a record reads it."""

from sidecar.capture.files.formats import (
    agentdojo,
    atif,
    calls,
    claude_code,
    inspect_log,
    message_lines,
    messages,
    swe_agent,
    tau_bench,
)

FORMATS = (
    agentdojo.FORMAT,
    tau_bench.FORMAT,
    claude_code.FORMAT,
    swe_agent.FORMAT,
    atif.FORMAT,
    inspect_log.FORMAT,
    calls.FORMAT,
    messages.FORMAT,
    message_lines.FORMAT,
)
