"""Takes tool calls out of replies of Anthropic Messages."""

import json
from collections.abc import Sequence
from typing import Any

from sidecar.parsing import as_dict
from sidecar.providers.rewriting import Proposed, Rewriter, objects, proposed, replaced
from sidecar.providers.sse import Json


def _is_call(block: object) -> bool:
    return as_dict(block).get("type") == "tool_use"


def _stop(reason: object, keep: Sequence[bool]) -> object:
    return "end_turn" if reason == "tool_use" and not any(keep) else reason


def _block_events(block: Json, delta: Json) -> list[Json]:
    return [
        {"type": "content_block_start", "content_block": block},
        {"type": "content_block_delta", "delta": delta},
        {"type": "content_block_stop"},
    ]


def _text_events(text: str) -> list[Json]:
    return _block_events({"type": "text", "text": ""}, {"type": "text_delta", "text": text})


class AnthropicRewriter(Rewriter):
    def may_pass(self, event: Json) -> bool:
        opening = objects(as_dict(event.get("message")).get("content"))
        return not any(map(_is_call, [event.get("content_block"), *opening]))

    def calls_in_body(self, body: Any) -> list[Proposed]:
        calls = filter(_is_call, objects(body["content"]))
        return [proposed(call.get("name"), call.get("input"), call.get("id")) for call in calls]

    def rewrite_body(self, body: Any, keep: Sequence[bool], notice: str) -> Any:
        blocks, said = body["content"], {"type": "text", "text": notice}
        content = replaced(blocks, [*map(_is_call, blocks)], keep, said)
        return body | {"content": content, "stop_reason": _stop(body.get("stop_reason"), keep)}

    def notice_body(self, notice: str) -> Json:
        return {
            "id": "msg_guard",
            "type": "message",
            "role": "assistant",
            "model": "",
            "content": [{"type": "text", "text": notice}],
            "stop_reason": "end_turn",
            "usage": {"input_tokens": 0, "output_tokens": 0},
        }

    def calls_in_events(self, held: list[Json]) -> list[Proposed]:
        self._blocks: list[Json] = []
        self._before: list[Json] = []
        self._after: list[Json] = []
        at: dict[object, Json] = {}
        for event in held:
            if event.get("type") == "message_start":
                # A call that the provider's own code makes comes whole, with the opening.
                message = event["message"]
                self._before.append(event | {"message": message | {"content": []}})
                for block in objects(message.get("content")):
                    start = {"type": "content_block_start", "content_block": block}
                    self._blocks.append({"events": [start, {"type": "content_block_stop"}]})
            elif "content_block" in event:
                at[event.get("index")] = {"events": [event]}
                self._blocks.append(at[event.get("index")])
            elif "index" not in event:
                self._after.append(event)
            elif event["index"] in at:
                at[event["index"]]["events"].append(event)
            elif event["index"] < self._started():
                self._before.append(event)
        for block in self._blocks:
            start = block["events"][0]["content_block"]
            if _is_call(start):
                pieces = (as_dict(e.get("delta")).get("partial_json", "") for e in block["events"])
                arguments = "".join(pieces) or start.get("input")
                is_whole = block["events"][-1].get("type") == "content_block_stop"
                call = proposed(start.get("name"), arguments, start.get("id")) if is_whole else None
                delta = {
                    "type": "input_json_delta",
                    "partial_json": json.dumps(call and call.arguments),
                }
                block |= {"call": call, "events": _block_events(start | {"input": {}}, delta)}
        return [block["call"] for block in self._blocks if "call" in block]

    def rewrite_events(self, keep: Sequence[bool], notice: str) -> list[Json]:
        said = {"events": _text_events(notice)} if notice else None
        blocks = replaced(self._blocks, ["call" in block for block in self._blocks], keep, said)
        events = list(self._before)
        for index, block in enumerate(blocks, self._started()):
            events += [event | {"index": index} for event in block["events"]]
        for event in events + self._after:
            for part in (as_dict(event.get("delta")), as_dict(event.get("message"))):
                if part.get("stop_reason"):
                    part["stop_reason"] = _stop(part["stop_reason"], keep)
        return events + self._after

    def notice_events(self, notice: str) -> list[Json]:
        events: list[Json] = []
        if not any(event.get("type") == "message_start" for event in self.passed):
            events.append(
                {"type": "message_start", "message": self.notice_body("") | {"content": []}}
            )
        events += [event | {"index": self._started()} for event in _text_events(notice)]
        closing = {"delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 0}}
        return [*events, {"type": "message_delta", **closing}, {"type": "message_stop"}]

    def _started(self) -> int:
        return sum("content_block" in event for event in self.passed)
