"""Phoenix's spans: as its API lists them, or as the rows of `get_spans_dataframe`."""

from collections.abc import Iterable, Iterator
from typing import Any

from sidecar.capture.files.base import Format, LoggedConversation, Record, has_keys
from sidecar.capture.files.fields import Fields
from sidecar.capture.files.spans import SpanReader, nanoseconds, span_id, stated
from sidecar.capture.files.traced_calls import graph_agent, tool_attributes
from sidecar.capture.otlp.wire import Span
from sidecar.parsing import as_dict, as_dicts
from sidecar.providers.base import tool_arguments

_KINDS = "LLM|TOOL|AGENT|CHAIN|RETRIEVER|RERANKER|EMBEDDING|GUARDRAIL|EVALUATOR|PROMPT|UNKNOWN"
_WHOLE_VALUES = ("gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.tool.definitions")


class _Spans(SpanReader):
    def add(self, record: Record) -> Iterable[LoggedConversation]:
        from sidecar.capture.otlp.wire_json import decode_saved  # It imports this package.

        row = record.value
        ids = as_dict(row.get("context")) or _columns(row, "context.") or row
        attributes = dict(_flattened(as_dict(row.get("attributes")) | _columns(row, "attributes.")))
        if row["span_kind"] != "UNKNOWN":
            attributes.setdefault("openinference.span.kind", row["span_kind"])
        attributes = stated(_langchain_attributes(attributes)) | attributes
        ids = {key: span_id(ids.get(key)) for key in ("trace_id", "span_id")}
        if not all(ids.values()):
            raise ValueError("the span must have a `context.trace_id` and a `context.span_id`")
        parent = span_id(row.get("parent_id") or row.get("parent_span_id"))
        nanoseconds(row, "start_time")
        for span in decode_saved(
            row | {"context": ids, "parent_span_id": parent, "attributes": attributes}
        ):
            if isinstance(span, Span):
                self.keep(record, span)
        return ()


def _langchain_attributes(attributes: Fields) -> Fields:
    """The agent's name and a tool's handled error, where LangChain's spans hold them."""
    named = {"gen_ai.agent.name": graph_agent(_columns(attributes, "metadata."))}
    if attributes.get("openinference.span.kind") != "TOOL":
        return named
    message = tool_arguments(attributes.get("output.value")).get("data")
    return named | (tool_attributes(None, message) if has_keys(message, "tool_call_id") else {})


def _columns(row: Fields, prefix: str) -> Fields:
    return {key.removeprefix(prefix): item for key, item in row.items() if key.startswith(prefix)}


def _flattened(fields: Fields, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Phoenix nests what the conventions write as `llm.input_messages.0.message.role`."""
    for name, value in fields.items():
        key = prefix + name
        if key in _WHOLE_VALUES or not (isinstance(value, dict) or as_dicts(value)):
            yield from [] if value is None else [(key, value)]
        elif isinstance(value, dict):
            yield from _flattened(value, f"{key}.")
        else:
            yield from _flattened({str(at): item for at, item in enumerate(value)}, f"{key}.")


def _matches(value: Any) -> bool:
    return has_keys(value, "span_kind") and value["span_kind"] in _KINDS.split("|")


FORMAT = Format(_matches, _Spans, sign=rf'"span_kind"\s*:\s*"(?:{_KINDS})"')
