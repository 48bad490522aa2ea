"""Inspect's evaluation logs. A record is a sample, and its header describes the run."""

from collections.abc import Iterator
from typing import Any

from sidecar.capture.files.base import (
    Format,
    FormatReader,
    LoggedConversation,
    Record,
    as_time,
    digest,
    end_with,
    has_keys,
    pick,
    token_count,
)
from sidecar.capture.files.formats.messages import read_bare_message, read_tools
from sidecar.parsing import as_dict, as_dicts, as_name
from sidecar.providers.base import content_text, tool_arguments
from sidecar.providers.errors import error_finish
from sidecar.transcript import Role, Step, ToolCall, Transcript
from sidecar.vocabulary import Finish

_FINISHES = {
    "stop": Finish.STOP,
    "tool_calls": Finish.STOP,
    "max_tokens": Finish.TRUNCATED,
    "length": Finish.TRUNCATED,
    "model_length": Finish.OVERFLOW,
    "content_filter": Finish.FILTERED,
}
_ATTACHMENT = ("attachment://", "tc://")


class _Samples(FormatReader):
    def add(self, record: Record) -> Iterator[LoggedConversation]:
        if "epoch" not in record.value:
            return  # A header without samples.
        sample, run = record.value, as_dict(record.header.get("eval"))
        older = as_dict(sample.get("transcript"))
        attachments = as_dict(sample.get("attachments") or older.get("content"))
        events = as_dicts(sample.get("events") or older.get("events"))
        calls = [event for event in events if event.get("event") == "model"]
        messages = as_dicts(_resolved(sample["messages"], attachments))
        steps = [_read_message(message) for message in messages]
        own_calls = _note_calls(steps, messages, calls, as_dict(sample.get("output")))
        if error := sample.get("error"):
            steps.append(Step(Role.ASSISTANT, finish=error_finish({"error": error})))
        elif sample.get("limit") or any(event.get("event") == "sample_limit" for event in events):
            end_with(steps, Finish.TRUNCATED)

        offered = {"tools": own_calls[-1].get("tools")} if own_calls else {}
        model = as_name(run.get("model"))
        origin = record.origin(agent="inspect", category=as_name(run.get("task")), model=model)
        origin.requested_model = model
        yield LoggedConversation(
            digest([run.get("run_id"), model, record.id]),
            Transcript(steps, tools=read_tools(_resolved(offered, attachments))),
            origin,
            labels=pick(sample, "id", "epoch", "target", "scores", "metadata"),
            time=as_time(run.get("created")),
        )


def _resolved(value: Any, attachments: dict[str, Any]) -> Any:
    """Long texts are stored once and referred to."""
    if isinstance(value, str) and value.startswith(_ATTACHMENT):
        return attachments.get(value.partition("://")[2], value)
    if isinstance(value, list):
        return [_resolved(item, attachments) for item in value]
    if isinstance(value, dict):
        return {key: _resolved(item, attachments) for key, item in value.items()}
    return value


def _read_message(message: dict[str, Any]) -> Step:
    step = read_bare_message(message)
    if step.role is Role.ASSISTANT:
        parts = as_dicts(message.get("content"))
        step.model = as_name(message.get("model"))
        step.declined = any(part.get("refusal") is True for part in parts)
        step.reasoning = "".join(content_text(part.get("reasoning")) for part in parts)
        step.tool_calls = [_read_call(call) for call in as_dicts(message.get("tool_calls"))]
    elif step.role is Role.TOOL:
        error = message.get("error") or message.get("tool_error")
        step.tool_name, step.is_error = as_name(message.get("function")), bool(error)
        cause = content_text(as_dict(error).get("message", error))
        step.text = "\n".join(text for text in (cause, step.text) if text)
    return step


def _read_call(call: dict[str, Any]) -> ToolCall:
    name = as_name(call.get("function")) or ""
    return ToolCall(name, tool_arguments(call.get("arguments")), as_name(call.get("id")))


def _note_calls(
    steps: list[Step],
    messages: list[dict[str, Any]],
    calls: list[dict[str, Any]],
    last_output: dict[str, Any],
) -> list[dict[str, Any]]:
    """Give replies their calls' facts, and return those calls. The others are a scorer's."""
    call_of = {as_name(_message(call.get("output")).get("id")): call for call in calls}
    call_of.pop(None, None)
    replies = [pair for pair in zip(steps, messages, strict=True) if pair[0].role is Role.ASSISTANT]
    own_calls = []
    for number, (step, message) in enumerate(replies, 1):
        if call := call_of.get(as_name(message.get("id"))):
            own_calls.append(call)
            step.time = as_time(call.get("completed") or call.get("timestamp"))
            _note_output(step, as_dict(call.get("output")))
        elif number == len(replies):
            _note_output(step, last_output)
    return own_calls


def _choice(output: object) -> dict[str, Any]:
    return next(iter(as_dicts(as_dict(output).get("choices"))), {})


def _message(output: object) -> dict[str, Any]:
    return as_dict(_choice(output).get("message"))


def _note_output(step: Step, output: dict[str, Any]) -> None:
    usage = as_dict(output.get("usage"))
    total, written = token_count(usage.get("total_tokens")), token_count(usage.get("output_tokens"))
    step.model = as_name(output.get("model")) or step.model
    step.finish = _FINISHES.get(str(_choice(output).get("stop_reason")))
    step.output_tokens = written
    # Whether `input_tokens` includes cached ones depends on the provider. The total always does.
    prompt = (
        token_count(total - (written or 0)) if total else token_count(usage.get("input_tokens"))
    )
    step.context_tokens = prompt or None


def _matches(value: Any) -> bool:
    is_header = has_keys(value, "eval", "version") and not value.get("samples")
    return is_header or has_keys(value, "epoch", "messages", "target")


FORMAT = Format(_matches, _Samples)
