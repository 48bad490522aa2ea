"""The inputs. Each is as large as the limit on bytes allows, or just within a limit on cost."""

import gzip
import json
import zlib

import brotli

from sidecar.capture.files.archives import zstd
from sidecar.parsing import MAX_CALL_VALUES, MAX_VALUES

SIZE = 57 << 20
CHAT = "/v1/chat/completions"
HELLO = b'{"model":"m","messages":[{"role":"user","content":"Hello"}]}'

PACKERS = {
    "gzip": lambda data: gzip.compress(data, 1),
    "deflate": lambda data: zlib.compress(data, 1),
    "br": lambda data: brotli.compress(data, quality=1),
    "zstd": zstd.compress,
}


def filled(item, count=None):
    """A JSON list of one item, over and over."""
    return b"[" + (item + b",") * (count or SIZE // (len(item) + 1)) + item + b"]"


def deepest(values):
    """The most memory for so many values."""
    return filled(b"[" * 50 + b"]" * 50, values // 52)


def request(messages=b'[{"role":"user","content":"Hello"}]', extra=b"0"):
    return b'{"model":"m","messages":%s,"extra":%s}' % (messages, extra)


def reply(message):
    return json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()


def tool_calls(count, arguments="{}"):
    function = {"name": "read", "arguments": arguments}
    calls = [{"id": f"c{n}", "type": "function", "function": function} for n in range(count)]
    return {"role": "assistant", "tool_calls": calls}


def field(number, payload):
    """A protobuf field of the kind that states its length."""
    length, written = len(payload), bytearray([number << 3 | 2])
    while length > 0x7F:
        written.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*written, length]) + payload


def spans(fields):
    return field(1, field(2, fields))


def one_span(fields):
    return spans(field(2, field(1, b"t" * 16) + field(2, b"s" * 8) + fields))


def empty_blocks():
    return gzip.compress(b"")[:10] + b"\0\0\0\xff\xff" * (SIZE // 5)


def _nested_arguments():
    message = tool_calls(14, '{"a":%s}' % filled(b"[]", 1_300_000).decode())  # noqa: UP031
    return request(json.dumps([message]).encode())


REQUESTS = {
    "empty lists": lambda: request(extra=filled(b"[]")),
    "lists within arguments": _nested_arguments,
    "lists, within the limit": lambda: request(extra=deepest(MAX_CALL_VALUES)),
    "lists and a stray byte": lambda: request(extra=b'[%s,"\xff"]' % deepest(MAX_CALL_VALUES)),
    "empty messages": lambda: request(filled(b"{}", MAX_CALL_VALUES // 2 - 99)),
    "short messages": lambda: request(filled(b'{"role":"user","content":"a"}', 390_000)),
    "one long message": lambda: request(b'[{"role":"user","content":"%s"}]' % (b"a b. " * 10**7)),
}
PACKED = {
    "empty gzip members": lambda: ("gzip", gzip.compress(b"") * (SIZE // 20)),
    "short gzip members": lambda: ("gzip", gzip.compress(b" " * 20) * (SIZE // 30)),
    "empty deflate blocks": lambda: ("gzip, gzip", gzip.compress(empty_blocks(), 1)),
    "empty zstd frames": lambda: ("zstd", zstd.compress(b"") * (SIZE // 9)),
}
REPLIES = {
    "empty lists": lambda: b'{"choices":%s}' % filled(b"[]"),
    "many tool calls": lambda: reply(tool_calls(150_000)),
    "one long text": lambda: reply({"role": "assistant", "content": "I did it. " * 5_000_000}),
}
STREAMS = {
    "empty lines": lambda: b"\n" * SIZE,
    "empty events": lambda: b"data:{}\n\n" * (SIZE // 9),
    "empty events, within the limit": lambda: b"data:{}\n\n" * 499_000,
    "lists in many events": lambda: b'data:{"a":%s}\n\n' % deepest(100_000) * 290,
}
OTLP_JSON = {
    "empty lists": lambda: b'{"resourceSpans":%s}' % filled(b"[]"),
    "lists, within the limit": lambda: b'{"other":%s}' % deepest(MAX_VALUES),
}
OTLP_PROTOBUF = {
    "empty spans": lambda: spans(field(2, b"") * (SIZE // 2)),
    "empty spans, within the limit": lambda: spans(field(2, b"") * 1_990_000),
    "empty attributes": lambda: one_span(field(9, b"") * (SIZE // 2)),
    "empty events, within the limit": lambda: one_span(field(11, b"") * 1_990_000),
    "lists within an attribute": lambda: one_span(
        field(9, field(1, b"gen_ai.input.messages") + field(2, field(1, filled(b"[]"))))
    ),
}
_TASK = b'{"type":"task","transcript":{"steps":%s}}'
OBSERVATIONS = {
    "empty lists": lambda: filled(b"[]"),
    "lists, within the limit": lambda: _TASK % deepest(MAX_CALL_VALUES // 2),
    "empty steps, within the limit": lambda: _TASK % filled(b"{}", MAX_CALL_VALUES // 2 - 99),
}
_CONVERSATION = b'{"messages":[{"role":"user","content":"Hi"},{"role":"assistant","content":"Hi"}]'
LOGS = {
    "empty lists": lambda: _CONVERSATION + b',"extra":%s}\n' % filled(b"[]"),
    "lists, within the limit": lambda: _CONVERSATION + b',"extra":%s}\n' % deepest(MAX_VALUES),
    "empty records": lambda: _CONVERSATION + b"}\n" + b"[]\n" * (SIZE // 3),
    "empty lines": lambda: _CONVERSATION + b"}" + b"\n" * SIZE,
    "empty messages": lambda: b'{"messages":%s}' % filled(b'{"role":"user"}', 1_900_000),
}
SAVED_SPANS = {f"{name}, in protobuf": OTLP_PROTOBUF[name] for name in list(OTLP_PROTOBUF)[:2]}
_RECORD = b'{"id":"a","type":"task_stop","version":1,"kind":"note","owner_id":"a","body":%s}'
RECORDS = {
    "empty lists": lambda: _RECORD % (b'{"findings":%s}' % filled(b"[]")),
    "lists, within the limit": lambda: _RECORD % (b'{"a":%s}' % deepest(MAX_CALL_VALUES)),
}
