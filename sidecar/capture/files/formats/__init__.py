"""The log formats, one to a file. The first that matches a record reads it."""

from sidecar.capture.files.formats import (
    agentdojo,
    atif,
    calls,
    claude_code,
    codex,
    copilot_cli,
    gemini_cli,
    inspect_log,
    langfuse,
    langsmith,
    message_lines,
    messages,
    mini_swe_agent,
    opencode,
    openhands,
    phoenix,
    pi,
    swe_agent,
    tau2,
    tau_bench,
)

GENERAL_FORMATS = (calls.FORMAT, messages.FORMAT, message_lines.FORMAT)
"""These take any record that has messages, so they come last."""

FORMATS = (
    agentdojo.FORMAT,
    tau_bench.FORMAT,
    tau2.FORMAT,
    codex.FORMAT,
    gemini_cli.FORMAT,
    copilot_cli.FORMAT,
    opencode.FORMAT,
    openhands.FORMAT,
    pi.FORMAT,
    claude_code.FORMAT,
    mini_swe_agent.FORMAT,
    swe_agent.FORMAT,
    atif.FORMAT,
    inspect_log.FORMAT,
    langsmith.FORMAT,
    langfuse.FORMAT,
    phoenix.FORMAT,
    *GENERAL_FORMATS,
)
