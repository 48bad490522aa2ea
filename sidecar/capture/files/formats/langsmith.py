"""LangSmith's runs, as `list_runs` and the API give them, flat or nested under `child_runs`."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from sidecar.capture.files.base import (
    Format,
    Found,
    LoggedConversation,
    Record,
    first_name,
    has_keys,
    word,
)
from sidecar.capture.files.fields import Fields, name_at, read_each
from sidecar.capture.files.spans import SpanReader, nanoseconds, span_id, stated
from sidecar.capture.files.traced_calls import (
    graph_agent,
    is_graph_signal,
    reply_attributes,
    request_attributes,
    tool_attributes,
)
from sidecar.capture.otlp.wire import Span
from sidecar.errors import InputError
from sidecar.parsing import as_dict, as_dicts, as_name


class _Runs(SpanReader):
    def __init__(self) -> None:
        super().__init__()
        self._prompts: dict[str, object] = {}
        """The messages that a prompt's run made, by the id of its parent."""
        self._flattened: list[tuple[Span, InputError]] = []
        """Chat calls whose own input is only the text of those messages."""

    def add(self, record: Record) -> Iterable[LoggedConversation]:
        self._add_run(record, None, record.value)
        return ()

    def _add_run(self, record: Record, parent: Span | None, run: Fields) -> Iterable[None]:
        kind, outputs = word(run.get("run_type")), as_dict(run.get("outputs"))
        span = _span(run, parent)
        if kind == "llm" and not (run.get("end_time") or outputs):
            return ()  # It hadn't answered when it was exported.
        if kind == "llm":
            span.attributes |= stated(_call_attributes(run))
            if "prompts" in as_dict(run.get("inputs")) and "message" in _generation(outputs):
                cause = "the run has its messages only as text, and no prompt's run beside it"
                self._flattened.append((span, record.error(cause)))
        elif kind == "tool":
            output = outputs.get("output", outputs)
            call_id = {"gen_ai.tool.call.id": as_dict(run.get("extra")).get("tool_call_id")}
            span.attributes |= stated(call_id) | stated(tool_attributes(run.get("name"), output))
        elif kind == "prompt" or run.get("name") == "Prompt":
            self._prompts[span.parent_id] = outputs.get("output", outputs)
        self.keep(record, span)
        return read_each(
            run.get("child_runs") or [], "child run", partial(self._add_run, record, span)
        )

    def end(self) -> Found:
        for span, error in self._flattened:
            try:
                asked = request_attributes(self._prompts[span.parent_id])
            except (KeyError, ValueError):
                span.attributes.pop("gen_ai.input.messages", None)
                yield error
            else:
                span.attributes |= stated(asked)
        yield from super().end()


def _span(run: Fields, parent: Span | None) -> Span:
    metadata = as_dict(as_dict(run.get("extra")).get("metadata"))
    own_id = span_id(name_at(run, "id"))
    parent_id = parent.span_id if parent else span_id(run.get("parent_run_id"))
    trace_id = parent.trace_id if parent else span_id(run.get("trace_id"))
    if parent_id and not trace_id:
        raise ValueError("`trace_id` is missing")
    labels = {
        "gen_ai.agent.name": graph_agent(metadata) or (None if parent_id else run.get("name")),
        "session.id": first_name(metadata, "thread_id", "session_id", "conversation_id"),
        "user.id": metadata.get("user_id"),
    }
    start, error = nanoseconds(run, "start_time"), as_name(run.get("error"))
    end = nanoseconds(run, "end_time") if run.get("end_time") else start
    span = Span(trace_id or own_id, own_id, parent_id, start, end, stated(labels), {})
    if error and not is_graph_signal(error):
        span.error = error.partition("Traceback (most recent call last)")[0].strip() or error
    return span


def _generation(outputs: Fields) -> Fields:
    """The first choice for the first of a batch of prompts."""
    found: Any = outputs.get("generations")
    while isinstance(found, list) and found:
        found = found[0]
    return as_dict(found)


def _call_attributes(run: Fields) -> Fields:
    inputs, outputs, extra = (as_dict(run.get(key)) for key in ("inputs", "outputs", "extra"))
    parameters, generation = as_dict(extra.get("invocation_params")), _generation(outputs)
    message = as_dict(generation.get("message"))
    message = as_dict(message.get("kwargs", message))
    facts = as_dict(outputs.get("llm_output")) | as_dict(message.get("response_metadata")) | outputs
    usage = as_dict(outputs.get("usage_metadata") or message.get("usage_metadata"))
    prompts = inputs.get("prompts")
    asked = prompts[0] if isinstance(prompts, list) and prompts else inputs.get("prompt", inputs)
    answered = (
        generation.get("message", generation.get("text")) if "generations" in outputs else outputs
    )
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.tool.definitions": as_dicts(parameters.get("tools")),
        "gen_ai.request.model": as_dict(extra.get("metadata")).get("ls_model_name")
        or first_name(parameters | inputs, "model", "model_name"),
        "gen_ai.response.model": first_name(facts, "model_name", "model"),
        "gen_ai.usage.input_tokens": usage.get("input_tokens", run.get("prompt_tokens")),
        "gen_ai.usage.output_tokens": usage.get("output_tokens", run.get("completion_tokens")),
        **stated(request_attributes(asked)),
        **reply_attributes(answered),
    }


FORMAT = Format(lambda value: has_keys(value, "run_type", "id"), _Runs, sign=r'"run_type"\s*:')
