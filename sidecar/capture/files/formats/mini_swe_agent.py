"""mini-swe-agent's `.traj.json` files, with tool calls, text commands or Responses items."""

from collections.abc import Iterable
from functools import partial

from sidecar.capture.files.base import (
    Format,
    LoggedConversation,
    Record,
    as_time,
    end_with,
    file_stem,
    pick,
    real_model,
    whole_records,
)
from sidecar.capture.files.fields import Fields, read_each
from sidecar.capture.files.formats.messages import note_reply, read_logged_message
from sidecar.parsing import as_dict, as_dicts, as_name
from sidecar.providers import responses
from sidecar.providers.base import content_text, reply_steps
from sidecar.providers.errors import error_finish
from sidecar.transcript import Role, Step, ToolCall, Transcript
from sidecar.vocabulary import Finish

_CUT_OFFS = {
    "LimitsExceeded": Finish.TRUNCATED,
    "TimeExceeded": Finish.TRUNCATED,
    "RepeatedFormatError": Finish.MALFORMED,
    "ContextWindowExceededError": Finish.OVERFLOW,
    "KeyboardInterrupt": Finish.INTERRUPTED,
}


def _read(record: Record) -> LoggedConversation:
    run, info = record.value, as_dict(record.value.get("info"))
    steps: list[Step] = []
    read_each(run.get("messages"), "message", partial(_add_message, steps))
    status = as_name(info.get("exit_status"))
    if status and status != "Submitted":  # Any other is a limit, or the name of an exception.
        said = content_text(as_dict(run["messages"] and run["messages"][-1]).get("content"))
        finish = _CUT_OFFS.get(status) or error_finish({"message": said})
        if not any(step.role is Role.ASSISTANT for step in steps):
            steps.append(Step(Role.ASSISTANT))  # The first call failed.
        end_with(steps, finish)
    model = as_dict(as_dict(info.get("config")).get("model")).get("model_name")
    origin = record.origin(
        agent="mini-swe-agent", release=as_name(info.get("mini_version")), model=real_model(model)
    )
    instance = as_name(run.get("instance_id")) or file_stem(record.path)
    labels = pick(info, "exit_status") | {"instance_id": instance}
    return LoggedConversation(record.id, Transcript(steps), origin, labels, is_open=not status)


def _add_message(steps: list[Step], message: Fields) -> Iterable[None]:
    extra = as_dict(message.get("extra"))
    if message.get("role") == "exit":
        # The command that submits has no result but this.
        if steps and steps[-1].tool_calls and extra.get("exit_status") == "Submitted":
            steps.append(Step(Role.TOOL, content_text(message.get("content")), is_error=False))
        return ()
    if message.get("object") == "response":
        read = reply_steps(responses.read_reply(message))
    elif message.get("type") == "function_call_output":
        read = responses.read_items([message])
    else:
        read = read_logged_message(message)
    for step in read:
        step.time = as_time(extra.get("timestamp")) or step.time
        if step.role is Role.ASSISTANT:
            note_reply(step, as_dict(extra.get("response")))
            step.tool_calls = step.tool_calls or [
                ToolCall("bash", pick(action, "command"))
                for action in as_dicts(extra.get("actions"))
            ]
        elif "returncode" in extra:
            step.role = Role.TOOL
            step.is_error = bool(extra["returncode"] or extra.get("exception_info"))
    steps += read
    return ()


def _matches(value: object) -> bool:
    return str(as_dict(value).get("trajectory_format")).startswith("mini-swe-agent")


FORMAT = Format(_matches, whole_records(_read))
