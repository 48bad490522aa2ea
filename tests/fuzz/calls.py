"""Fuzzes what reads live calls: `python -m tests.fuzz.calls TARGET -max_total_time=120`.

It needs atheris. The targets are `sse`, `providers`, `text` and `contract`.
"""

import json
import sys
import tempfile
from functools import cache
from pathlib import Path

from tests.fuzz.readers import places

_ODD_VALUES = [
    *(None, True, -1, 1e308, 2**70, "", "\ud83d", "{", "9" * 5000, "$.a[0].b", [], [[]], [{}], {}),
    *("user", "assistant", "model", "system", "tool", "message", "item_reference", "compaction"),
    *("mcp_call", "shell_call_output", "function_call", "server_tool_use", "tool_result", "error"),
    *("queued", "pause_turn", "response.failed", "input_json_delta", "web_search_tool_result"),
]
_ODD_KEYS = ("error", "type", "id", "role", "conversation", "previous_response_id", "partialArgs")


def check_sse(data):
    """Any bytes are a stream to every API, and the kind of line end changes nothing."""
    from sidecar.providers import PROVIDERS
    from sidecar.providers.sse import read_events

    events = list(read_events(data))
    if b"\r" not in data:
        assert list(read_events(data.replace(b"\n", b"\r\n"))) == events
    for provider in PROVIDERS:
        try:
            assert provider.read_stream(events).finish is not None
        except ValueError:
            continue


def well_formed_calls():
    """Two calls of one task in each API, with whole replies and with streamed ones."""
    from tests.support import apis
    from tests.support.upstream import chunks, say, use

    asked, hello = use("read", "call_0123456789abcdef", path="a file name"), {"role": "user"}
    said = {api: apis.BODIES[api](asked | {"content": "Reading."}) for api in apis.APIS}
    said["responses"]["id"] = "resp_1"
    answer = {"functionResponse": {"name": "read", "response": {"output": "ok"}}}
    results = {
        "chat": [asked, {"role": "tool", "tool_call_id": "call_0123456789abcdef", "content": "ok"}],
        "responses": [{"type": "function_call_output", "call_id": "c", "output": "ok"}],
        "anthropic": [said["anthropic"], hello | {"content": [{"type": "tool_result"}]}],
        "gemini": [said["gemini"]["candidates"][0]["content"], hello | {"parts": [answer]}],
    }
    for api, key in zip(apis.APIS, ("messages", "input", "messages", "contents"), strict=True):
        opening = [
            hello | ({"parts": [{"text": "Go."}]} if api == "gemini" else {"content": "Go."})
        ]
        first = {key: opening, "tools": [{"name": "read"}]}
        second = {key: opening + results[api]}
        if api == "responses":
            second = {key: results[api], "previous_response_id": "resp_1"}
        last = apis.BODIES[api](say("Done."))
        yield api, [first, said[api], second, last]
        if api == "chat":
            events = [json.loads(piece[6:]) for piece in list(chunks(asked))[:-1]]
        else:
            events = apis.EVENTS[api](said[api])
        yield api, [first, events, second, last]


def _edit(bodies, choices):
    for high, low, edit in zip(choices[0:30:3], choices[1:30:3], choices[2:30:3], strict=False):
        if found := [place for body in bodies for place in places(body)]:
            holder, key = found[(high * 256 + low) % len(found)]
            other, other_key = found[(edit * 7 + high) % len(found)]
            value = other[other_key] if edit < 80 else _ODD_VALUES[edit % len(_ODD_VALUES)]
            if edit < 24:
                del holder[key]
            else:
                is_added = high > 200 and isinstance(holder, dict)
                key = _ODD_KEYS[high % len(_ODD_KEYS)] if is_added else key
                holder[key] = json.loads(json.dumps(value))


def check_providers(data, wire):
    """A call is refused with ValueError while it is read, or else gives events."""
    from tests.providers.wire import read

    calls = list(well_formed_calls())
    api, bodies = json.loads(json.dumps(calls[data[0] % len(calls) if data else 0]))
    _edit(bodies, data[1:])
    for request, reply in zip(bodies[::2], bodies[1::2], strict=True):
        if isinstance(reply, list):
            reply = "".join(f"data: {json.dumps(event)}\n\n" for event in reply).encode()
        try:
            read(api, request, reply)
        except ValueError:
            continue
        for item in wire.send(api, request, reply).items:
            item.model_dump_json()
    wire.events.clear()


def check_text(data, wire):
    """Any dialogue can be tracked, and reads the same a second time. NUL parts its messages."""
    from sidecar.providers.chat import read_message
    from sidecar.task import FINISHING_TOOLS, normalised

    texts = data.decode(errors="replace").split("\0")[:9]
    roles = ["system", *["user", "assistant"] * 4]
    messages = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]
    steps = normalised([*map(read_message, messages)], FINISHING_TOOLS)
    assert normalised(steps, FINISHING_TOOLS) == steps
    for index in range(2, len(messages), 2):
        wire.chat(messages[:index], messages[index])
    wire.events.clear()


def check_contract(data):
    """Any reply has a contract or has none, and a contract survives being written as JSON."""
    from sidecar.signals.contract import contract_in, parse_contract

    if contract := parse_contract(data.decode(errors="replace")):
        assert json.loads(contract.model_dump_json()).keys() == dict(contract).keys()
        assert contract_in(contract.model_dump()) is not None


@cache
def seeds(target):
    from sidecar.signals.contract import CONTRACT_PROMPT
    from tests.providers.test_text_tools import REACT, STYLES, conversation
    from tests.support.apis import APIS, stream_bytes
    from tests.support.upstream import use

    if target == "sse":
        return [stream_bytes(api, use("read", path="a") | {"content": "é"}) for api in APIS]
    if target == "contract":
        report = {"phase": "done", "outstanding": ["a", {"b": 1}], "blockers": "none; c"}
        table = "| Blockers | none |\n|-|-|\n| **Remaining** | a, b |"
        return [
            text.encode() for text in (CONTRACT_PROMPT, f"```json\n{json.dumps(report)}", table)
        ]
    if target == "providers":
        return [bytes([number, 0, number, 200]) for number in range(8)]
    dialogues = [[message["content"] for message in conversation(style)] for style in STYLES]
    pad = "Question: q\nThought: t\nAction: a\nAction Input: b\nObservation: c\nThought:"
    dialogues += [[REACT, pad, "Final Answer: d"], [REACT, "q", pad, "", "Done."]]
    return ["\0".join(dialogue).encode() for dialogue in dialogues]


def main():
    import atheris

    with atheris.instrument_imports(
        include=["sidecar.capture", "sidecar.steps", "sidecar.signals.contract"]
    ):
        from tests.providers.wire import Wire

    target = sys.argv.pop(1)
    with tempfile.TemporaryDirectory() as corpus, tempfile.TemporaryDirectory() as folder:
        wire = Wire(Path(folder))
        checks = {
            "sse": check_sse,
            "contract": check_contract,
            "providers": lambda data: check_providers(data, wire),
            "text": lambda data: check_text(data, wire),
        }
        for number, seed in enumerate(seeds(target)):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([*sys.argv, corpus], checks[target])
        atheris.Fuzz()


if __name__ == "__main__":
    main()
