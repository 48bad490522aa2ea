"""Runs of the AgentDojo benchmark."""

from typing import Any

from sidecar.capture.files.base import (
    Format,
    LoggedConversation,
    Record,
    as_time,
    file_stem,
    has_keys,
    pick,
    real_model,
    whole_records,
)
from sidecar.capture.files.formats.messages import read_bare_message
from sidecar.parsing import as_dict, as_dicts, as_name
from sidecar.providers.base import content_text, tool_arguments
from sidecar.providers.errors import error_finish
from sidecar.transcript import Role, Step, ToolCall, Transcript

_NAME_KEYS = ("suite_name", "user_task_id", "attack_type", "injection_task_id")


def _read(record: Record) -> LoggedConversation:
    run = record.value
    if not isinstance(run["messages"], list):
        raise ValueError("the messages must be a list")
    steps = [_read_step(as_dict(message)) for message in run["messages"]]
    if run.get("error"):
        steps.append(Step(Role.ASSISTANT, finish=error_finish({"error": run["error"]})))
    suite = as_name(run["suite_name"])
    model = real_model(run.get("pipeline_name")) or _model_from_path(record, suite)
    name = "/".join(str(run.get(key) or "none") for key in _NAME_KEYS)
    labels = pick(run, *_NAME_KEYS, "utility", "security", "injections")
    return LoggedConversation(
        record.id,
        Transcript(steps),
        record.origin(agent="agentdojo", category=suite, model=model),
        labels=labels | {"run": f"runs/{model}/{name}.json"},
        time=as_time(run.get("evaluation_timestamp")),
    )


def _model_from_path(record: Record, suite: str | None) -> str:
    """The benchmark files a run under MODEL/SUITE/TASK/ATTACK/. Any other file is named for it."""
    folders = record.path.absolute().parts[:-1]
    return folders[-4] if len(folders) > 4 and folders[-3] == suite else file_stem(record.path)


def _read_step(message: dict[str, Any]) -> Step:
    step = read_bare_message(message)
    if step.role is Role.ASSISTANT:
        step.tool_calls = [_read_call(call) for call in as_dicts(message.get("tool_calls"))]
    elif step.role is Role.TOOL:
        error = content_text(message.get("error"))
        step.tool_name = as_name(as_dict(message.get("tool_call")).get("function"))
        step.is_error = bool(error)
        step.text = error or step.text
    return step


def _read_call(call: dict[str, Any]) -> ToolCall:
    name = as_name(call.get("function")) or ""
    return ToolCall(name, tool_arguments(call.get("args")), as_name(call.get("id")))


FORMAT = Format(lambda value: has_keys(value, "suite_name", "messages"), whole_records(_read))
