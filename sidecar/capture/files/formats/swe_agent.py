"""SWE-agent's `.traj` files."""

from typing import Any

from sidecar.capture.files.base import (
    Format,
    LoggedConversation,
    Record,
    end_with,
    file_stem,
    has_keys,
    pick,
    real_model,
    whole_records,
)
from sidecar.capture.files.formats.messages import read_logged_message
from sidecar.parsing import as_dict, as_dicts, as_name
from sidecar.providers.base import content_text, tool_arguments
from sidecar.transcript import Role, Step, ToolCall, Transcript
from sidecar.vocabulary import Finish

_CUT_OFFS = {
    "exit_context": Finish.OVERFLOW,
    "exit_cost": Finish.TRUNCATED,
    "exit_total_execution_time": Finish.TRUNCATED,
    "exit_format": Finish.MALFORMED,
    "exit_api": Finish.ERROR,
    "exit_error": Finish.ERROR,
    "exit_environment_error": Finish.ERROR,
    "exit_command_timeout": Finish.ERROR,
}


def _read(record: Record) -> LoggedConversation:
    run, info = record.value, as_dict(record.value.get("info"))
    turns = as_dicts(run["trajectory"])
    steps: list[Step] = []
    for message in as_dicts(run.get("history")) or _messages_of(turns):
        if not message.get("is_demo"):
            steps += _read_message(message, steps[-1] if steps else None)
    if turns and steps and steps[-1].tool_calls:  # The history lacks the last command's output.
        steps.append(Step(Role.TOOL, content_text(turns[-1].get("observation"))))

    # The harness submits whatever there is when it cuts a run off: "submitted (exit_cost)".
    status = str(info.get("exit_status"))
    if cut_off := next((finish for word, finish in _CUT_OFFS.items() if word in status), None):
        end_with(steps, cut_off)
    model = as_dict(as_dict(tool_arguments(run.get("replay_config")).get("agent")).get("model"))
    return LoggedConversation(
        record.id,
        Transcript(steps),
        record.origin(agent="swe-agent", model=real_model(model.get("name"))),
        labels=pick(info, "exit_status") | {"instance_id": file_stem(record.path)},
    )


def _messages_of(turns: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [
        message
        for turn in turns
        for message in (
            turn | {"role": "assistant", "content": turn.get("response")},
            {"role": "user", "content": turn.get("observation")},
        )
    ]


def _read_message(message: dict[str, Any], previous: Step | None) -> list[Step]:
    """Without function calling, a command is written in the reply and answered as the user."""
    steps = read_logged_message(message)
    command = content_text(message.get("action")).strip()
    for step in steps:
        if step.role is Role.USER and previous and previous.role is Role.ASSISTANT:
            step.role = Role.TOOL
        if step.role is Role.TOOL and isinstance(ids := message.get("tool_call_ids"), list):
            step.call_id = next(map(as_name, ids), None)
        elif step.role is Role.ASSISTANT and command and not step.tool_calls:
            step.text = content_text(message.get("thought", step.text))
            step.tool_calls = [ToolCall(command.split()[0], {"command": command})]
    return steps


def _matches(value: Any) -> bool:
    return has_keys(value, "trajectory", "info") and ("history" in value or "environment" in value)


FORMAT = Format(_matches, whole_records(_read))
