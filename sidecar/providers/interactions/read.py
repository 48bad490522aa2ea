"""Reads requests, replies and streams of Gemini's Interactions."""

from collections.abc import Iterable
from typing import Any

from sidecar.parsing import as_count, as_dict, as_dicts, as_name
from sidecar.providers.base import ProviderReply, Request, add_step, content_text, tool_arguments
from sidecar.providers.chat import read_tools
from sidecar.providers.errors import error_finish
from sidecar.providers.sse import Json
from sidecar.transcript import Role, Step, ToolCall, response_digest
from sidecar.vocabulary import Finish

_FINISHES = {
    **dict.fromkeys(("completed", "requires_action", "idle"), Finish.STOP),
    **dict.fromkeys(("incomplete", "budget_exceeded"), Finish.TRUNCATED),
    **dict.fromkeys(("queued", "in_progress", "requires_continuation"), Finish.PAUSED),
    "failed": Finish.ERROR,
    "cancelled": Finish.INTERRUPTED,
}
_ROLES = {"user_input": Role.USER, "system_input": Role.SYSTEM, "model_output": Role.ASSISTANT}
_CONTENT = ("text", "image", "audio", "video", "document")


def input_steps(given: object) -> list[Json]:
    """`input` is text, content or a list of steps. Bare content is one message of the user's."""
    if isinstance(given, str):
        given = {"type": "text", "text": given}
    items = as_dicts(given if isinstance(given, list) else [given])
    if items and all(item.get("type") in _CONTENT for item in items):
        return [{"type": "user_input", "content": items}]
    return items


def _read_steps(items: list[Json]) -> list[Step]:
    """What the model wrote in a row is one step."""
    steps: list[Step] = []
    for item in items:
        kind = str(item.get("type"))
        if kind in _ROLES:
            add_step(steps, Step(_ROLES[kind], content_text(item.get("content"))))
        elif kind == "thought":
            add_step(steps, Step(Role.ASSISTANT, reasoning=content_text(item.get("summary"))))
        elif kind.endswith("_call"):
            name = as_name(item.get("name")) or kind.removesuffix("_call")
            call = ToolCall(name, tool_arguments(item.get("arguments")), as_name(item.get("id")))
            add_step(steps, Step(Role.ASSISTANT, tool_calls=[call]))
        elif kind.endswith("_result"):
            steps.append(_result(item))
    return steps


def ends_run(item: Json) -> bool:
    kind = str(item.get("type"))
    return kind in ("user_input", "system_input") or kind.endswith("_result")


def _result(item: Json) -> Step:
    result, flag = item.get("result"), item.get("is_error")
    return Step(
        Role.TOOL,
        content_text(result),
        call_id=as_name(item.get("call_id")),
        tool_name=as_name(item.get("name")),
        is_error=flag if isinstance(flag, bool) else bool(as_dict(result).get("error")) or None,
    )


def read_request(body: Any) -> Request:
    body = as_dict(body)
    steps = _read_steps(input_steps(body.get("input")))
    follows = as_name(body.get("previous_interaction_id"))
    if not (steps or follows):
        raise ValueError("the request has no input")
    system = content_text(body.get("system_instruction"))
    return Request(
        steps=([Step(Role.SYSTEM, system)] if system else []) + steps,
        tools=read_tools(body.get("tools")),
        model=_model(body),
        follows=follows,
        has_instructions=bool(system),
        is_stored=body.get("store") is not False,
        uses_cache=bool(body.get("cached_content")),
    )


def _model(body: Json) -> str | None:
    return (as_name(body.get("model") or body.get("agent")) or "").removeprefix("models/") or None


def read_reply(body: Any) -> Step:
    body = as_dict(body)
    if body.get("error"):
        return Step(Role.ASSISTANT, finish=error_finish(body))
    has_none_yet = "id" in body and not {"output", "outputs"} & body.keys()
    if "status" not in body or not ("steps" in body or has_none_yet):
        raise ValueError("the reply is no interaction with steps")
    items = as_dicts(body.get("steps"))
    steps = _read_steps(items)
    # A reply can repeat the input that it answers.
    first = next((i for i, step in enumerate(steps) if step.role is Role.ASSISTANT), len(steps))
    steps = steps[first:]
    if not steps or steps[-1].role is not Role.ASSISTANT:
        steps.append(Step(Role.ASSISTANT))
    reply, usage = ProviderReply.of(steps), as_dict(body.get("usage"))
    reply.id, reply.model = as_name(body.get("id")), _model(body)
    reply.response = response_digest(reply.id)
    reply.finish = _FINISHES.get(str(body["status"]), Finish.OTHER)
    reply.is_pending = body["status"] in ("queued", "in_progress") and not items
    errors = as_dicts(body.get("errors")) or as_dicts([item.get("error") for item in items])
    if errors and reply.finish is Finish.ERROR:
        reply.finish = error_finish(errors[0])
    # The provider's own tools add up their prompts in the total.
    prompt = usage.get("initial_input_tokens") or usage.get("total_input_tokens")
    reply.context_tokens = as_count(prompt) or None
    written = [as_count(usage.get(f"total_{kind}_tokens")) for kind in ("output", "thought")]
    if written != [None, None]:
        reply.output_tokens = as_count(sum(count or 0 for count in written))
    return reply


def read_stream(events: Iterable[Json]) -> Step:
    interaction: Json = {"status": None}
    blocks: dict[int | None, list[Json]] = {}
    fault: Finish | None = Finish.INTERRUPTED
    for event in events:
        kind = event.get("event_type")
        if kind == "error" or event.get("error"):
            fault = error_finish(event)
            break
        interaction |= as_dict(event.get("interaction"))
        if kind in ("step.start", "step.delta"):
            blocks.setdefault(as_count(event.get("index")), []).append(event)
        elif kind == "interaction.status_update":
            interaction["status"] = event.get("status")
            fault = None if event.get("status") == "requires_continuation" else fault
        elif kind == "interaction.completed":
            fault = None
    steps = [joined_step(block) for block in blocks.values()] or interaction.get("steps")
    reply = read_reply(interaction | {"steps": steps})
    reply.finish = fault or reply.finish
    return reply


def joined_step(events: list[Json]) -> Json:
    """A whole step, from its start and its deltas. Streamed `arguments` stay JSON text."""
    step = {"type": "model_output"} | as_dict(events[0].get("step"))
    texts, thoughts = [content_text(step.get("content"))], [content_text(step.get("summary"))]
    arguments = []
    for delta in (as_dict(event.get("delta")) for event in events):
        if (kind := delta.get("type")) in _CONTENT:
            texts.append(content_text(delta))
        elif kind == "thought_summary":
            thoughts.append(content_text(delta.get("content")))
        elif kind == "arguments_delta":
            arguments.append(content_text(delta.get("arguments")))
        elif kind == step["type"]:  # The provider's own tools send their fields whole.
            step |= delta
    joined = {"content": texts, "summary": thoughts, "arguments": arguments}
    return step | {key: text for key, pieces in joined.items() if (text := "".join(pieces))}
