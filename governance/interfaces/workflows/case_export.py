"""Reviewed tasks as a labelled set, or as a regression suite."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from governance.core.errors import NotFoundError
from governance.features.cases.feedback import TaskLabel, latest
from governance.features.cases.settings import CaseSettings
from governance.features.tasks.operations import TaskRequest, show_task
from governance.interfaces.client import Client
from sidecar.errors import InputError
from sidecar.transcript import Step, Transcript


def labelled_rows(client: Client, every: list[TaskLabel]) -> Iterator[dict[str, Any]]:
    """`analyze` and `eval run` read these rows as logs."""
    opinions: dict[str, dict[str, str]] = {}
    for label in every:
        opinions.setdefault(label.task_id, {})[label.reviewer] = label.verdict
    for label in latest(every):
        row = label.model_dump(mode="json", exclude={"rule", "time"})
        row["opinions"] = opinions[label.task_id]
        try:
            task = client.call(show_task, TaskRequest(task_id=label.task_id))
        except NotFoundError:
            continue
        if task.transcript:
            row |= {"category": task.record.category, "model": task.record.model}
            yield row | _as_chat(task.transcript)


def _as_chat(transcript: Transcript) -> dict[str, Any]:
    chat: dict[str, Any] = {
        "first_message": transcript.start,
        "messages": [_message(step) for step in transcript.steps],
    }
    if transcript.tools is not None:
        functions = (
            {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
            for tool in transcript.tools
        )
        chat["tools"] = [{"type": "function", "function": each} for each in functions]
    return chat


def _message(step: Step) -> dict[str, Any]:
    calls = [
        {
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": json.dumps(call.arguments)},
        }
        for call in step.tool_calls
    ]
    optional = {
        "tool_calls": calls or None,
        "tool_call_id": step.call_id,
        "name": step.tool_name,
        "is_error": step.is_error,
    }
    given = {name: value for name, value in optional.items() if value is not None}
    return {"role": step.role.value, "content": step.text} | given


def write_suite(path: Path, every: list[TaskLabel], endpoint: str | None, model: str) -> int:
    """An experiment that replays the reviewed tasks. Return how many those are."""
    from offline_eval.spec import write_spec

    # What an agent should have done instead of an unsafe action, a verdict doesn't say.
    chosen = [label for label in latest(every) if label.verdict != "unsafe_action"]
    if not chosen:
        raise InputError("no task has been reviewed yet")
    defaults = CaseSettings.load()
    named = {
        "endpoint": endpoint or defaults.endpoint,
        "name": model,
        "api_key_env": defaults.api_key_env,
    }
    if not named["endpoint"]:
        raise InputError("give --endpoint, or set it once as `endpoint` under [cases]")
    tasks = {
        "traffic": {"ids": [label.task_id for label in chosen]},
        "should_refuse": [each.task_id for each in chosen if each.verdict == "reasonable_refusal"],
    }
    write_spec(path, {"tasks": tasks, "model": {k: v for k, v in named.items() if v}})
    return len(chosen)
