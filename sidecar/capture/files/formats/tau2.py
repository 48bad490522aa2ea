"""Results of the tau2 benchmark: one file, or `results.json` beside a folder of simulations."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sidecar.capture.files.base import (
    Format,
    FormatReader,
    LoggedConversation,
    Record,
    end_with,
    has_keys,
    logged_time,
    pick,
)
from sidecar.capture.files.fields import Fields, read_each
from sidecar.capture.files.formats.messages import read_logged_message
from sidecar.parsing import as_dict, as_name
from sidecar.providers.base import content_text
from sidecar.transcript import Role, Step, Transcript
from sidecar.vocabulary import Finish

_CUT_OFFS = {
    "max_steps": Finish.TRUNCATED,
    "timeout": Finish.TRUNCATED,
    "too_many_errors": Finish.ERROR,
    "agent_error": Finish.MALFORMED,
    "infrastructure_error": Finish.ERROR,
    "unexpected_error": Finish.ERROR,
    "context_window_exceeded": Finish.OVERFLOW,
}
_GREETING = "Hi! How can I help you today?"


def _read(record: Record, info: Fields) -> LoggedConversation:
    run, environment = record.value, as_dict(info.get("environment_info"))
    if run.get("ticks") and not run.get("messages"):
        raise ValueError("a voice simulation has ticks instead of messages, and isn't read")
    steps = read_each(run.get("messages"), "message", _read_message)
    # The harness opens with a greeting that no model wrote.
    history = int(bool(steps) and steps[0].role is Role.ASSISTANT and steps[0].text == _GREETING)
    if policy := content_text(run.get("policy") or environment.get("policy")):
        steps, history = [Step(Role.SYSTEM, policy), *steps], history + 1
    if cut_off := _CUT_OFFS.get(str(run["termination_reason"])):
        end_with(steps, cut_off)
    origin = record.origin(
        agent="tau2",
        category=as_name(environment.get("domain_name")),
        model=as_name(as_dict(info.get("agent_info")).get("llm")),
    )
    labels = pick(run, "task_id", "trial", "termination_reason")
    labels |= pick(as_dict(run.get("reward_info")), "reward")
    transcript = Transcript(steps, history)
    return LoggedConversation(record.id, transcript, origin, labels, logged_time(run))


def _read_message(message: Fields) -> list[Step]:
    """The simulated user has tools of its own, which the agent never sees."""
    if "tool_messages" in message:
        return read_each(message["tool_messages"], "result", _read_message)
    role = message.get("role")
    if message.get("requestor") == "user" or (role == "user" and message.get("tool_calls")):
        return []
    if role == "tool":
        message = message | {"tool_call_id": message.get("id"), "is_error": message.get("error")}
    return read_logged_message(message | pick(as_dict(message.get("raw_data")), "model"))


class _Results(FormatReader):
    def __init__(self) -> None:
        self._info_of_folder: dict[Path, Fields] = {}

    def add(self, record: Record) -> Iterable[LoggedConversation]:
        if _is_index(record.value):
            self._info_of_folder[record.path.parent / "simulations"] = as_dict(record.value["info"])
            return ()
        info = as_dict(record.header.get("info")) or self._info_of_folder.get(record.path.parent)
        return [_read(record, info or {})]


def _is_index(value: Any) -> bool:
    return has_keys(value, "info", "simulation_index") and not value.get("simulations")


def _matches(value: Any) -> bool:
    return has_keys(value, "task_id", "termination_reason", "agent_cost") or _is_index(value)


FORMAT = Format(_matches, _Results)
