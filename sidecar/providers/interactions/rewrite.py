"""Takes tool calls out of replies of Gemini's Interactions."""

import json
from collections.abc import Sequence
from typing import Any

from sidecar.parsing import as_count, as_dict
from sidecar.providers import sse
from sidecar.providers.block_rewriting import Block, BlockRewriter
from sidecar.providers.interactions.read import input_steps, joined_step
from sidecar.providers.rewriting import Proposed, UncheckableError, objects, proposed, replaced
from sidecar.providers.sse import DONE, Json
from sidecar.transcript import ToolCall

_LAST = "interaction.completed"


def write_event(event: Json) -> bytes:
    if event is DONE:
        return b"event: done\n" + sse.write_event(DONE, is_named=False)
    fields = {key: value for key, value in event.items() if key != "type"}
    return sse.write_event(fields, is_named=True, name_key="event_type")


def add_tool_results(request: Json, results: list[Json]) -> Json:
    return request | {"input": results + input_steps(request.get("input"))}


def _are_calls(steps: list[Json]) -> list[bool]:
    """For each step, whether the agent would run it. One with its result here has already run."""
    answered = {str(s.get("call_id")) for s in steps if s.get("type") == "function_result"}
    return [
        step.get("type") == "function_call" and not (step.get("id") and step["id"] in answered)
        for step in steps
    ]


def _read(step: Json) -> Proposed:
    return proposed(step.get("name"), step.get("arguments"), step.get("id"))


def _text_step(text: str) -> Json:
    return {"type": "model_output", "content": [{"type": "text", "text": text}]}


def _step(event: Json) -> Json:
    return as_dict(event.get("step"))


def _block(step: Json, delta: Json) -> Block:
    return [
        {"event_type": "step.start", "step": step},
        {"event_type": "step.delta", "delta": delta},
        {"event_type": "step.stop"},
    ]


def _with_status(fields: Json, keep: Sequence[bool]) -> Json:
    is_over = fields.get("status") == "requires_action" and bool(keep) and not any(keep)
    return fields | {"status": "completed"} if is_over else fields


class InteractionsRewriter(BlockRewriter):
    def calls_in_body(self, body: Any) -> list[Proposed]:
        if "status" not in body or "outputs" in body:
            raise UncheckableError("the reply isn't in the API's format")
        steps = objects(body.get("steps"))
        return [_read(s) for s, is_call in zip(steps, _are_calls(steps), strict=True) if is_call]

    def rewrite_body(self, body: Any, keep: Sequence[bool], notice: str) -> Any:
        steps = body["steps"]
        # Clients join a reply's texts with nothing between them.
        gap = "\n\n" * any(step.get("type") == "model_output" for step in steps)
        said = _text_step(gap + notice) if notice else None
        return _with_status(body, keep) | {"steps": replaced(steps, _are_calls(steps), keep, said)}

    def notice_body(self, notice: str) -> Json:
        head = {"id": "interaction_guard", "object": "interaction", "status": "completed"}
        return head | {"steps": [_text_step(notice)]}

    def result_for(self, call: ToolCall, notice: str) -> Json:
        named = {"type": "function_result", "call_id": call.id, "name": call.name}
        return named | {"result": notice, "is_error": True}

    def may_pass(self, event: Json) -> bool:
        # The last event waits too, so that the history is known before the next request comes.
        lists_steps = bool(as_dict(event.get("interaction")).get("steps"))
        return event.get("event_type") != _LAST and not lists_steps and super().may_pass(event)

    def calls_in_events(self, held: list[Json]) -> list[Proposed]:
        calls = super().calls_in_events(held)
        for event in held:
            interaction = as_dict(event.get("interaction"))
            if interaction.get("steps") and self.calls_in_body(interaction) != calls:
                raise UncheckableError("the stream and its summary list different tool calls")
        return calls

    def notice_events(self, notice: str) -> list[Json]:
        opened = next((e["interaction"] for e in self.passed if "interaction" in e), None)
        interaction = opened or {"id": self.notice_body("")["id"], "status": "in_progress"}
        created = {"event_type": "interaction.created", "interaction": interaction}
        return [
            *([] if opened else [created]),
            *self.numbered([self.text_block(notice)], self.next_index()),
            {"event_type": _LAST, "interaction": interaction | {"status": "completed"}},
            DONE,
        ]

    def index_of(self, event: Json) -> int | None:
        return as_count(event.get("index"))

    def with_index(self, event: Json, index: int) -> Json:
        return event | {"index": index}

    def opens_call(self, event: Json) -> bool:
        return "function_call" in (
            _step(event).get("type"),
            as_dict(event.get("delta")).get("type"),
        )

    def opens_hosted_call(self, event: Json) -> bool:
        return str(_step(event).get("type")).endswith("_call") and not self.opens_call(event)

    def is_argument_piece(self, event: Json) -> bool:
        return as_dict(event.get("delta")).get("type") == "arguments_delta"

    def holds_call(self, block: Block, held: list[Json]) -> bool:
        opening = _step(block[0])
        if opening.get("type") == "function_call" and not any(map(self.opens_call, block[1:])):
            return _are_calls([opening, *map(_step, held)])[0]
        return super().holds_call(block, held)

    def read_call(self, block: Block) -> Proposed:
        is_whole = _step(block[0]) and block[-1].get("event_type") == "step.stop"
        return _read(joined_step(block)) if is_whole else None

    def call_block(self, opening: Json, arguments: Json) -> Block:
        # As it came: a client reads arguments either from the start or from the deltas.
        if _step(opening).get("arguments") == arguments:
            return [opening, {"event_type": "step.stop"}]
        delta = {"type": "arguments_delta", "arguments": json.dumps(arguments)}
        return _block(_step(opening) | {"arguments": {}}, delta)

    def text_block(self, text: str) -> Block:
        gap = "\n\n" * any(_step(event).get("type") == "model_output" for event in self.passed)
        return _block({"type": "model_output"}, {"type": "text", "text": gap + text})

    def closing(self, event: Json, keep: Sequence[bool], notice: str) -> Json:
        if not (interaction := as_dict(event.get("interaction"))):
            return _with_status(event, keep)
        if interaction.get("steps"):
            return event | {"interaction": self.rewrite_body(interaction, keep, notice)}
        return event | {"interaction": _with_status(interaction, keep)}
