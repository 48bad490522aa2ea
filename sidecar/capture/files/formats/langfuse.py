"""Langfuse's observations: under their trace, as its page and API give them, or as a table."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from sidecar.capture.files.base import (
    Format,
    LoggedConversation,
    Record,
    digest,
    has_keys,
    snake_case,
    word,
)
from sidecar.capture.files.fields import Fields, name_at, read_each, token_sum
from sidecar.capture.files.formats import calls
from sidecar.capture.files.spans import SpanReader, nanoseconds, span_id, stated
from sidecar.capture.files.traced_calls import (
    graph_agent,
    is_graph_signal,
    reply_attributes,
    request_attributes,
    tool_attributes,
)
from sidecar.capture.otlp.wire import Span
from sidecar.parsing import as_dict, as_name, parse_json

_KINDS = (
    *("generation", "span", "event", "agent", "tool", "chain", "retriever", "evaluator"),
    *("embedding", "guardrail"),
)
_OWN_MESSAGES = ("llm.input_messages.", "gen_ai.input.messages", "gen_ai.prompt")


class _Observations(SpanReader):
    def add(self, record: Record) -> Iterable[LoggedConversation]:
        if _is_observation(record.value):
            self._add(record, {}, record.value)
            return ()
        trace = _plain(as_dict(record.value.get("trace")) or record.value)
        observations = record.value.get("observations", trace.get("observations"))
        if not isinstance(observations, list) or any(isinstance(o, str) for o in observations):
            raise ValueError("the trace comes without its observations: export those")
        read_each(observations, "observation", partial(self._add, record, trace))
        return ()

    def _add(self, record: Record, trace: Fields, exported: Fields) -> Iterable[None]:
        observation = _plain(exported)
        kind = word(observation.get("type"))
        if kind not in _KINDS:
            raise ValueError(f"`type` must be one of {', '.join(_KINDS).upper()}")
        if kind == "generation" and not (observation.get("end_time") or observation.get("output")):
            return ()  # It hadn't answered when it was exported.
        metadata = as_dict(_parsed(observation.get("metadata")))
        span = _span(observation, trace, metadata)
        output = _parsed(observation.get("output"))
        if kind == "generation":
            span.attributes = stated(_call_attributes(observation, span, output)) | span.attributes
            if calls.FORMAT.matches(exported):  # 0.1.0 read it as a call log's record.
                self.task_ids[span.span_id] = digest([digest(exported), 1])
        elif kind == "tool" or (kind == "span" and has_keys(output, "tool_call_id")):
            span.attributes = (
                stated(tool_attributes(observation.get("name"), output)) | span.attributes
            )
        elif kind == "agent" and "langgraph_node" not in metadata:
            named = {"gen_ai.operation.name": "invoke_agent", "agent.name": observation.get("name")}
            span.attributes = stated(named) | span.attributes
        self.keep(record, span)
        return ()


def _plain(fields: Fields) -> Fields:
    """The API writes `traceId`, and exports to storage `trace_id`."""
    return {snake_case(key): value for key, value in fields.items()}


def _parsed(value: Any) -> Any:
    """Inputs, outputs and metadata are often JSON text, some of it encoded twice."""
    with suppress(ValueError):
        while isinstance(value, str) and value.startswith(("{", "[", '"')):
            value = parse_json(value)
    return value


def _span(observation: Fields, trace: Fields, metadata: Fields) -> Span:
    """What reached Langfuse over OTLP still has its attributes, in its metadata."""
    parent_id = span_id(observation.get("parent_observation_id"))
    trace_name = trace.get("name") or observation.get("trace_name")
    labels = {
        "session.id": trace.get("session_id") or observation.get("session_id"),
        "user.id": trace.get("user_id") or observation.get("user_id"),
        "sidecar.release": trace.get("release") or observation.get("release"),
        "agent.name": trace_name,
    }
    start = nanoseconds(observation, "start_time")
    span = Span(
        span_id(name_at({"trace_id": trace.get("id")} | stated(observation), "trace_id")),
        span_id(name_at(observation, "id")),
        parent_id,
        start,
        nanoseconds(observation, "end_time") if observation.get("end_time") else start,
        stated({"gen_ai.agent.name": graph_agent(metadata)})
        | as_dict(_parsed(metadata.get("attributes"))),
        as_dict(_parsed(metadata.get("resourceAttributes"))) | stated(labels),
    )
    error = as_name(observation.get("status_message")) or ""
    if word(observation.get("level")) == "error" and not is_graph_signal(error):
        span.error = error
    return span


def _call_attributes(observation: Fields, span: Span, output: Any) -> Fields:
    usage = as_dict(_parsed(observation.get("usage_details") or observation.get("usage")))
    # Cached and other special tokens have keys of their own, and are left out of `input`.
    read = [count for key, count in usage.items() if "input" in key]
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.response.model": observation.get("model") or observation.get("provided_model_name"),
        "gen_ai.usage.input_tokens": token_sum(*read),
        "gen_ai.usage.output_tokens": token_sum(*(n for k, n in usage.items() if "output" in k)),
    }
    if any(key.startswith(_OWN_MESSAGES) for key in span.attributes):
        return attributes
    asked = request_attributes(_parsed(observation.get("input")))
    # A reply in JSON mode is text, though it parses.
    is_text = isinstance(observation.get("output"), str) and not _holds_reply(output)
    return attributes | asked | reply_attributes(observation["output"] if is_text else output)


def _holds_reply(output: Any) -> bool:
    first = output[0] if isinstance(output, list) and output else output
    return bool(
        as_dict(first).keys() & {"role", "choices", "candidates", "object", "call_id", "lc"}
    )


def _is_observation(value: Any) -> bool:
    is_timed = has_keys(value, "traceId", "startTime") or has_keys(value, "trace_id", "start_time")
    return is_timed and "id" in value and word(value.get("type")) in _KINDS


def _matches(value: Any) -> bool:
    trace = as_dict(as_dict(value).get("trace")) or as_dict(value)
    is_trace = has_keys(trace, "id", "timestamp") and (
        "observations" in value or has_keys(trace, "bookmarked", "public")
    )
    return _is_observation(value) or is_trace


FORMAT = Format(_matches, _Observations, sign=r'"parent(?:ObservationId|_observation_id)"\s*:')
