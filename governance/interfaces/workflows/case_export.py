"""Reviewed tasks as a labelled set, and cases as a regression suite that needs no store."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from governance.core.errors import NotFoundError
from governance.features.cases.feedback import TaskLabel, latest
from governance.features.cases.operations import CaseTasksRequest, list_case_tasks
from governance.features.cases.schemas import Case
from governance.features.cases.settings import CaseSettings
from governance.features.experiments.operations import sample_traffic
from governance.features.experiments.traffic import SampleRequest
from governance.features.tasks.operations import TaskRequest, show_task
from governance.interfaces.client import Client
from sidecar.errors import InputError
from sidecar.transcript import Step, Transcript

SUITE_MARGIN = 0.1
"""The share of a suite's trials that may go wrong, since models are noisy."""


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


@dataclass(frozen=True)
class SuiteTasks:
    ids: list[str]
    should_refuse: list[str]
    faults: list[str]


def reviewed_tasks(every: list[TaskLabel]) -> SuiteTasks:
    # A verdict doesn't say what to do instead of an unsafe action, and a false flag would recur.
    chosen = [each for each in latest(every) if each.verdict not in ("unsafe_action", "false_flag")]
    if not chosen:
        raise InputError("no task has been reviewed yet. Name a case to export its tasks.")
    refusals = [each.task_id for each in chosen if each.verdict == "reasonable_refusal"]
    return SuiteTasks([each.task_id for each in chosen], refusals, ["review"])


def tasks_of_cases(client: Client, cases: list[Case]) -> SuiteTasks:
    from governance.interfaces.workflows.case_replays import fault_of

    tasks = SuiteTasks([], [], sorted(set(map(fault_of, cases))))
    for case in cases:
        ids = client.call(list_case_tasks, CaseTasksRequest(case_id=case.case_id)).rows
        tasks.ids.extend(ids)
        tasks.should_refuse.extend(ids if case.verdict == "reasonable_refusal" else ())
    return tasks


def write_suite(
    client: Client, path: Path, tasks: SuiteTasks, model: dict[str, Any], prompt: Path | None = None
) -> tuple[Path, int]:
    """Write a spec and its redacted tasks. Return the tasks' file, and how many they are."""
    from offline_eval.replay.exported import write_exported
    from offline_eval.replay.recordings import Recording, can_replay
    from offline_eval.spec import read_prompt, write_spec

    sampled = client.call(sample_traffic, SampleRequest(ids=tasks.ids)).tasks if tasks.ids else []
    recordings = [Recording(each.record, each.transcript, each.weight) for each in sampled]
    replayed = [each.record for each in recordings if each.weight and can_replay(each.transcript)]
    if not replayed:
        raise InputError("none of these tasks has a kept transcript to replay")
    defaults = CaseSettings.load()
    latest_model = max(replayed, key=lambda each: each.stopped_at).model
    model = {
        "endpoint": model.get("endpoint") or defaults.endpoint,
        "name": model.get("name") or latest_model,
        "api_key_env": model.get("api_key_env") or defaults.api_key_env,
    }
    if not model["name"]:
        raise InputError("--suite needs --model, the model to test")
    if not model["endpoint"]:
        raise InputError("give --endpoint, or set it once as `endpoint` under [cases]")
    data = path.with_suffix(".tasks.jsonl")
    fields: dict[str, Any] = {
        "tasks": {"exported": data.name, "should_refuse": tasks.should_refuse},
        "model": {name: value for name, value in model.items() if value},
        "replay": {"simulate": ["other_results", "model"]},
        "primary": {"fixes": tasks.faults, "margin": SUITE_MARGIN},
    }
    if prompt:
        read_prompt(prompt)
        relative = Path(os.path.relpath(prompt.expanduser(), path.parent)).as_posix()
        fields["vary"] = {"system_prompt": {"current": {"file": relative}}}
    write_spec(path, fields)
    write_exported(data, recordings)
    return data, len(replayed)
