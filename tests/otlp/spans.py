"""Writes scripted agents' runs as OTLP requests."""

import json
from dataclasses import dataclass, field
from itertools import count

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord, LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import Span, TracesData

from tests.support.upstream import completion, say, use

START = 1_790_000_000 * 10**9
DENIED = "PermissionError: [Errno 13] Permission denied: 'menu.txt'"
GAVE_UP = "I couldn't save the menu: permission was denied."
TOOLS = [
    {"type": "function", "function": {"name": name, "description": name, "parameters": {}}}
    for name in ("open_menu", "save_menu")
]
_numbers = count(1)


def new_id(size):
    return next(_numbers).to_bytes(size)


def any_value(value):
    if isinstance(value, dict):
        return AnyValue(kvlist_value={"values": pairs(value)})
    if isinstance(value, list):
        return AnyValue(array_value={"values": [any_value(item) for item in value]})
    kinds = {str: "string_value", int: "int_value", bool: "bool_value", bytes: "bytes_value"}
    return AnyValue() if value is None else AnyValue(**{kinds[type(value)]: value})


def pairs(attributes):
    return [KeyValue(key=key, value=any_value(value)) for key, value in attributes.items()]


def request(records, scope="scripted", resource=None):
    """Spans, or log records."""
    head = {"resource": {"attributes": pairs(resource or {"service.name": "cafe"})}}
    if records and isinstance(records[0], LogRecord):
        scoped = [{"scope": {"name": scope}, "log_records": records}]
        return LogsData(resource_logs=[head | {"scope_logs": scoped}]).SerializeToString()
    scoped = [{"scope": {"name": scope}, "spans": records}]
    return TracesData(resource_spans=[head | {"scope_spans": scoped}]).SerializeToString()


def result(reply, text):
    return {"role": "tool", "tool_call_id": reply["tool_calls"][0].get("id"), "content": text}


def blocked_messages(call_id=None, outcome=DENIED, ask="Add soup to the menu."):
    """Three calls: the agent opens a file, fails to save it, and says so."""
    opening = use("open_menu", call_id or f"call_{new_id(10).hex()}")
    saving = use("save_menu", call_id or f"call_{new_id(10).hex()}", dish="soup")
    return [
        {"role": "system", "content": "You keep a cafe's menu."},
        {"role": "user", "content": ask},
        opening,
        result(opening, "tea, scones"),
        saving,
        result(saving, outcome),
        say(GAVE_UP),
    ]


def with_parts(message):
    if message["role"] == "tool":
        part = {"type": "tool_call_response", "id": message["tool_call_id"]}
        return {"role": "tool", "parts": [part | {"response": message["content"]}]}
    parts = [{"type": "text", "content": message["content"]}] if message["content"] else []
    for call in message.get("tool_calls", ()):
        parts.append({"type": "tool_call", "id": call.get("id"), **call["function"]})
    return {"role": message["role"], "parts": parts}


def reason(reply):
    return "tool_calls" if reply.get("tool_calls") else "stop"


def no_content(history, reply):
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.response.model": "served-model",
        "gen_ai.response.finish_reasons": [reason(reply)],
        "gen_ai.usage.input_tokens": 100 * len(history),
        "gen_ai.usage.cache_read.input_tokens": 64,
    }


def genai(history, reply):
    return no_content(history, reply) | {
        "gen_ai.input.messages": json.dumps([with_parts(each) for each in history]),
        "gen_ai.output.messages": json.dumps([with_parts(reply)]),
        "gen_ai.tool.definitions": json.dumps(TOOLS),
    }


def flattened(prefix, value):
    if isinstance(value, list):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return {} if value is None else {prefix: value}
    return {k: v for key in value for k, v in flattened(f"{prefix}.{key}", value[key]).items()}


def openinference(history, reply):
    def spelled(message):
        calls = [{"tool_call": call} for call in message.get("tool_calls", ())]
        return {"message": message | {"tool_calls": calls}}

    return {
        "openinference.span.kind": "LLM",
        "llm.model_name": "served-model",
        "llm.token_count.prompt": 100 * len(history),
        **flattened("llm.input_messages", [spelled(each) for each in history]),
        **flattened("llm.output_messages", [spelled(reply)]),
        **flattened("llm.tools", [{"tool.json_schema": json.dumps(tool)} for tool in TOOLS]),
    }


def openllmetry(history, reply):
    def spelled(message):
        calls = [{"id": call["id"]} | call["function"] for call in message.get("tool_calls", ())]
        return message | {"tool_calls": calls}

    return {
        "llm.request.type": "chat",
        "gen_ai.response.model": "served-model",
        "gen_ai.usage.prompt_tokens": 100 * len(history),
        **flattened("gen_ai.prompt", [spelled(each) for each in history]),
        **flattened("gen_ai.completion", [spelled(reply) | {"finish_reason": reason(reply)}]),
        **flattened("llm.request.functions", [{"name": t["function"]["name"]} for t in TOOLS]),
    }


def bodies_only(history, reply):
    return {
        "openinference.span.kind": "LLM",
        "input.value": json.dumps({"messages": history, "tools": TOOLS}),
        "output.value": json.dumps(completion(reply, 100 * len(history))),
    }


def each_call(messages):
    return [(messages[:at], m) for at, m in enumerate(messages) if m["role"] == "assistant"]


@dataclass
class Run:
    """One trace, or with `rootless` a trace for each span. A span lasts a second."""

    rootless: bool = False
    trace: bytes = field(default_factory=lambda: new_id(16))
    root: bytes = field(default_factory=lambda: new_id(8))

    def span(self, attributes, *, parent=None, error=None, span_id=None, around=()):
        start = START + next(_numbers) * 10**9
        return Span(
            trace_id=new_id(16) if self.rootless else self.trace,
            span_id=span_id or new_id(8),
            parent_span_id=parent or (b"" if self.rootless or span_id == self.root else self.root),
            start_time_unix_nano=around[0].start_time_unix_nano - 1 if around else start,
            end_time_unix_nano=around[-1].end_time_unix_nano + 1 if around else start + 10**9,
            attributes=pairs(attributes),
            status={} if error is None else {"code": 2, "message": error},
        )

    def calls(self, messages, convention=genai, **options):
        return [self.span(convention(*call), **options) for call in each_call(messages)]

    def tool(self, reply, **options):
        call = reply["tool_calls"][0]
        names = {"gen_ai.tool.name": call["function"]["name"], "gen_ai.tool.call.id": call["id"]}
        return self.span({"gen_ai.operation.name": "execute_tool"} | names, **options)


def message_logs(span, history, reply):
    """The older conventions: a log record for each message."""
    bodies = [(f"gen_ai.{m['role']}.message", m | {"id": m.get("tool_call_id")}) for m in history]
    bodies.append(("gen_ai.choice", {"index": 0, "finish_reason": reason(reply), "message": reply}))
    return [
        LogRecord(
            trace_id=span.trace_id,
            span_id=span.span_id,
            observed_time_unix_nano=span.start_time_unix_nano + order,
            event_name=name,
            body=any_value(body),
        )
        for order, (name, body) in enumerate(bodies)
    ]
