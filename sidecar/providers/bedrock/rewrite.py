"""Takes tool calls out of replies of Converse."""

import json
from collections.abc import Sequence
from typing import Any

from sidecar.parsing import as_count, as_dict
from sidecar.providers.bedrock.read import is_hosted, joined_block
from sidecar.providers.block_rewriting import Block, BlockRewriter
from sidecar.providers.rewriting import Proposed, objects, proposed, replaced
from sidecar.providers.sse import Json

_START, _DELTA, _STOP = _OF_BLOCKS = ("contentBlockStart", "contentBlockDelta", "contentBlockStop")
_INDEX = "contentBlockIndex"
_NO_USAGE = {
    "usage": {"inputTokens": 0, "outputTokens": 0, "totalTokens": 0},
    "metrics": {"latencyMs": 0},
}


def _is_call(block: Json) -> bool:
    return "toolUse" in block and not is_hosted(block["toolUse"])


def _read(block: Json) -> Proposed:
    use = as_dict(block["toolUse"])
    return proposed(use.get("name"), use.get("input"), use.get("toolUseId"))


def _start(event: Json) -> Json:
    return as_dict(as_dict(event.get(_START)).get("start"))


def _delta(event: Json) -> Json:
    return as_dict(as_dict(event.get(_DELTA)).get("delta"))


def _with_stop_reason(fields: Json, keep: Sequence[bool]) -> Json:
    is_over = fields.get("stopReason") == "tool_use" and not any(keep)
    return fields | {"stopReason": "end_turn"} if is_over else fields


class ConverseRewriter(BlockRewriter):
    def calls_in_body(self, body: Any) -> list[Proposed]:
        return [*map(_read, filter(_is_call, objects(body["output"]["message"]["content"])))]

    def rewrite_body(self, body: Any, keep: Sequence[bool], notice: str) -> Any:
        message = body["output"]["message"]
        blocks = message["content"]
        content = replaced(blocks, [*map(_is_call, blocks)], keep, {"text": notice})
        output = {"message": message | {"content": content}}
        return _with_stop_reason(body, keep) | {"output": output}

    def notice_body(self, notice: str) -> Json:
        message = {"role": "assistant", "content": [{"text": notice}]}
        return {"output": {"message": message}, "stopReason": "end_turn", **_NO_USAGE}

    def notice_events(self, notice: str) -> list[Json]:
        has_begun = any("messageStart" in event for event in self.passed)
        return [
            *([] if has_begun else [{"messageStart": {"role": "assistant"}}]),
            *self.numbered([self.text_block(notice)], self.next_index()),
            {"messageStop": {"stopReason": "end_turn"}},
            {"metadata": _NO_USAGE},
        ]

    def index_of(self, event: Json) -> int | None:
        parts = (as_dict(event[kind]) for kind in _OF_BLOCKS if kind in event)
        return as_count(next(parts, {}).get(_INDEX))

    def with_index(self, event: Json, index: int) -> Json:
        return {
            kind: part | {_INDEX: index} if kind in _OF_BLOCKS else part
            for kind, part in event.items()
        }

    def opens_call(self, event: Json) -> bool:
        return _is_call(_start(event))

    def opens_hosted_call(self, event: Json) -> bool:
        return is_hosted(_start(event).get("toolUse"))

    def is_argument_piece(self, event: Json) -> bool:
        return "toolUse" in _delta(event)

    def read_call(self, block: Block) -> Proposed:
        pieces = [_start(block[0]), *map(_delta, block)]
        return _read(joined_block(pieces)) if _STOP in block[-1] else None

    def call_block(self, opening: Json, arguments: Json) -> Block:
        use = {key: _start(opening)["toolUse"].get(key) for key in ("toolUseId", "name")}
        delta = {"toolUse": {"input": json.dumps(arguments)}}
        return [{_START: {"start": {"toolUse": use}}}, {_DELTA: {"delta": delta}}, {_STOP: {}}]

    def text_block(self, text: str) -> Block:
        return [{_DELTA: {"delta": {"text": text}}}, {_STOP: {}}]

    def closing(self, event: Json, keep: Sequence[bool], notice: str) -> Json:
        if "messageStop" not in event:
            return event
        return event | {"messageStop": _with_stop_reason(event["messageStop"], keep)}
