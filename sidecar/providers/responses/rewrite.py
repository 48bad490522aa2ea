"""Takes tool calls out of replies of OpenAI Responses."""

import secrets
from collections.abc import Sequence
from itertools import compress
from typing import Any

from sidecar.parsing import as_dict
from sidecar.providers.responses.follow_up import NOTICE_ID, result_item
from sidecar.providers.responses.read import read_items
from sidecar.providers.rewriting import Proposed, Rewriter, objects, proposed, replaced
from sidecar.providers.sse import Json
from sidecar.transcript import ToolCall

_LAST = ("response.completed", "response.incomplete", "response.failed")
_OF_CALLS = ("function_call", "custom_tool_call", "shell_call", "apply_patch_call")


def _is_call(item: object) -> bool:
    """One that the agent may have to run. The provider's own tools have already run."""
    fields = as_dict(item)
    may_be = str(fields.get("type")).endswith(("_call", "mcp_approval_request"))
    is_hosted = fields.get("execution") == "server"
    return may_be and not is_hosted and bool(read_items([fields])[-1].tool_calls)


def _are_calls(items: list[Json]) -> list[bool]:
    """A call whose output is in the same reply has run at the provider, as a hosted shell's has."""
    outputs = (item for item in items if str(item.get("type")).endswith("_call_output"))
    answered = {(item["type"], str(item["call_id"])) for item in outputs if item.get("call_id")}
    return [
        _is_call(item) and (f"{item['type']}_output", str(item.get("call_id"))) not in answered
        for item in items
    ]


def _read(item: Json) -> Proposed:
    if item.get("type") == "function_call":
        return proposed(item.get("name"), item.get("arguments"), item.get("call_id"))
    return read_items([item])[-1].tool_calls[0]


def _message(text: str) -> Json:
    part = {"type": "output_text", "text": text, "annotations": []}
    head = {"type": "message", "id": NOTICE_ID + secrets.token_hex(18), "role": "assistant"}
    return head | {"status": "completed", "content": [part]}


def _item_events(item: Json) -> list[Json]:
    opening, middle = item, list[Json]()
    if item.get("type") == "function_call":
        opening, text = item | {"arguments": "", "status": "in_progress"}, item.get("arguments")
        middle = [
            {"type": "response.function_call_arguments.delta", "delta": text},
            {
                "type": "response.function_call_arguments.done",
                "arguments": text,
                "name": item["name"],
            },
        ]
    elif item.get("type") == "message":
        opening = item | {"content": [], "status": "in_progress"}
        for index, part in enumerate(objects(item.get("content"))):
            at, text = {"content_index": index}, part.get("text")
            empty = part if text is None else part | {"text": ""}
            middle.append({"type": "response.content_part.added", **at, "part": empty})
            if text is not None:
                middle.append(
                    {"type": "response.output_text.delta", **at, "delta": text, "logprobs": []}
                )
                middle.append(
                    {"type": "response.output_text.done", **at, "text": text, "logprobs": []}
                )
            middle.append({"type": "response.content_part.done", **at, "part": part})
    return [
        {"type": "response.output_item.added", "item": opening},
        *(event | {"item_id": item.get("id")} for event in middle),
        {"type": "response.output_item.done", "item": item},
    ]


class ResponsesRewriter(Rewriter):
    def may_pass(self, event: Json) -> bool:
        kind = str(event.get("type"))
        items = [event.get("item"), *objects(as_dict(event.get("response")).get("output"))]
        is_piece = any(name in kind for name in _OF_CALLS)
        # The last event waits too, so that the history is known before the next request comes.
        return not (is_piece or kind in _LAST or any(map(_is_call, items)))

    def calls_in_body(self, body: Any) -> list[Proposed]:
        items = objects(body["output"])
        self._calls = [(item, _read(item)) for item in compress(items, _are_calls(items))]
        return [call for _, call in self._calls]

    def result_for(self, call: ToolCall, notice: str) -> Json:
        kind = next(item["type"] for item, each in self._calls if each is call)
        return result_item(kind, call.id, notice)

    def rewrite_body(self, body: Any, keep: Sequence[bool], notice: str) -> Any:
        items = body["output"]
        # Clients join a reply's texts with nothing between them.
        gap = "\n\n" * any(item.get("type") == "message" for item in items)
        said = _message(gap + notice) if notice else None
        return body | {"output": replaced(items, _are_calls(items), keep, said)}

    def notice_body(self, notice: str) -> Json:
        head = {"id": "resp_guard", "object": "response", "created_at": 0, "model": ""}
        return head | {"status": "completed", "output": [_message(notice)]}

    def calls_in_events(self, held: list[Json]) -> list[Proposed]:
        self._last = next((event for event in held if event.get("type") in _LAST), {})
        items = objects(self._last["response"].get("output")) or self._done(self.passed + held)
        self._response = self._last["response"] | {"output": items}
        first = next((i for i, item in enumerate(items) if _is_call(item)), len(items))
        self._first = min(first, self._started())
        self._late = [
            event
            for event in held
            if event.get("output_index", self._first) < self._first and self.may_pass(event)
        ]
        return self.calls_in_body(self._response)

    def rewrite_events(self, keep: Sequence[bool], notice: str) -> list[Json]:
        response = self.rewrite_body(self._response, keep, notice)
        return self._ending(self._late, response, self._first, self._last["type"])

    def notice_events(self, notice: str) -> list[Json]:
        ours = self.notice_body(notice)
        opened = next((event["response"] for event in self.passed if "response" in event), None)
        items = {e.get("output_index"): e["item"] for e in self.passed if "item" in e}
        output = [*items.values(), *ours["output"]]
        response = (opened or ours) | {"status": "completed", "output": output}
        created = {"type": "response.created", "response": ours | {"output": []}}
        return self._ending([] if opened else [created], response, len(items), _LAST[0])

    def _ending(self, events: list[Json], response: Json, first: int, kind: str) -> list[Json]:
        for index, item in enumerate(response["output"][first:], first):
            events += [event | {"output_index": index} for event in _item_events(item)]
        events.append({"type": kind, "response": response})
        return [e | {"sequence_number": n} for n, e in enumerate(events, len(self.passed))]

    def _started(self) -> int:
        return sum(event.get("type") == "response.output_item.added" for event in self.passed)

    def _done(self, events: list[Json]) -> list[Json]:
        return [e["item"] for e in events if e.get("type") == "response.output_item.done"]
